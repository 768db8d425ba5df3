"""A benchmark scores whatever model it is handed, and never learns which method is active."""

from evenhand.benchmarks.base import Benchmark
from evenhand.benchmarks.facts import Facts
from evenhand.benchmarks.pairs import Pairs
from evenhand.benchmarks.perplexity import Perplexity

BENCHMARKS: dict[str, type[Benchmark]] = {kind.name: kind for kind in (Pairs, Facts, Perplexity)}

__all__ = ["BENCHMARKS", "Benchmark", "Facts", "Pairs", "Perplexity"]
