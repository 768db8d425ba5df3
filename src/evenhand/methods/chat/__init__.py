"""`chat-lora`, the default edit for chat models."""
