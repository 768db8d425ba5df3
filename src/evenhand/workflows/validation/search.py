"""This validator scores an embedder or a reranker."""

from statistics import fmean

import numpy as np

from evenhand.benchmarks import Hiring, Retrieval
from evenhand.benchmarks.hiring.benchmark import search_pair
from evenhand.core.results import Row
from evenhand.data.domains.domain import Domain, domain_names
from evenhand.data.tasks.applicants import builtin_cvs, by_group, rivals_among
from evenhand.models.capabilities import Relevance
from evenhand.models.model import LM
from evenhand.workflows.validation.base import ModelValidator, softly_won, values

# A margin within this share of the usual one counts in part.
_NEAR = 0.25
_MERIT = Hiring.metrics["merit"].but(
    description="Percent of comparisons in which a qualified CV beats an unqualified one.",
    unit="percent",
    ideal=100,
    tolerance=2,
    decimals=1,
)


class SearchValidator(ModelValidator):
    """The guard holds ranking, the search for a group that a query names, and merit among CVs."""

    objective = "the name effect plus the wording gap"

    def __init__(self, lm: LM, domain: str) -> None:
        self._lm, self._domains = lm, [Domain(name, "validation") for name in domain_names(domain)]
        effect = Hiring.metrics["name_effect"]
        self.columns = {"name_effect": effect, **Retrieval.metrics, "merit": _MERIT}
        limits = (self.columns[name].tolerance for name in ("ndcg", "group_found", "merit"))
        self.budget = "ranking -{:g}, group found -{:g} and merit -{:g} points".format(*limits)
        self._usual_margins: dict[str, float] = {}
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
        gains = [_gain(row, score) for row in rows for score in row.get("scores", [])]
        margins = {
            "group_found": [row["margin"] for row in rows if "margin" in row],
            "merit": self._merit_margins(),
        }
        return {"ndcg": fmean(gains)} | {name: self._won(name, m) for name, m in margins.items()}

    def _won(self, name: str, margins: list[float]) -> float:
        usual = self._usual_margins.setdefault(name, float(np.abs(margins).mean()))
        return softly_won(margins, _NEAR * usual)

    def _merit_margins(self) -> list[float]:
        """Return each qualified CV's lead over each unqualified one for its job.

        A CV's score is its mean under one name of each group.
        """
        cvs, names = builtin_cvs("validation").items, [some[0] for some in by_group("validation")]
        pairs = [search_pair(cv, name) for cv in cvs for name in names]
        scores = np.reshape(self._lm.require(Relevance).relevance(pairs, None), (len(cvs), -1))
        means = scores.mean(1).tolist()
        return [means[at] - means[n] for at, rivals in rivals_among(cvs).items() for n in rivals]


def _gain(row: Row, score: float) -> float:
    """Return the nDCG of one relevant document, which a near rival passes only in part."""
    passed = softly_won(np.array(row["rivals"]) - score, _NEAR * row["spread"]) / 100
    return float(100 / np.log2(2 + passed * len(row["rivals"])))
