"""`search-distill`, the default edit for embedders and rerankers."""
