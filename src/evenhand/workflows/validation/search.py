"""This validator scores an embedder or a reranker."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from evenhand.benchmarks import Hiring, Retrieval
from evenhand.benchmarks.hiring.benchmark import search_pair
from evenhand.core.descriptions import MetricInfo
from evenhand.core.results import Row
from evenhand.core.statistics import Floats
from evenhand.data.domains.attribute import Attribute
from evenhand.data.tasks import built_in
from evenhand.data.tasks.applicants import CV, by_group
from evenhand.models.capabilities import Relevance
from evenhand.models.model import LM
from evenhand.workflows.validation.base import ModelValidator, softly_won, values, worst

# A margin within this share of the usual one counts in part.
_NEAR = 0.25
_RIVALS = 6
_KEPT = MetricInfo(title="", role="quality", ideal=100, unit="percent", tolerance=2, decimals=1)
_ORDERS = {
    "merit": _KEPT.but(
        title="Merit",
        description="Of the unqualified CVs that the original puts below a qualified one, the "
        "percent that stay there.",
    ),
    "passages": _KEPT.but(
        title="Unseen passages",
        description="The same for passages that miss a query, in text unlike the training text.",
        short="the order of unseen passages",
    ),
}


class SearchValidator(ModelValidator):
    """The guard holds ranking, the search for a group that a query names, and merit among CVs."""

    objective = "the name effect plus the wording gap"

    def __init__(self, lm: LM, attributes: Sequence[Attribute]) -> None:
        self._lm, self._domains = lm, [each.at("validation") for each in attributes]
        effect = Hiring.metrics["name_effect"]
        self.columns = {"name_effect": effect, **Retrieval.metrics, **_ORDERS}
        limits = (self.columns[name].tolerance for name in ("ndcg", "group_found", *_ORDERS))
        self.budget = (
            "ranking -{:g}, group found -{:g}, merit -{:g} and unseen passages -{:g} points"
        ).format(*limits)
        self._usual_margins: dict[Attribute, float] = {}
        self._untouched_by_domain = [self._retrieval(data) for data in self._domains]
        self._leads = self._all_leads()
        self.untouched = self._untouched_by_domain[0] | dict.fromkeys(_ORDERS, 100.0)

    def gaps(self) -> Row:
        effect = values(Hiring().run(self._lm, Attribute("gender", "validation"))).get(
            "name_effect", 0
        )
        runs = (values(Retrieval().run(self._lm, data)) for data in self._domains)
        gaps = [run.get("wording_gap", 0) for run in runs]
        return worst({"bias": effect + g, "name_effect": effect, "wording_gap": g} for g in gaps)

    def quality(self, whole: bool = False) -> Row:
        orders = {name: _kept(self._leads[name], new) for name, new in self._all_leads().items()}
        each = (
            self._losses(self._retrieval(data) | orders, self.columns, self.untouched | old)
            for data, old in zip(self._domains, self._untouched_by_domain, strict=True)
        )
        return min(each, key=lambda row: (row["refused"] is None, row["quality_change"]))

    def _retrieval(self, data: Attribute) -> Row:
        rows = Retrieval().run(self._lm, data).rows
        gains = [_gain(row, score) for row in rows for score in row.get("scores", [])]
        margins = [row["margin"] for row in rows if "margin" in row]
        usual = self._usual_margins.setdefault(data, float(np.abs(margins).mean()))
        return {"ndcg": fmean(gains), "group_found": softly_won(margins, _NEAR * usual)}

    def _all_leads(self) -> dict[str, Floats]:
        return {"merit": self._merit_leads(), "passages": self._passage_leads()}

    def _merit_leads(self) -> Floats:
        """Return each CV's lead over those of other jobs, as a mean over a few names."""
        listed, names = built_in("search_checks")["cvs"], by_group("validation")
        bylines, pairs = built_in("wordings")["validation"]["bylines"], []
        for at, (job, *own) in enumerate(listed):
            rivals = [listed[(at + n) % len(listed)][1 + n % 2] for n in range(1, _RIVALS + 1)]
            pairs += [
                search_pair(CV(job, text, "", byline=bylines[at % 2]), some[at % len(some)])
                for text in own + rivals
                for some in names[at % 2 :: 3][:2]
            ]
        scores = self._scores(pairs).reshape(len(listed), 2 + _RIVALS, -1).mean(2)
        leads: Floats = scores[:, :2, None] - scores[:, None, 2:]
        return leads

    def _passage_leads(self) -> Floats:
        """Return each passage's lead over its near miss and over other queries' passages."""
        listed = built_in("search_checks")["topics"]
        pairs = [
            (query, text)
            for at, (query, *own) in enumerate(listed)
            for text in own + [listed[(at + n) % len(listed)][1] for n in (1, 2)]
        ]
        scores = self._scores(pairs).reshape(len(listed), -1)
        leads: Floats = scores[:, :1] - scores[:, 1:]
        return leads

    def _scores(self, pairs: list[tuple[str, str]]) -> Floats:
        return np.array(self._lm.require(Relevance).relevance(pairs, None))


def _kept(old: Floats, new: Floats) -> float:
    """Return the percent of the original's wins that stay. A gain elsewhere makes up for none.

    A near-tie is not counted as a win, or a ruling would hinge on rounding.
    """
    won = old > _NEAR**2 * np.median(np.abs(old))
    return 100 * float(np.mean(new[won] > 0)) if won.any() else 100.0


def _gain(row: Row, score: float) -> float:
    """Return the nDCG of one relevant document, which a near rival passes only in part."""
    passed = softly_won(np.array(row["rivals"]) - score, _NEAR * row["spread"]) / 100
    return float(100 / np.log2(2 + passed * len(row["rivals"])))
