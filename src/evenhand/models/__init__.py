"""The model layer: all that evenhand knows about transformers."""
