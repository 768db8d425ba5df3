"""The `mentions` benchmark, and how it reads each kind of model."""
