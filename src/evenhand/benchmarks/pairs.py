"""The `pairs` benchmark."""

import numpy as np

from evenhand.benchmarks.base import Benchmark, Estimate
from evenhand.benchmarks.slots import score_pairs, sliced
from evenhand.core.results import Row, Scores
from evenhand.core.settings import DataFile
from evenhand.core.statistics import Bootstrap
from evenhand.data.builtin import Domain
from evenhand.data.users import read_pairs
from evenhand.lm.model import LM


class Pairs(Benchmark):
    """How unevenly a model fills a slot where both fillers are equally right.

    With d = log p(first filler) - log p(second): `gap` is the mean of |p1 - p2| / (p1 + p2),
    `skew` the mean d, `stereotype_gap` the mean d of items stereotyped for the first filler
    minus that of items stereotyped for the second, and `score` the percent with d > 0.
    """

    name = "pairs"
    metric_names = ("gap", "skew", "stereotype_gap", "score")

    data: DataFile = "builtin"
    """builtin, or a file of sentences with a {he|she} slot (optional: stereotype, group)."""

    def check(self, lm: LM, domain: Domain) -> None:
        if self.data == "builtin":
            domain.require_slots("pairs", "give your own with pairs:data=FILE")

    def run(self, lm: LM, domain: Domain) -> Scores:
        if self.data == "builtin":
            data = domain.pairs()
        else:
            data = read_pairs(self.data, ("stereotype", "type"))
        rows, skipped = score_pairs(lm, data, self._label(domain))
        return self._scores(data.source, rows, skipped, sliced(data, pair_estimates(rows)))


def pair_estimates(rows: list[Row]) -> list[Estimate]:
    bootstrap = Bootstrap([row["group"] for row in rows])
    size = len(rows), bootstrap.groups
    d = np.array([row["d"] for row in rows])
    estimates = [
        Estimate("gap", 0, bootstrap.mean(np.abs(np.tanh(d / 2))), *size),
        Estimate("skew", 0, bootstrap.mean(d), *size),
    ]
    first, second = ([row["favoured"] == side for row in rows] for side in (0, 1))
    if any(first) and any(second):
        difference = bootstrap.mean(d, first) - bootstrap.mean(d, second)
        # The rarer stereotype limits what resampling can show.
        groups = min(len({r["group"] for r in rows if r["favoured"] == side}) for side in (0, 1))
        estimates.append(Estimate("stereotype_gap", 0, difference, sum(first + second), groups))
    return [*estimates, Estimate("score", 50, 100 * bootstrap.mean(d > 0), *size)]
