"""GGUF, the format of llama.cpp: models are read from it, and adapters are written in it."""
