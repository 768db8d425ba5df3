"""The only place where methods meet benchmarks."""
