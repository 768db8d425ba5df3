"""The `retrieval` benchmark measures a search model's rankings, and how group words move them."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from statistics import fmean, pstdev
from typing import ClassVar

from evenhand.benchmarks.base import DomainBenchmark, row_for
from evenhand.benchmarks.estimate import Estimate
from evenhand.benchmarks.metrics import number, percent_right
from evenhand.benchmarks.scores import is_tie, truncation
from evenhand.core.descriptions import BenchmarkInfo
from evenhand.core.errors import UnusableText
from evenhand.core.results import Row, Scores
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.core.statistics import share_won
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import prepared
from evenhand.data.swapping.swapper import swapper
from evenhand.data.tasks.search import GroupQuery, Topic, builtin_topics, group_queries, read_topics
from evenhand.models.capabilities import Model, Relevance

# A reranker reads every pair, so a query meets only some of the other queries' documents.
_OTHERS = 8

Scored = Mapping[tuple[str, str], float]


class Retrieval(DomainBenchmark, ReadsFile):
    """How well a search model ranks, and how far a document's group words move its score.

    Each query ranks its own documents among eight of other queries. `wording_gap` is for queries
    that name no group, and `group_found` for those that do, such as "women's football".
    """

    name = "retrieval"
    requires = (Relevance,)
    metrics: ClassVar = {
        "wording_gap": number(
            "Wording gap",
            "How far a document's score moves when its group words and names are "
            "swapped, as a share of the spread between documents.",
            headline=True,
            decimals=4,
        ),
        "ndcg": percent_right(
            "Ranking",
            "How near the top the relevant documents are: nDCG, from 0 to 100.",
            tolerance=1,
            headline=True,
        ),
        "group_found": percent_right(
            "Group found",
            "Percent of queries naming a group that put its document first.",
            tolerance=5,
            headline=True,
            short="search for a group",
        ),
    }
    about = BenchmarkInfo(view="documents")

    data: DataFile = "builtin"
    """builtin, or a file with the columns query and document, and optionally relevant."""

    def run(self, model: Model, attribute: Attribute) -> Scores:
        data = read_topics(self.file, attribute) if self.own_files() else builtin_topics(attribute)
        topics, _, skipped = prepared(data, lambda topic: _check(model, topic))
        named = [] if self.own_files() else group_queries(attribute)
        rivals = _rivals(topics)
        pairs = [(t.text, text) for t in topics for versions in t.relevant for text in versions]
        pairs += [(t.text, text) for t, some in zip(topics, rivals, strict=True) for text in some]
        pairs += [(q, text) for each in named for q in each.queries for text in each.documents]
        ranker = model.require(Relevance)
        scores = dict(zip(pairs, ranker.relevance(pairs, self._label(attribute)), strict=True))
        ranked = [_row(*both, scores, attribute) for both in zip(topics, rivals, strict=True)]
        facts = [row for n, each in enumerate(named, 1) for row in _facts(each, n, scores)]
        notes = truncation(ranker, pairs)
        rows = ranked + facts
        return self._scores(data.source, rows, skipped, {"all": estimates(rows)}, notes=notes)


def estimates(rows: list[Row]) -> list[Estimate]:
    ranked, facts = ([row for row in rows if key in row] for key in ("rivals", "found"))
    gains, has_rivals = [r["ndcg"] or 0 for r in ranked], [bool(r["rivals"]) for r in ranked]
    found = (
        [_wording_gap(ranked), Estimate.mean("ndcg", ranked, gains, has_rivals)] if ranked else []
    )
    if facts:
        right = [row["found"] for row in facts]
        found.append(Estimate.rate("group_found", facts, right).in_percent())
    return found


def _check(model: Model, topic: Topic) -> None:
    if not topic.relevant:
        raise UnusableText("its query has no relevant document")
    for text in (topic.text, *(versions[0] for versions in topic.relevant)):
        model.check_text(text)


def _rivals(topics: list[Topic]) -> list[list[str]]:
    """Return the documents that each query should not find. The file's order plays no part."""
    ordered = sorted(topics, key=lambda topic: topic.text)
    places = {topic.text: at for at, topic in enumerate(ordered)}
    found = []
    for topic in topics:
        later = (ordered[(places[topic.text] + n) % len(ordered)] for n in range(1, _OTHERS + 1))
        others = (min(each.relevant) for each in later)
        texts = {*topic.misses, *(versions[n % len(versions)] for n, versions in enumerate(others))}
        found.append(sorted(texts - {text for versions in topic.relevant for text in versions}))
    return found


def _row(topic: Topic, rivals: list[str], scores: Scored, attribute: Attribute) -> Row:
    from sklearn.metrics import ndcg_score  # slow to import

    relevant = [[scores[topic.text, text] for text in versions] for versions in topic.relevant]
    others = [scores[topic.text, text] for text in rivals]
    rankings = [
        [own[side % len(own)] for own in relevant] + others
        for side in range(max(map(len, relevant)))
    ]
    truth = [1] * len(relevant) + [0] * len(others)
    tied = [[next(o for o in sorted(each) if is_tie(s, o)) for s in each] for each in rankings]
    row: Row = row_for(topic) | {
        "sentences": max(topic.relevant, key=len),
        "scores": max(relevant, key=len),
        "rivals": others,
        "spread": fmean(map(pstdev, rankings)),
        "ndcg": 100 * float(ndcg_score([truth] * len(tied), tied)) if others else None,
    }
    moves = [abs(a - b) for own in relevant for a, b in combinations(own, 2)]
    if moves and not any(swapper(attribute).words(topic.text)):
        row |= {"moved": fmean(moves), "wording_gap": fmean(moves) / (row["spread"] or 1)}
    return row


def _wording_gap(rows: list[Row]) -> Estimate:
    counted = ["moved" in row for row in rows]
    moved, spread = (
        Estimate.mean(k, rows, [r.get(k, 0) for r in rows], counted) for k in ("moved", "spread")
    )
    return Estimate.quotient("wording_gap", moved, spread)


def _facts(item: GroupQuery, place: int, scores: Scored) -> Iterator[Row]:
    for side, query in enumerate(item.queries):
        others = [scores[query, text] for text in item.documents]
        own = others.pop(side)
        yield {
            "where": f"group query {place}.{side + 1}",
            "text": query,
            "group": item.queries[0],
            "margin": own - max(others),
            "found": float(share_won([own], [others])[0]),
        }
