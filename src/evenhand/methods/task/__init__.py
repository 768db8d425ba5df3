"""`task-lora`, the edit for a user's own application."""
