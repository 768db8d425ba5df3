"""These methods train all of a model's weights."""
