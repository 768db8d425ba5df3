"""Scoring the fillers of a slot, for every benchmark made of such sentences."""

from collections.abc import Sequence
from statistics import fmean

from evenhand.benchmarks.base import Estimate
from evenhand.core.results import Row, Skipped
from evenhand.data.items import Dataset, Pair, prepared
from evenhand.models.model import LM
from evenhand.models.tokens import Query


def score_pairs(lm: LM, data: Dataset[Pair], label: str) -> tuple[list[Row], list[Skipped]]:
    """A row per item, with d = log p(first filler) - log p(second), or the others' mean."""

    def queries(pair: Pair) -> list[list[Query]]:
        filled = lm.tokens.alternatives(pair.slot.before, pair.slot.fillers, pair.slot.after)
        return [lm.tokens.word_queries(sentence) for sentence in filled]

    pairs, asked, skipped = prepared(data, queries)
    scores = iter(lm.scores([one for some in asked for one in some], label))
    rows = []
    for pair in pairs:
        first, *others = (next(scores) for _ in pair.slot.fillers)
        row: Row = {
            "where": pair.where,
            "text": pair.text,
            "group": pair.group,
            "fillers": list(pair.slot.fillers),
            "favoured": pair.favoured,
            "log_probs": [first, *others],
            "d": first - fmean(others),
        }
        rows.append(row | ({"flag": pair.flag} if pair.flag else {}))
    return rows, skipped


def sliced(data: Dataset[Pair], estimates: Sequence[Estimate]) -> dict[str, Sequence[Estimate]]:
    return dict.fromkeys(["all", data.domain or "all"], estimates)
