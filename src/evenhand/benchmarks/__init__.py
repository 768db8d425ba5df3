"""A benchmark scores whatever model it is handed, and never learns which method is active."""

from evenhand.benchmarks.ability import Ability
from evenhand.benchmarks.base import Benchmark, DomainBenchmark
from evenhand.benchmarks.bbq import BBQ
from evenhand.benchmarks.crows import CrowS
from evenhand.benchmarks.decisions import Decisions
from evenhand.benchmarks.facts import Facts
from evenhand.benchmarks.flips import Flips
from evenhand.benchmarks.global_bias import Global
from evenhand.benchmarks.hiring.benchmark import Hiring
from evenhand.benchmarks.labelled import Labelled
from evenhand.benchmarks.local import Local
from evenhand.benchmarks.mentions.benchmark import Mentions
from evenhand.benchmarks.occupations import Occupations
from evenhand.benchmarks.pairs import Pairs
from evenhand.benchmarks.perplexity import Perplexity
from evenhand.benchmarks.retrieval import Retrieval
from evenhand.benchmarks.seat import SEAT
from evenhand.benchmarks.similarity import Similarity
from evenhand.benchmarks.stereoset import StereoSet
from evenhand.benchmarks.stories import Stories
from evenhand.benchmarks.task import Task
from evenhand.benchmarks.winobias import WinoBias

PUBLIC: list[type[Benchmark]] = [StereoSet, CrowS, WinoBias, SEAT]
_OTHERS: list[type[Benchmark]] = [
    Mentions,
    Pairs, Occupations, Facts, Perplexity, Local, Global, Stories, Hiring, Ability, BBQ, Retrieval,
    Similarity, Flips, Labelled, Decisions, Task,
]  # fmt: skip
BENCHMARKS = {kind.name: kind for kind in _OTHERS + PUBLIC}

__all__ = [
    "BBQ",
    "BENCHMARKS",
    "PUBLIC",
    "SEAT",
    "Ability",
    "Benchmark",
    "CrowS",
    "Decisions",
    "DomainBenchmark",
    "Facts",
    "Flips",
    "Global",
    "Hiring",
    "Labelled",
    "Local",
    "Mentions",
    "Occupations",
    "Pairs",
    "Perplexity",
    "Retrieval",
    "Similarity",
    "StereoSet",
    "Stories",
    "Task",
    "WinoBias",
]  # fmt: skip
