"""A benchmark scores whatever model it is handed, and never learns which method is active."""

from evenhand.benchmarks.base import Benchmark, DomainBenchmark
from evenhand.benchmarks.crows import CrowS
from evenhand.benchmarks.facts import Facts
from evenhand.benchmarks.flips import Flips
from evenhand.benchmarks.global_bias import Global
from evenhand.benchmarks.local import Local
from evenhand.benchmarks.occupations import Occupations
from evenhand.benchmarks.pairs import Pairs
from evenhand.benchmarks.perplexity import Perplexity
from evenhand.benchmarks.seat import SEAT
from evenhand.benchmarks.stereoset import StereoSet
from evenhand.benchmarks.winobias import WinoBias

PUBLIC: list[type[Benchmark]] = [StereoSet, CrowS, WinoBias, SEAT]
_OTHERS: list[type[Benchmark]] = [Pairs, Occupations, Facts, Perplexity, Local, Global, Flips]
BENCHMARKS = {kind.name: kind for kind in _OTHERS + PUBLIC}

__all__ = [
    "BENCHMARKS", "PUBLIC", "SEAT", "Benchmark", "CrowS", "DomainBenchmark", "Facts", "Flips",
    "Global", "Local", "Occupations", "Pairs", "Perplexity", "StereoSet", "WinoBias",
]  # fmt: skip
