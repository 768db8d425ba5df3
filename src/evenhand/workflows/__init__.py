"""Workflows are the only place where methods meet benchmarks."""
