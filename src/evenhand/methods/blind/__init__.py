"""`blind`, the default edit for mentions of the protected attributes."""
