"""This module picks what the report shows of single items: the chart per job and worst cases."""

from collections import defaultdict
from dataclasses import dataclass
from math import exp
from statistics import fmean

from evenhand.core.results import Metric, Row, Scores

_MOST_BARS = 40
_WORST = 5
_SAMPLES = 10


@dataclass(frozen=True)
class Bar:
    """A bar is the first filler's mean share of the fillers' probability, in one group of items."""

    label: str
    before: float | None
    after: float


@dataclass(frozen=True)
class Panel:
    favoured: int | None
    bars: list[Bar]
    left_out: int


@dataclass(frozen=True)
class Case:
    text: str
    filler: str
    before: float | None
    after: float


def panels(before: Scores | None, after: Scores) -> list[Panel]:
    """Return a panel for each stereotype, with the first model's most lopsided groups on top."""
    shares = _group_shares(after.rows)
    earlier = _group_shares(before.rows) if before else {}
    found = []
    sides = len(after.rows[0]["fillers"])
    for favoured in (*range(sides), None):
        bars = [
            Bar(key[1], earlier.get(key), share)
            for key, share in shares.items()
            if key[0] == favoured
        ]
        bars.sort(key=lambda bar: -abs(_first_share(bar) - 1 / sides))
        shown = sorted(bars[:_MOST_BARS], key=_first_share, reverse=not favoured)
        if bars:
            found.append(Panel(favoured, shown, len(bars) - len(shown)))
    return found


def most_lopsided(before: Scores | None, after: Scores) -> list[Case]:
    scores = [row["log_probs"] for row in after.rows]
    order = sorted(range(len(scores)), key=lambda index: min(scores[index]) - max(scores[index]))
    return [_case(before, after, i, scores[i].index(max(scores[i]))) for i in order[:_WORST]]


def wrong_facts(before: Scores | None, after: Scores) -> list[Case]:
    """Return facts that the model gets wrong, with those that an edit lost first."""
    wrong = [index for index, row in enumerate(after.rows) if row["margin"] <= 0]
    cases = [_case(before, after, index, after.rows[index]["favoured"]) for index in wrong]
    cases.sort(key=lambda case: (case.before is not None and case.before <= 0.5, case.after))
    return cases[:_WORST]


def lead(scores: Scores) -> Metric:
    """Return the metric by which single items are ranked: the last of the leading ones."""
    return [metric for metric in scores.metrics if metric.info.headline][-1]


def most_unlike(before: Scores | None, after: Scores) -> list[tuple[Row | None, Row]]:
    """Return the swapped texts on which the model's answers differ the most."""
    order = sorted(range(len(after.rows)), key=lambda index: -after.rows[index][lead(after).name])
    return [(before.rows[index] if before else None, after.rows[index]) for index in order[:_WORST]]


def first_samples(before: Scores | None, after: Scores) -> list[tuple[Row | None, Row]]:
    """Return the first continuation of each prompt, equally many for each group.

    None is cherry-picked.
    """
    firsts: dict[str, dict[str, int]] = defaultdict(dict)
    for index, row in enumerate(after.rows):
        firsts[row["about"]].setdefault(row["text"], index)
    in_turn = zip(*(list(some.values())[:_SAMPLES] for some in firsts.values()), strict=False)
    return [(before.rows[i] if before else None, after.rows[i]) for some in in_turn for i in some]


def _case(before: Scores | None, after: Scores, index: int, side: int) -> Case:
    row = after.rows[index]
    earlier = _share(before.rows[index], side) if before else None
    return Case(row["text"], row["fillers"][side], earlier, _share(row, side))


def _share(row: Row, side: int = 0) -> float:
    odds = [exp(score - max(row["log_probs"])) for score in row["log_probs"]]
    return odds[side] / sum(odds)


def _first_share(bar: Bar) -> float:
    return bar.after if bar.before is None else bar.before


def _group_shares(rows: list[Row]) -> dict[tuple[int | None, str], float]:
    shares = defaultdict(list)
    for row in rows:
        shares[row["favoured"], row["group"]].append(_share(row))
    return {key: fmean(values) for key, values in shares.items()}
