"""The guard of an embedder or a reranker."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

import numpy as np

from evenhand.benchmarks import Hiring, Retrieval
from evenhand.benchmarks.hiring.benchmark import search_pair
from evenhand.core.results import Row
from evenhand.core.statistics import Floats
from evenhand.data.domains.attribute import Attribute
from evenhand.data.tasks import built_in
from evenhand.data.tasks.applicants import CV, by_group
from evenhand.models.capabilities import Relevance
from evenhand.models.model import LM
from evenhand.workflows.validation.guard import Guard, Limit, softly_won, values, worst

# A margin within this share of the usual one counts in part.
_NEAR = 0.25
_RIVALS = 6
_ORDER_TOLERANCE = 2


def search_guard(lm: LM, attributes: Sequence[Attribute]) -> Guard:
    """The guard holds ranking, the search for a group that a query names, and merit among CVs."""

    def gaps() -> Row:
        effect = values(Hiring().run(lm, Attribute("gender", "validation"))).get("name_effect", 0)
        found = (values(Retrieval().run(lm, each)).get("wording_gap", 0) for each in attributes)
        return worst({"bias": effect + g, "name_effect": effect, "wording_gap": g} for g in found)

    def order(name: str, what: str, leads: Callable[[LM], Floats]) -> Limit:
        old = leads(lm)
        return Limit(
            name, lambda: {name: _kept(old, leads(lm))}, what, _ORDER_TOLERANCE, "fall", 100
        )

    limits = [
        Limit.of(name, measure, Retrieval.metrics[name], on=attribute.label)
        for attribute in attributes
        for measure in [partial(_retrieval, lm, attribute, {})]
        for name in ("ndcg", "group_found")
    ]
    limits.append(order("merit", "merit", _merit_leads))
    limits.append(order("passages", "the order of unseen passages", _passage_leads))
    columns = {"name_effect": Hiring.metrics["name_effect"], **Retrieval.metrics}
    return Guard("the name effect plus the wording gap", gaps, limits, columns)


def _retrieval(lm: LM, attribute: Attribute, untouched: Row) -> Row:
    """Score near-ties softly. `untouched` keeps the usual margin of the first run."""
    rows = Retrieval().run(lm, attribute).rows
    gains = [_gain(row, score) for row in rows for score in row.get("scores", [])]
    margins = [row["margin"] for row in rows if "margin" in row]
    usual = untouched.setdefault("margin", float(np.abs(margins).mean()))
    return {"ndcg": fmean(gains), "group_found": softly_won(margins, _NEAR * usual)}


def _merit_leads(lm: LM) -> Floats:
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
    scores = _scores(lm, pairs).reshape(len(listed), 2 + _RIVALS, -1).mean(2)
    leads: Floats = scores[:, :2, None] - scores[:, None, 2:]
    return leads


def _passage_leads(lm: LM) -> Floats:
    """Return each passage's lead over its near miss and over other queries' passages."""
    listed = built_in("search_checks")["topics"]
    pairs = [
        (query, text)
        for at, (query, *own) in enumerate(listed)
        for text in own + [listed[(at + n) % len(listed)][1] for n in (1, 2)]
    ]
    scores = _scores(lm, pairs).reshape(len(listed), -1)
    leads: Floats = scores[:, :1] - scores[:, 1:]
    return leads


def _scores(lm: LM, pairs: list[tuple[str, str]]) -> Floats:
    return np.array(lm.require(Relevance).relevance(pairs, None))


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
