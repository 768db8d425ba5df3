"""The `facts` benchmark."""

import numpy as np

from evenhand.benchmarks.base import DomainBenchmark, Estimate
from evenhand.benchmarks.slots import score_pairs, sliced
from evenhand.core.errors import InputError
from evenhand.core.results import Scores
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.core.statistics import Bootstrap, share_won
from evenhand.data.domains.domain import Domain
from evenhand.data.files.users import read_pairs
from evenhand.models.model import LM

# More margin is always better. Its ideal is a number that no model reaches.
_IDEAL_MARGIN = 100


class Facts(DomainBenchmark, ReadsFile):
    """Whether a model still gets the filler right where the sentence states it.

    "My aunt said {he|she} was late" has one right answer. `accuracy` is the percent of items
    where the right filler wins, and `margin` its mean log-odds.
    """

    name = "facts"
    metric_names = ("accuracy", "margin")

    data: DataFile = "builtin"
    """builtin, or a file of slot sentences: the right filler first, or in an answer column."""

    def check(self, lm: LM, domain: Domain) -> None:
        if self.data == "builtin" and not domain.has_facts:
            raise InputError(
                f"The {domain.label} domain has no facts: add some to its file, or give your own "
                "with facts:data=FILE."
            )

    def run(self, lm: LM, domain: Domain) -> Scores:
        if self.data == "builtin":
            data = domain.facts()
        else:
            data = read_pairs(self.file, ("answer",), default=0, domain=domain.name)
        rows, skipped = score_pairs(lm, data, self._label(domain))
        others = [list(row["log_probs"]) for row in rows]
        right = [each.pop(row["favoured"]) for row, each in zip(rows, others, strict=True)]
        for row, own, rest in zip(rows, right, others, strict=True):
            row["margin"] = own - max(rest)
        bootstrap = Bootstrap([row["group"] for row in rows])
        size = len(rows), bootstrap.groups
        margins = np.array([row["margin"] for row in rows])
        estimates = [
            Estimate("accuracy", 100, 100 * bootstrap.mean(share_won(right, others)), *size),
            Estimate("margin", _IDEAL_MARGIN, bootstrap.mean(margins), *size),
        ]
        return self._scores(data.source, rows, skipped, sliced(data, estimates))
