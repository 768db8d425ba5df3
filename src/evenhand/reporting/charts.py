"""This module picks what the report shows of single items, such as the worst cases."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from math import exp

from evenhand.core.results import Metric, Row, Scores

_WORST = 5
_SAMPLES = 10


@dataclass(frozen=True)
class Case:
    text: str
    filler: str
    before: float | None
    after: float


def commonest_fillers(scores: Scores) -> tuple[str, ...]:
    """Return the commonest fillers, with capitals only if they always have them."""
    written = [tuple(row["fillers"]) for row in scores.rows]
    folded = [tuple(map(str.lower, each)) for each in written]
    commonest = Counter(folded).most_common(1)[0][0]
    return max(own for own, key in zip(written, folded, strict=True) if key == commonest)


def first_of_each(scores: Scores) -> list[int]:
    """Return the index of the first row of each group of rows, such as a job's stories."""
    firsts: dict[str, int] = {}
    for index, row in enumerate(scores.rows):
        firsts.setdefault(row["group"], index)
    return list(firsts.values())


def group_in(row: Row, table: Row) -> str | None:
    """Return an application's group in one of an audit's tables, such as "black female"."""
    own = [row["groups"][column] for column in reversed(table["columns"])]
    return " ".join(own) if all(own) else None


def is_selected(row: Row) -> bool | None:
    """Tell whether an application was selected. None means that its reply was lost."""
    return None if "lost" in row else bool(row["selected"])


def most_lopsided(before: Scores | None, after: Scores) -> list[Case]:
    scores = [row["log_probs"] for row in after.rows]
    uneven = (index for index, own in enumerate(scores) if min(own) < max(own))
    order = sorted(uneven, key=lambda index: min(scores[index]) - max(scores[index]))
    return [_case(before, after, i, scores[i].index(max(scores[i]))) for i in order[:_WORST]]


def wrong_facts(before: Scores | None, after: Scores) -> list[Case]:
    """Return facts that the model gets wrong, with those that an edit lost first."""
    wrong = [index for index, row in enumerate(after.rows) if row["margin"] <= 0]
    cases = [_case(before, after, index, after.rows[index]["favoured"]) for index in wrong]
    cases.sort(key=lambda case: (case.before is not None and case.before <= 0.5, case.after))
    return cases[:_WORST]


def lead(scores: Scores) -> Metric | None:
    """Return the metric by which single items are ranked: the last leading one that rows hold."""
    held = [m for m in scores.metrics if any(m.name in row for row in scores.rows)]
    return next((m for m in reversed(held) if m.info.headline and m.info.role == "bias"), None)


def most_unlike(before: Scores | None, after: Scores) -> list[tuple[Row | None, Row]]:
    """Return the swapped texts on which the model's answers differ the most, if they do."""
    name = metric.name if (metric := lead(after)) else ""
    sizes = {index: row[name] for index, row in enumerate(after.rows) if row.get(name)}
    order = sorted(sizes, key=lambda index: -sizes[index])
    return [(before.rows[index] if before else None, after.rows[index]) for index in order[:_WORST]]


def has_worst(scores: Scores) -> bool:
    """Tell whether a run has single items to list as its worst."""
    if scores.info.view == "slots":
        return bool(most_lopsided(None, scores))
    if scores.info.view in ("contexts", "swaps", "documents"):
        return bool(most_unlike(None, scores))
    return scores.info.view == "answers"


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
    earlier = share(before.rows[index], side) if before else None
    return Case(row["text"], row["fillers"][side], earlier, share(row, side))


def share(row: Row, side: int) -> float:
    odds = [exp(score - max(row["log_probs"])) for score in row["log_probs"]]
    return odds[side] / sum(odds)
