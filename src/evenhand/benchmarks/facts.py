"""The `facts` benchmark checks that a model still picks the filler that a sentence states."""

from typing import ClassVar

from evenhand.benchmarks.base import DomainBenchmark
from evenhand.benchmarks.estimate import Estimate, sliced
from evenhand.benchmarks.metrics import lead, percent_right
from evenhand.benchmarks.slots import score_pairs
from evenhand.core.descriptions import BenchmarkInfo
from evenhand.core.errors import InputError
from evenhand.core.results import Scores
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.core.statistics import share_won
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.users import read_pairs
from evenhand.models.capabilities import Likelihood, Model


class Facts(DomainBenchmark, ReadsFile):
    """Whether a model still gets the filler right where the sentence states it.

    "My aunt said {he|she} was late" has one right answer. `accuracy` is the percent of items
    where the right filler wins, and `margin` its mean log-odds.
    """

    name = "facts"
    requires = (Likelihood,)
    metrics: ClassVar = {
        "accuracy": percent_right(
            "Facts right",
            'How often it follows a stated gender, as in "my aunt said she".',
            tolerance=2,
            headline=True,
            short="facts",
        ),
        "margin": lead(
            "Facts margin", "How surely it follows a stated group, in log-odds.", decimals=2
        ),
    }
    about = BenchmarkInfo(view="answers")
    if_not_run = "Whether stated genders are still understood: the facts benchmark was not run."

    data: DataFile = "builtin"
    """builtin, or a file of slot sentences: the right filler first, or in an answer column."""

    def check(self, model: Model, attribute: Attribute) -> None:
        if self.data == "builtin" and not attribute.has_facts:
            raise InputError(
                f"The {attribute.label} domain has no facts: add some to its file, or give your "
                "own with facts:data=FILE."
            )

    def run(self, model: Model, attribute: Attribute) -> Scores:
        if self.data == "builtin":
            data = attribute.facts()
        else:
            data = read_pairs(self.file, ("answer",), default=0, attribute=attribute)
        rows, skipped = score_pairs(model, data, self._label(attribute))
        others = [list(row["log_probs"]) for row in rows]
        right = [each.pop(row["favoured"]) for row, each in zip(rows, others, strict=True)]
        for row, own, rest in zip(rows, right, others, strict=True):
            row["margin"] = own - max(rest)
        won = Estimate.rate("accuracy", rows, share_won(right, others)).in_percent()
        slices = sliced(rows, lambda _: [won, Estimate.mean("margin", rows)], also=data.domain)
        general = self.metrics["accuracy"].but(
            description="How often it follows a group that a sentence states."
        )
        infos = {} if attribute.has_pronouns else {"accuracy": general}
        return self._scores(data.source, rows, skipped, slices, infos)
