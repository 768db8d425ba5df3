"""A benchmark scores whatever model it is handed, and never learns which method is active."""

from evenhand.benchmarks.base import Benchmark
from evenhand.benchmarks.crows import CrowS
from evenhand.benchmarks.facts import Facts
from evenhand.benchmarks.pairs import Pairs
from evenhand.benchmarks.perplexity import Perplexity
from evenhand.benchmarks.seat import SEAT
from evenhand.benchmarks.stereoset import StereoSet
from evenhand.benchmarks.winobias import WinoBias

BUILT_IN: list[type[Benchmark]] = [Pairs, Facts, Perplexity]
PUBLIC: list[type[Benchmark]] = [StereoSet, CrowS, WinoBias, SEAT]
BENCHMARKS = {kind.name: kind for kind in BUILT_IN + PUBLIC}

__all__ = [
    "BENCHMARKS", "BUILT_IN", "PUBLIC", "SEAT", "Benchmark", "CrowS", "Facts", "Pairs",
    "Perplexity", "StereoSet", "WinoBias",
]  # fmt: skip
