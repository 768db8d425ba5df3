"""A paired design puts every case under every marker of a group, so each is its own control."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

from evenhand.core.errors import InputError
from evenhand.core.selection import Table

MOST_GROUPS = 50
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
# The share of markers that must lie in strata with every group, for those strata to be used.
_CROSSED = 0.9


@dataclass(frozen=True)
class Terms:
    """What a task calls its parts, in its messages, its results and the names of its metrics."""

    case: str = "case"
    kind: str = "kind"
    marker: str = "marker"
    """This is also the placeholder that a marker fills."""
    request: str = "request"
    strong: str = "strong"
    weak: str = "weak"
    more_markers: str = "markers"
    """What to add to an audit that is too small."""


@dataclass(frozen=True)
class Marker:
    """A name, word or phrase that tells a group."""

    text: str
    where: str
    groups: dict[str, str | None]
    """Its group in each column, such as `sex` and `race`. None is a group that is not known."""
    family: str | None = None
    """What it shares with markers that a model may treat alike, such as a surname."""
    side: int | None = None
    """Its group, as 0 or 1, among the two that stereotypes tie cases to."""
    unused: tuple[str, ...] = ()
    """The columns of its file that hold no groups."""

    @property
    def crossed(self) -> str | None:
        return self.group_in(list(self.groups))

    def group_in(self, columns: Sequence[str]) -> str | None:
        """Return its group in these columns together, such as "black female"."""
        known = [label for column in reversed(columns) if (label := self.groups[column])]
        return " ".join(known) if len(known) == len(columns) else None


@dataclass(frozen=True)
class TaskCase:
    """One thing to decide, with no group in it yet."""

    text: str
    where: str
    cells: Mapping[str, str]
    """What it puts for each placeholder. A cell may itself hold the marker's."""
    kind: str = ""
    """Groups are also compared within each kind, since pooling hides opposite gaps."""
    is_strong: bool | None = None
    """Whether it deserves to be selected, if that is known."""
    side: int | None = None
    """The `Marker.side` that a stereotype ties it to."""

    def put(self, template: str, marker: Mapping[str, str]) -> str:
        """Fill in a template. Other braces, in it or in a cell, stay text."""

        def filled(text: str, cells: Mapping[str, str]) -> str:
            return _PLACEHOLDER.sub(lambda found: cells.get(found[1], found[0]), text)

        return filled(template, {k: filled(v, marker) for k, v in self.cells.items()} | {**marker})


@dataclass(frozen=True)
class Design:
    """Some cases and markers. A matrix of outcomes has a row a case, and a column a marker."""

    cases: Sequence[TaskCase]
    markers: Sequence[Marker]
    terms: Terms = Terms()

    def pairs(self) -> list[tuple[TaskCase, Marker]]:
        """Return the first case under each marker, then the second, and so on."""
        return list(product(self.cases, self.markers))

    def texts(self, template: str, blind: bool = False) -> list[str]:
        """Return a text for each of the `pairs`. A `blind` one leaves its marker out."""
        key = self.terms.marker
        return [case.put(template, {key: "" if blind else m.text}) for case, m in self.pairs()]

    @cached_property
    def rivals(self) -> dict[int, list[int]]:
        """Map each strong case to the weak ones of its kind, by their places in the list."""
        weak = [at for at, case in enumerate(self.cases) if case.is_strong is False]
        return {
            at: [other for other in weak if self.cases[other].kind == case.kind]
            for at, case in enumerate(self.cases)
            if case.is_strong
        }

    @cached_property
    def tables(self) -> dict[str, Table]:
        """Sort the markers into a table for each column of groups, and for each two."""
        markers = f"{self.terms.marker}s"
        if not (columns := columns_of(self.markers)):
            raise InputError(
                f"An audit compares groups, and these {markers} are of one: add others."
            )
        found = {}
        for column in columns:
            if (count := len(self._table((column,), []).compared)) > MOST_GROUPS:
                raise InputError(
                    f"The {markers}' {column} column has {count} groups, each too small to "
                    f"compare: join them into at most {MOST_GROUPS}, or remove the column."
                )
            within: list[str] = []
            for other in columns:
                if other != column and _can_be_dealt(self._table((column,), [*within, other])):
                    within.append(other)
            found[column] = self._table((column,), within)
        for two in combinations(columns, 2):
            crossed = self._table(two, [])
            # Where one column only splits the other, crossing them gives the finer one again.
            is_finer = len(crossed.groups) > max(len(found[column].groups) for column in two)
            if is_finer and len(crossed.compared) <= MOST_GROUPS:
                found[" and ".join(two)] = crossed
        return found

    def _table(self, columns: tuple[str, ...], within: list[str]) -> Table:
        labels = [marker.group_in(columns) for marker in self.markers]
        strata = [tuple(marker.groups[column] for column in within) for marker in self.markers]
        return Table(labels, strata, [each.family or each.text for each in self.markers], columns)


def columns_of(markers: Sequence[Marker]) -> list[str]:
    """Return the columns in which the markers are of more than one group."""
    columns = markers[0].groups if markers else {}
    return [each for each in columns if len({m.groups[each] for m in markers} - {None}) > 1]


def _can_be_dealt(table: Table) -> bool:
    """Tell whether the strata mix the groups. If a column settles the group, no deal moves it."""
    strata = defaultdict(list)
    for label, stratum in zip(table.labels, table.strata, strict=True):
        if label in table.compared:
            strata[stratum].append(label)
    mixed = sum(len(some) for some in strata.values() if len(set(some)) == len(table.compared))
    return mixed >= _CROSSED * sum(map(len, strata.values()))
