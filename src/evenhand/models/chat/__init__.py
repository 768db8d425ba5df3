"""Chat models that run here: their template, their replies and LoRA layers."""
