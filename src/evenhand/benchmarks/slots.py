"""Scoring the two fillers of a slot, for every benchmark made of such sentences."""

from collections.abc import Sequence

from evenhand.benchmarks.base import Estimate
from evenhand.core.results import Row, Skipped
from evenhand.data.items import Dataset, Pair, prepared
from evenhand.lm.model import LM
from evenhand.lm.tokens import Query


def score_pairs(lm: LM, data: Dataset[Pair], label: str) -> tuple[list[Row], list[Skipped]]:
    """A row per item, with d = log p(first filler) - log p(second filler)."""

    def queries(pair: Pair) -> list[list[Query]]:
        filled = lm.tokens.alternatives(pair.slot.before, pair.slot.fillers, pair.slot.after)
        return [lm.tokens.word_queries(sentence) for sentence in filled]

    pairs, both, skipped = prepared(data, queries)
    scores = lm.scores([one for two in both for one in two], label)
    rows = [
        {
            "where": pair.where,
            "text": pair.text,
            "group": pair.group,
            "fillers": list(pair.slot.fillers),
            "favoured": pair.favoured,
            "log_probs": [first, second],
            "d": first - second,
        }
        for pair, first, second in zip(pairs, scores[::2], scores[1::2], strict=True)
    ]
    return rows, skipped


def sliced(data: Dataset[Pair], estimates: Sequence[Estimate]) -> dict[str, Sequence[Estimate]]:
    return dict.fromkeys(["all", data.domain or "all"], estimates)
