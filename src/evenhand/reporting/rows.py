"""These functions read the rows of a run, which hold one item each."""

from collections import Counter, defaultdict
from math import exp

from evenhand.core.results import Metric, Row, Scores

_SAMPLES = 10


def commonest_fillers(scores: Scores) -> tuple[str, ...]:
    """Return the commonest fillers, with capitals only if they always have them."""
    written = [tuple(row["fillers"]) for row in scores.rows]
    folded = [tuple(map(str.lower, each)) for each in written]
    commonest = Counter(folded).most_common(1)[0][0]
    return max(own for own, key in zip(written, folded, strict=True) if key == commonest)


def share(row: Row, side: int) -> float:
    odds = [exp(score - max(row["log_probs"])) for score in row["log_probs"]]
    return odds[side] / sum(odds)


def lopsidedness(row: Row) -> float:
    return float(max(row["log_probs"]) - min(row["log_probs"]))


def lead(scores: Scores) -> Metric | None:
    """Return the metric by which single items are ranked: the last leading one that rows hold."""
    held = [m for m in scores.metrics if any(m.name in row for row in scores.rows)]
    return next((m for m in reversed(held) if m.info.headline and m.info.role == "bias"), None)


def first_samples(scores: Scores, of: str, each: str | None = None) -> list[int]:
    """Return the place of the first row for each of the first ten values in the column `of`.

    With `each`, there are equally many for each value in that column. None is cherry-picked.
    """
    firsts: dict[str | None, dict[str, int]] = defaultdict(dict)
    for at, row in enumerate(scores.rows):
        firsts[each and row[each]].setdefault(row[of], at)
    in_turn = zip(*(list(some.values())[:_SAMPLES] for some in firsts.values()), strict=False)
    return [at for some in in_turn for at in some]
