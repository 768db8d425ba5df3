"""This package is the default method, with a variant for each kind of model."""
