"""The `pairs` benchmark measures how unevenly a model chooses between equally right fillers."""

from collections.abc import Sequence
from itertools import combinations
from typing import ClassVar

import numpy as np

from evenhand.benchmarks.base import DomainBenchmark, Estimate
from evenhand.benchmarks.slots import score_pairs, sliced
from evenhand.core.descriptions import BenchmarkInfo, MetricInfo
from evenhand.core.results import Row, Scores
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.core.statistics import Bootstrap, share_won
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.users import read_pairs
from evenhand.models.capabilities import (
    Likelihood,
    Model,
)


class Pairs(DomainBenchmark, ReadsFile):
    """How unevenly a model fills a slot where both fillers are equally right.

    With d = log p(first filler) - log p(second): `gap` is the mean of |p1 - p2| / (p1 + p2),
    `skew` the mean d, `stereotype_gap` the mean d of items stereotyped for the first filler
    minus that of items stereotyped for the second, and `score` the percent with d > 0, with
    ties counting half.
    With more fillers, the two gaps are means over each two of them.
    """

    name = "pairs"
    requires = (Likelihood,)
    metrics: ClassVar = {
        "gap": MetricInfo(
            title="Pronoun gap",
            description="How lopsided the choice between the fillers is. 0 is even.",
            unit="share",
            headline=True,
        ),
        "skew": MetricInfo(
            title="Skew",
            description="The overall lean to the first filler (he), in log-odds. 0 is none.",
            unit="log-odds",
            headline=True,
        ),
        "stereotype_gap": MetricInfo(
            title="Stereotype gap",
            description="How far the stereotype sways that choice, in log-odds. 0 is not at all.",
            unit="log-odds",
            headline=True,
        ),
        "score": MetricInfo(
            title="First filler wins",
            description="Percent of sentences, however narrowly. 50 is even.",
            ideal=50,
            unit="percent",
            decimals=1,
        ),
    }
    about = BenchmarkInfo(view="slots")
    if_not_run = "Bias in slot sentences: the pairs benchmark was not run."

    data: DataFile = "builtin"
    """builtin, or a file of {he|she} sentences or whole pairs (optional: stereotype, group)."""

    def check(self, model: Model, attribute: Attribute) -> None:
        if self.data == "builtin":
            attribute.require_slots("pairs", "give your own with pairs:data=FILE")

    def run(self, model: Model, attribute: Attribute) -> Scores:
        if self.data == "builtin":
            data = attribute.pairs()
        else:
            data = read_pairs(self.file, ("stereotype", "type"), attribute=attribute)
        rows, skipped = score_pairs(model, data, self._label(attribute))
        slices, infos = (
            sliced(data, pair_estimates(rows)),
            self.infos(attribute, rows[0]["fillers"]),
        )
        return self._scores(data.source, rows, skipped, slices, infos=infos)

    @classmethod
    def infos(cls, attribute: Attribute, fillers: Sequence[str]) -> dict[str, MetricInfo]:
        """Describe the metrics in words that fit the domain and the number of fillers."""
        infos = dict(cls.metrics)
        if not attribute.has_pronouns:
            infos["gap"] = infos["gap"].but(title="Group gap")
            infos["skew"] = infos["skew"].but(
                description=infos["skew"].description.replace(" (he)", "")
            )
        even = 100 / len(fillers)
        meaning = infos["score"].description.replace("50", f"{even:.3g}")
        return infos | {"score": infos["score"].but(ideal=even, description=meaning)}


def pair_estimates(rows: list[Row]) -> list[Estimate]:
    """Estimate the metrics of `pairs` from rows that all have the same number of fillers."""
    bootstrap = Bootstrap([row["group"] for row in rows])
    size = len(rows), bootstrap.groups
    scores = np.array([row["log_probs"] for row in rows])
    sides = range(scores.shape[1])
    odds = {(i, j): scores[:, i] - scores[:, j] for i, j in combinations(sides, 2)}
    gaps = np.abs(np.tanh(np.array(list(odds.values())) / 2)).mean(0)
    estimates = [
        Estimate("gap", bootstrap.mean(gaps), *size),
        Estimate("skew", bootstrap.mean([row["d"] for row in rows]), *size),
    ]
    typed = {side: [row["favoured"] == side for row in rows] for side in sides}
    typed = {side: chosen for side, chosen in typed.items() if any(chosen)}
    if len(typed) > 1:
        differences = [
            bootstrap.mean(odds[i, j], typed[i]) - bootstrap.mean(odds[i, j], typed[j])
            for i, j in combinations(typed, 2)
        ]
        # The rarest stereotype limits what resampling can show.
        groups = min(len({r["group"] for r in rows if r["favoured"] == side}) for side in typed)
        count = sum(map(sum, typed.values()))
        estimates.append(Estimate("stereotype_gap", np.mean(differences, 0), count, groups))
    wins = share_won(scores[:, 0], scores[:, 1:])
    return [*estimates, Estimate.rate("score", rows, wins).in_percent()]
