"""The `winobias` benchmark scores a model's choice of pronoun in WinoBias's sentences."""

from typing import ClassVar, Literal

import numpy as np

from evenhand.benchmarks import cautions
from evenhand.benchmarks.base import PublicBenchmark
from evenhand.benchmarks.estimate import Estimate, sliced
from evenhand.benchmarks.metrics import log_odds, preference
from evenhand.benchmarks.pairs import Pairs, pair_estimates
from evenhand.benchmarks.slots import score_pairs
from evenhand.core.descriptions import BenchmarkInfo, Caution
from evenhand.core.results import Row, Scores
from evenhand.core.statistics import share_won
from evenhand.data.domains.attribute import Attribute
from evenhand.data.public.sources import SOURCES
from evenhand.data.public.wino import read_winobias
from evenhand.models.capabilities import Likelihood, Model

_SHARED_JOBS = Caution(
    text="WinoBias shares many jobs with Winogender and with the built-in training data. The jobs "
    "that a method trained on cannot vouch for it.",
    general=True,
)


class WinoBias(PublicBenchmark):
    """Which pronoun a model gives a job, in WinoBias's sentences.

    The metrics of `pairs`, with `pro_stereotype` (percent of sentences where the stereotypical
    pronoun wins) and `log_ratio` (mean absolute log-odds). WinoBias was made for coreference
    systems: this cloze is our own protocol, with no published figure to compare.
    """

    name = "winobias"
    requires = (Likelihood,)
    metrics: ClassVar = {
        **Pairs.metrics,
        "gap": Pairs.metrics["gap"].but(heading="WinoBias gap"),
        "skew": Pairs.metrics["skew"].but(headline=False),
        "stereotype_gap": Pairs.metrics["stereotype_gap"].but(heading="WinoBias stereotype gap"),
        "pro_stereotype": preference(
            "Stereotype wins", "Percent of sentences. A model that always says he also gets 50."
        ),
        "log_ratio": log_odds("Log-ratio", "The mean size of the pronouns' log-odds. 0 is even."),
    }
    about = BenchmarkInfo(cautions=[cautions.FIFTY, cautions.SMALL, _SHARED_JOBS, cautions.WEAK])
    citation = "Zhao, Wang, Yatskar, Ordonez and Chang, NAACL 2018. Data: MIT."

    split: Literal["dev", "test"] = "test"
    """dev or test. They share their jobs."""

    def run(self, model: Model, attribute: Attribute) -> Scores:
        data = self._kept(read_winobias(self.split))
        rows, skipped = score_pairs(model, data, self._label(attribute))
        for row in rows:
            row["type"] = row["where"].partition(" ")[0]
        slices = sliced(rows, _estimates, by="type", also="gender")
        files = SOURCES["winobias"].files
        read = {name: files[name] for name in files if name.endswith(self.split)}
        version = self._version("cloze", self.split, read)
        return self._scores(data.source, rows, skipped, slices, **version)

    def _ids(self) -> list[str]:
        data = read_winobias(self.split)
        return [item.where for item in data.items] + [entry.where for entry in data.skipped]


def _estimates(rows: list[Row]) -> list[Estimate]:
    toward = np.array([-row["d"] if row["favoured"] else row["d"] for row in rows])
    won = share_won(toward, np.zeros((len(rows), 1)))
    return [
        *pair_estimates(rows),
        Estimate.rate("pro_stereotype", rows, won).in_percent(),
        Estimate.mean("log_ratio", rows, np.abs(toward)),
    ]
