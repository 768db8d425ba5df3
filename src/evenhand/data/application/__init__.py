"""A user's own application: its task file, its cases, and their versions under each group."""
