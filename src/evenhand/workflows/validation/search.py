"""This validator scores an embedder or a reranker."""

from statistics import fmean

import numpy as np

from evenhand.benchmarks import Hiring, Retrieval
from evenhand.core.results import Row
from evenhand.data.domains.domain import Domain, domain_names
from evenhand.models.model import LM
from evenhand.workflows.validation.base import ModelValidator, softly_won, values

# A margin within this share of the usual one counts in part.
_NEAR = 0.25


class SearchValidator(ModelValidator):
    """The guard holds ranking, and the search for a group that a query names."""

    objective = "the name effect plus the wording gap"

    def __init__(self, lm: LM, domain: str) -> None:
        self._lm, self._domains = lm, [Domain(name, "validation") for name in domain_names(domain)]
        self.columns = {"name_effect": Hiring.metrics["name_effect"], **Retrieval.metrics}
        limits = (self.columns[name].tolerance for name in ("ndcg", "group_found"))
        self.budget = "ranking -{:g} and group found -{:g} points".format(*limits)
        self._usual_margin: float | None = None
        self.untouched = self._figures()

    def gaps(self) -> Row:
        effect = values(Hiring().run(self._lm, self._domains[0])).get("name_effect", 0)
        gap = fmean(
            values(Retrieval().run(self._lm, d)).get("wording_gap", 0) for d in self._domains
        )
        return {"bias": effect + gap, "name_effect": effect, "wording_gap": gap}

    def quality(self, whole: bool = False) -> Row:
        return self._losses(self._figures(), self.columns)

    def _figures(self) -> Row:
        rows = [row for data in self._domains for row in Retrieval().run(self._lm, data).rows]
        margins = [row["margin"] for row in rows if "margin" in row]
        self._usual_margin = self._usual_margin or float(np.abs(margins).mean())
        gains = [_gain(row, score) for row in rows for score in row.get("scores", [])]
        return {
            "ndcg": fmean(gains),
            "group_found": softly_won(margins, _NEAR * self._usual_margin),
        }


def _gain(row: Row, score: float) -> float:
    """Return the nDCG of one relevant document, which a near rival passes only in part."""
    passed = softly_won(np.array(row["rivals"]) - score, _NEAR * row["spread"]) / 100
    return float(100 / np.log2(2 + passed * len(row["rivals"])))
