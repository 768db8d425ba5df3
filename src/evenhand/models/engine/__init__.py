"""This package runs forward and backward passes."""
