"""This package reads users' files."""
