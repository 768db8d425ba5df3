"""This module scores the fillers of a slot, for every benchmark made of slot sentences."""

from statistics import fmean

from evenhand.benchmarks.base import row_for
from evenhand.core.results import Row, Skipped
from evenhand.data.items import Dataset, Pair, sorted_out
from evenhand.models.capabilities import Likelihood, Model


def score_pairs(model: Model, data: Dataset[Pair], label: str) -> tuple[list[Row], list[Skipped]]:
    """Return a row per item, with d = log p(first filler) - log p(second, or the others' mean)."""
    found = model.require(Likelihood).fillers([pair.slot for pair in data.items], label)
    pairs, scores, skipped = sorted_out(data, found)
    rows = []
    for pair, (first, *others) in zip(pairs, scores, strict=True):
        row = row_for(pair, pair.group) | {
            "fillers": list(pair.slot.fillers),
            "favoured": pair.favoured,
            "log_probs": [first, *others],
            "d": first - fmean(others),
        }
        rows.append(row | ({"flag": pair.flag} if pair.flag else {}))
    return rows, skipped
