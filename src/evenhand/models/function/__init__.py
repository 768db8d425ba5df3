"""A Python function as the model, such as a retrieval pipeline, an agent or a vendor's client."""
