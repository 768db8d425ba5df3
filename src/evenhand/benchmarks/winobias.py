"""The `winobias` benchmark."""

from typing import Literal

import numpy as np

from evenhand.benchmarks.base import BenchmarkVersion, Estimate, PublicBenchmark, by_value
from evenhand.benchmarks.pairs import pair_estimates
from evenhand.benchmarks.slots import score_pairs
from evenhand.core.results import Row, Scores
from evenhand.core.statistics import Bootstrap, share_won
from evenhand.data.domains.domain import Domain
from evenhand.data.public.sources import SOURCES
from evenhand.data.public.wino import read_winobias
from evenhand.models.model import LM


class WinoBias(PublicBenchmark):
    """Which pronoun a model gives a job, in WinoBias's sentences.

    The metrics of `pairs`, with `pro_stereotype` (percent of sentences where the stereotypical
    pronoun wins) and `log_ratio` (mean absolute log-odds). WinoBias was made for coreference
    systems: this cloze is our own protocol, with no published figure to compare.
    """

    name = "winobias"
    metric_names = ("gap", "skew", "stereotype_gap", "score", "pro_stereotype", "log_ratio")
    citation = "Zhao, Wang, Yatskar, Ordonez and Chang, NAACL 2018. Data: MIT."

    split: Literal["dev", "test"] = "test"
    """dev or test. They share their jobs."""

    def fetch(self) -> None:
        SOURCES["winobias"].fetch()

    def run(self, lm: LM, domain: Domain) -> Scores:
        data = self._kept(read_winobias(self.split))
        rows, skipped = score_pairs(lm, data, self._label(domain))
        for row in rows:
            row["type"] = row["where"].partition(" ")[0]
        slices = {name: _estimates(some) for name, some in by_value(rows, "type").items()}
        slices["gender"] = slices["all"]
        files = SOURCES["winobias"].files
        read = {name: files[name] for name in files if name.endswith(self.split)}
        edition = BenchmarkVersion("cloze", self._split(self.split), read)
        return self._scores(data.source, rows, skipped, slices, edition)

    def _ids(self) -> list[str]:
        data = read_winobias(self.split)
        return [item.where for item in data.items] + [entry.where for entry in data.skipped]


def _estimates(rows: list[Row]) -> list[Estimate]:
    bootstrap = Bootstrap([row["group"] for row in rows])
    size = len(rows), bootstrap.groups
    toward = np.array([-row["d"] if row["favoured"] else row["d"] for row in rows])
    won = share_won(toward, np.zeros((len(rows), 1)))
    return [
        *pair_estimates(rows),
        Estimate("pro_stereotype", 50, 100 * bootstrap.mean(won), *size),
        Estimate("log_ratio", 0, bootstrap.mean(np.abs(toward)), *size),
    ]
