"""The audit of a user's own application: what is read from its replies, and the verdicts."""
