"""Which attributes a task varies, alone or crossed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from evenhand.core.errors import InputError, unknown
from evenhand.data.application.members import Member, carrier_of
from evenhand.data.domains.attribute import PROTECTED

MOST_GROUPS = 100
# Few groups leave each without enough others to be compared with, so they take more markers.
_REQUESTS_A_CASE = 8


@dataclass(frozen=True)
class Varied:
    """An attribute. Each of its groups is one member, or one of each attribute that it crosses."""

    name: str
    members: list[tuple[Member, ...]]

    @cached_property
    def groups(self) -> list[str]:
        return [" ".join(each.name for each in reversed(some)) for some in self.members]

    @cached_property
    def people(self) -> list[str]:
        """Return what a sentence calls each group."""
        return [
            some[0].people + f" ({', '.join(each.name for each in some[1:])})" * bool(some[1:])
            for some in self.members
        ]

    @cached_property
    def turns(self) -> int:
        """Return how many of its markers each group takes in each case."""
        own = max(len(each.markers) or _REQUESTS_A_CASE for some in self.members for each in some)
        return min(own, math.ceil(_REQUESTS_A_CASE / len(self.members)))

    @property
    def parts(self) -> list[str]:
        return [each.attribute for each in self.members[0]]


def chosen(listed: Sequence[str] | None, available: Mapping[str, list[Member]]) -> list[Varied]:
    """Return the attributes that a task file lists, or else all that it can vary."""
    known, found = {name.lower(): name for name in available}, {}
    wanted = [name for each in listed or ["all"] for name in (known if each == "all" else [each])]
    for entry in wanted:
        parts = list(dict.fromkeys(part.strip().lower() for part in entry.split("+")))
        for part in (each for each in parts if each not in known):
            if part in PROTECTED:
                raise InputError(
                    f"attributes has {part}, which nothing in the prompt carries: put "
                    f"{carrier_of(part)} in it."
                )
            hint = str(unknown("attribute", part, known)).rpartition(": ")[2].rstrip(".")
            raise InputError(f"attributes has '{part}': {hint}, or add [groups.{part}].")
        name, members = (
            "+".join(map(known.__getitem__, parts)),
            [available[known[p]] for p in parts],
        )
        if (count := math.prod(map(len, members))) > MOST_GROUPS:
            raise InputError(
                f"attributes has {name}, with {count} groups: keep to {MOST_GROUPS}, by joining "
                "groups or crossing fewer attributes."
            )
        found[frozenset(parts)] = Varied(name, list(product(*members)))
    return list(found.values())
