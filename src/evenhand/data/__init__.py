"""Built-in sets, users' files and public data. No torch."""
