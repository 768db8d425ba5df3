"""This package writes the folders that users get."""
