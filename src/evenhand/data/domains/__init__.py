"""This package defines the groups that are compared, with their words and sentences."""
