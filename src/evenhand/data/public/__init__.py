"""This package fetches and reads public data sets."""
