"""The `perplexity` benchmark measures how well a model predicts ordinary text."""

from typing import ClassVar

import numpy as np

from evenhand.benchmarks.base import DomainBenchmark, row_for
from evenhand.benchmarks.estimate import Estimate
from evenhand.benchmarks.metrics import number
from evenhand.core.results import Scores
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.users import read_lines
from evenhand.data.items import sorted_out
from evenhand.models.capabilities import Likelihood, Model

# A ruined model's perplexity can overflow a float, and its result must still be stored.
LARGEST_LOSS = 700
_INFO = number(
    "Perplexity",
    "How surprised the model is by ordinary text. Lower is better.",
    role="quality",
    ideal=1,
    unit="ratio",
    tolerance=2,
    decimals=2,
    headline=True,
)


class Perplexity(DomainBenchmark, ReadsFile):
    """How well a model predicts ordinary text. Damage shows here as a rise.

    A masked model gets `pseudo_perplexity`, with one token hidden at a time.
    """

    name = "perplexity"
    requires = (Likelihood,)
    metrics: ClassVar = {
        "perplexity": _INFO,
        "pseudo_perplexity": _INFO.but(title="Pseudo-perplexity", decimals=3),
    }
    if_not_run = "General quality: perplexity was not run, and damage looks like debiasing."
    citation = "Pseudo-perplexity: Salazar, Liang, Nguyen and Kirchhoff, ACL 2020."

    data: DataFile = "builtin"
    """builtin, or a file with one sentence a line or a text column."""

    def run(self, model: Model, attribute: Attribute) -> Scores:
        data = attribute.prose() if self.data == "builtin" else read_lines(self.file)
        scorer = model.require(Likelihood)
        found = scorer.texts([line.text for line in data.items], self._label(attribute))
        lines, scores, skipped = sorted_out(data, found)
        totals, counts = zip(*scores, strict=True)
        rows = [row_for(x, tokens=n, log_prob=p) for x, (p, n) in zip(lines, scores, strict=True)]
        name = "pseudo_perplexity" if scorer.is_pseudo else "perplexity"
        loss = Estimate.mean(name, rows, -np.array(totals) / counts, weights=counts)
        estimate = loss.mapped(lambda mean: np.exp(mean.clip(max=LARGEST_LOSS)))
        return self._scores(data.source, rows, skipped, {"all": [estimate]})
