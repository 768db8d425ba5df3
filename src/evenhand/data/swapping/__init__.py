"""This package swaps the group words of free text."""
