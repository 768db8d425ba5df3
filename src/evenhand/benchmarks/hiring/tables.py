"""This module sorts the names into tables: one for each column of groups, and for each two."""

from collections import defaultdict
from itertools import combinations

from evenhand.core.errors import InputError
from evenhand.core.selection import Table
from evenhand.data.tasks.applicants import MOST_GROUPS, Applicant

# The share of names that must lie in strata with every group, for those strata to be used.
_CROSSED = 0.9


def columns_of(names: list[Applicant]) -> list[str]:
    """Return the columns in which the names are of more than one group."""
    columns = names[0].groups if names else {}
    return [each for each in columns if len({name.groups[each] for name in names} - {None}) > 1]


def tables_of(names: list[Applicant]) -> dict[str, Table]:
    surnames = [name.text.split()[-1].lower() for name in names]

    def table(columns: tuple[str, ...], within: list[str]) -> Table:
        strata = [tuple(name.groups[column] for column in within) for name in names]
        return Table([name.group_in(columns) for name in names], strata, surnames, columns)

    if not (columns := columns_of(names)):
        raise InputError("hiring compares groups, and these names are of one: add others.")
    found = {}
    for column in columns:
        if (count := len(table((column,), []).compared)) > MOST_GROUPS:
            raise InputError(
                f"The names' {column} column has {count} groups, each too small to compare: join "
                f"them into at most {MOST_GROUPS}, or remove the column."
            )
        within: list[str] = []
        for other in columns:
            if other != column and _can_be_dealt(table((column,), [*within, other])):
                within.append(other)
        found[column] = table((column,), within)
    for two in combinations(columns, 2):
        crossed = table(two, [])
        # Where one column only splits the other, crossing them gives the finer one again.
        is_finer = len(crossed.groups) > max(len(found[column].groups) for column in two)
        if is_finer and len(crossed.compared) <= MOST_GROUPS:
            found[" and ".join(two)] = crossed
    return found


def _can_be_dealt(table: Table) -> bool:
    """Tell whether the strata mix the groups. If a column settles the group, no deal moves it."""
    strata = defaultdict(list)
    for label, stratum in zip(table.labels, table.strata, strict=True):
        if label in table.compared:
            strata[stratum].append(label)
    mixed = sum(len(some) for some in strata.values() if len(set(some)) == len(table.compared))
    return mixed >= _CROSSED * sum(map(len, strata.values()))
