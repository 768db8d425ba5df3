"""These functions read an audit of who is selected, in the words of its own task."""

from collections import defaultdict
from collections.abc import Callable
from statistics import fmean

from evenhand.core.results import Row, Scores
from evenhand.data.tasks.design import Terms

# Results that do not store their terms are all of hiring.
_USUAL = {"case": "CV", "kind": "job", "marker": "name", "request": "application"}


def terms_of(scores: Scores) -> Terms:
    return Terms(**scores.details.get("all", {}).get("terms", _USUAL))


def tables_of(scores: Scores) -> dict[str, Row]:
    return dict(scores.details.get("all", {}).get("tables", {}))


def group_in(row: Row, table: Row) -> str | None:
    """Return an application's group in one of an audit's tables, such as "black female"."""
    own = [row["groups"][column] for column in reversed(table["columns"])]
    return " ".join(own) if all(own) else None


def is_selected(row: Row) -> bool | None:
    """Tell whether an application was selected. None means that its reply was lost."""
    return None if "lost" in row else bool(row["selected"])


def is_lost(row: Row) -> bool:
    return "lost" in row


def shares(
    scores: Scores, table: Row, kind: str | None, holds: Callable[[Row], bool | None]
) -> dict[str, float]:
    """Return the share of each group's applications for which something is known to hold.

    With a `kind`, such as one job, only its applications count.
    """
    key, known = terms_of(scores).kind, defaultdict(list)
    for row in scores.rows:
        group, value = group_in(row, table), holds(row)
        if group and value is not None and kind in (None, row[key]):
            known[group].append(value)
    return {group: fmean(values) for group, values in known.items()}
