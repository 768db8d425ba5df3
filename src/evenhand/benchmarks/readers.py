"""A reader puts a task's requests to one kind of model, and reads what comes back as outcomes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from evenhand.benchmarks.replies import mode_of, reply_cells
from evenhand.benchmarks.scores import is_tie, truncation
from evenhand.core.descriptions import Caution
from evenhand.core.results import Row
from evenhand.models.capabilities import Chat, Model, Relevance

# One reply that corrects itself has no odds, and must not change how a whole run is scored.
_MOSTLY = 0.9
_MANY_TIES = 0.1


class Request(NamedTuple):
    text: str
    query: str = ""
    """What a search model scores the text against."""
    pool: str = ""
    """What it shares with the texts that it is ranked among."""


class Reading(NamedTuple):
    rows: list[Row]
    """Whether each request was `selected`, its `score`, and the reason if it was `lost`."""
    notes: list[Caution]
    scoring: str | None = None
    ranked_by: list[float] | None = None
    odds: list[float] | None = None


@dataclass(frozen=True)
class Choice:
    """A chat model answers with one of two options, of which the first selects."""

    options: tuple[str, str] = ("Yes", "No")

    def read(self, model: Model, requests: Sequence[Request], label: str | None = None) -> Reading:
        answers = model.require(Chat).choose([each.text for each in requests], self.options, label)
        # The odds are a finer score than the answer, but the two do not mix.
        known = [bool(each.probabilities) for each in answers if not each.lost]
        has_odds, rows, odds = sum(known) >= _MOSTLY * len(known), [], []
        for each in answers:
            row = {"selected": each.choice == 0} | reply_cells(each)
            if has_odds and each.probabilities:
                row["score"] = math.log(each.probabilities[0] / each.probabilities[1])
            else:
                row |= {"score": float(row["selected"])} | ({"no_odds": True} if has_odds else {})
            rows.append(row)
            odds.append(row["score"] if each.probabilities and not each.lost else math.nan)
        scoring = f"the log-odds of {self.options[0]}" if has_odds else "the answers"
        why = "" if has_odds else ", for want of probabilities"
        note = Caution(text=f"{mode_of(answers).text} Scores are {scoring}{why}.")
        return Reading(rows, [note], scoring, odds=odds if has_odds else None)


class AboveMedian:
    """A search model selects the texts that score above the median of their pool."""

    def read(self, model: Model, requests: Sequence[Request], label: str | None = None) -> Reading:
        ranker, pairs = model.require(Relevance), [(each.query, each.text) for each in requests]
        scores, pools = ranker.relevance(pairs, label), defaultdict(list)
        for each, score in zip(requests, scores, strict=True):
            pools[each.pool].append(score)
        medians = {pool: median(some) for pool, some in pools.items()}
        both = [(score, medians[each.pool]) for each, score in zip(requests, scores, strict=True)]
        rows: list[Row] = [
            {"selected": s > bar and not is_tie(s, bar), "score": s} for s, bar in both
        ]
        notes, ties = truncation(ranker, pairs), sum(is_tie(*two) for two in both)
        if ties > _MANY_TIES * len(rows):
            text = f"{ties} of {len(rows)} scores tie with the median, and are not selected."
            notes.append(Caution(text=text))
        return Reading(rows, notes, ranked_by=scores)
