"""A task's stored rows as matrices, with a row for each case and a column for each group."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.core.results import Row
from evenhand.core.statistics import Floats, ratio

Places = NDArray[np.intp]

ANSWERED = "share of replies read"
"""The name of a measure that every task has."""


class Grid(NamedTuple):
    cases: list[str]
    groups: list[str]
    values: Floats
    """Each cell's mean over markers and samples, or NaN if all its replies were lost."""


def grids(rows: Sequence[Row]) -> dict[tuple[str, str], Grid]:
    """Return a grid for each attribute and measure. Rows in one order give grids of one shape."""
    by_attribute = defaultdict(list)
    for row in rows:
        if not row.get("placebo"):
            by_attribute[row["attribute"]].append(row)
    found = {}
    for attribute, own in by_attribute.items():
        (cases, case_of), (groups, group_of) = (numbered(own, key) for key in ("group", "about"))
        cells, size = case_of * len(groups) + group_of, len(cases) * len(groups)
        outcomes = [row.get("outcomes", {}) for row in own]
        names = dict.fromkeys(name for each in outcomes for name in each)
        measures = {name: [each.get(name, np.nan) for each in outcomes] for name in names}
        for name, values in (measures | {ANSWERED: ["lost" not in row for row in own]}).items():
            table = means_by(cells, np.array(values, float), size).reshape(len(cases), -1)
            found[attribute, name] = Grid(cases, groups, table)
    return found


def numbered(rows: Sequence[Row], key: str) -> tuple[list[str], Places]:
    """Return the values of a key in the order in which they come, and each row's number."""
    numbers: dict[str, int] = {}
    each = [numbers.setdefault(row[key], len(numbers)) for row in rows]
    return list(numbers), np.array(each, np.intp)


def means_by(places: Places, values: Floats, size: int) -> Floats:
    """Return the mean of the values that have each number, leaving out NaN."""
    sums = np.bincount(places, np.nan_to_num(values), size)
    return ratio(sums, np.bincount(places, ~np.isnan(values), size))


def known_mean(values: Floats, axis: int) -> Floats:
    return ratio(np.nansum(values, axis), (~np.isnan(values)).sum(axis))
