"""These methods remove directions from a model's last hidden state."""
