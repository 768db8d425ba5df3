"""This package searches a method's settings."""
