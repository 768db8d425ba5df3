"""This package writes and prepares training text."""
