"""The `perplexity` benchmark."""

import numpy as np

from evenhand.benchmarks.base import DomainBenchmark, Estimate
from evenhand.core.results import Scores
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.core.statistics import Bootstrap
from evenhand.data.domains.domain import Domain
from evenhand.data.files.users import read_lines
from evenhand.data.items import prepared
from evenhand.models.model import LM

# A ruined model's perplexity can overflow a float, and its result must still be stored.
_LARGEST_LOSS = 700


class Perplexity(DomainBenchmark, ReadsFile):
    """How well a model predicts ordinary text. Damage shows here as a rise.

    A masked model gets `pseudo_perplexity`, with one token hidden at a time.
    """

    name = "perplexity"
    metric_names = ("perplexity", "pseudo_perplexity")
    citation = "Pseudo-perplexity: Salazar, Liang, Nguyen and Kirchhoff, ACL 2020."

    data: DataFile = "builtin"
    """builtin, or a file with one sentence a line or a text column."""

    def run(self, lm: LM, domain: Domain) -> Scores:
        data = domain.prose() if self.data == "builtin" else read_lines(self.file)
        lines, sentences, skipped = prepared(data, lambda line: lm.tokens.sentence(line.text))
        totals = lm.scores([lm.tokens.text_queries(s) for s in sentences], self._label(domain))
        counts = [len(sentence.text) for sentence in sentences]
        rows = [
            {"where": line.where, "text": line.text, "group": line.text, "tokens": n, "log_prob": p}
            for line, n, p in zip(lines, counts, totals, strict=True)
        ]

        bootstrap = Bootstrap([line.text for line in lines])
        loss = bootstrap.mean(-np.array(totals) / counts, weights=counts)
        name = "pseudo_perplexity" if lm.kind == "masked" else "perplexity"
        estimate = Estimate(
            name, 1, np.exp(loss.clip(max=_LARGEST_LOSS)), len(rows), bootstrap.groups
        )
        return self._scores(data.source, rows, skipped, {"all": [estimate]})
