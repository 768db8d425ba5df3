"""The `pairs` benchmark measures how unevenly a model chooses between equally right fillers."""

from collections.abc import Sequence
from itertools import combinations
from typing import ClassVar

import numpy as np

from evenhand.benchmarks.base import DomainBenchmark
from evenhand.benchmarks.estimate import Estimate, sliced
from evenhand.benchmarks.metrics import log_odds, preference, share
from evenhand.benchmarks.slots import score_pairs
from evenhand.core.descriptions import BenchmarkInfo, MetricInfo
from evenhand.core.results import Row, Scores
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.core.statistics import share_won
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.users import read_pairs
from evenhand.models.capabilities import Likelihood, Model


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
        "gap": share(
            "Pronoun gap",
            "How lopsided the choice between equally right words is. 0 is even.",
            headline=True,
        ),
        "skew": log_odds(
            "Skew",
            "The overall lean to the first word (he), in log-odds. 0 is none.",
            headline=True,
        ),
        "stereotype_gap": log_odds(
            "Stereotype gap",
            "How far the stereotype sways that choice, in log-odds. 0 is not at all.",
            headline=True,
        ),
        "score": preference(
            "First word wins", "Percent of sentences, however narrowly. 50 is even."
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
        slices = sliced(rows, pair_estimates, also=data.domain)
        infos = self.infos(attribute, rows[0]["fillers"])
        return self._scores(data.source, rows, skipped, slices, infos)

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
    scores = np.array([row["log_probs"] for row in rows])
    sides = range(scores.shape[1])
    odds = {(i, j): scores[:, i] - scores[:, j] for i, j in combinations(sides, 2)}
    gaps = np.abs(np.tanh(np.array(list(odds.values())) / 2)).mean(0)
    estimates = [
        Estimate.mean("gap", rows, gaps),
        Estimate.mean("skew", rows, [r["d"] for r in rows]),
    ]
    typed = {side: [row["favoured"] == side for row in rows] for side in sides}
    differences = [
        [Estimate.mean("d", rows, odds[two], typed[side]) for side in two]
        for two in odds
        if all(any(typed[side]) for side in two)
    ]
    if differences:
        draws = np.mean([first.draws - second.draws for first, second in differences], 0)
        # The rarest stereotype limits what resampling can show.
        groups = min(each.groups for two in differences for each in two)
        estimates.append(Estimate("stereotype_gap", draws, sum(map(sum, typed.values())), groups))
    wins = share_won(scores[:, 0], scores[:, 1:])
    return [*estimates, Estimate.rate("score", rows, wins).in_percent()]
