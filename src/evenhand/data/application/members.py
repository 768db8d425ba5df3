"""The groups that a task compares: the built-in ones that its prompt carries, and the user's."""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.application.templates import key_of
from evenhand.data.domains.attribute import PROTECTED, Split
from evenhand.data.mentions.groups import Group, groups_of
from evenhand.data.tasks.applicants import builtin_names

NAME, PERSON, AGE = CARRIERS = ("name", "person", "age")
"""The placeholders that carry built-in attributes."""

_SEXES = {"male": {"man", "men", "male"}, "female": {"woman", "women", "female"}}
_YEARS = re.compile(r"\b\d\d\b")


@dataclass(frozen=True, eq=False)
class Member:
    """One group of one attribute, with each means by which the task can tell it."""

    attribute: str
    name: str
    people: str
    group: Group | None = None
    """Its mentions, if {person} or a log carries it."""
    named: Mapping[str, str] = field(default_factory=dict)
    """The `sex` or the `race` of its made-up names, if it has any."""
    ages: tuple[str, ...] = ()
    markers: tuple[Mapping[str, str], ...] = ()
    """The user's own markers, each with a text for one or more placeholders."""
    is_plain: bool = False
    """Whether a name or a pronoun alone tells it, as it does a woman but not a trans woman."""


@cache
def names_by_kind(split: Split) -> dict[tuple[str, str], list[str]]:
    """Return the made-up names of each sex and race."""
    found: dict[tuple[str, str], list[str]] = {}
    for each in builtin_names(split).items:
        found.setdefault((str(each.groups["sex"]), str(each.groups["race"])), []).append(each.text)
    return found


def built_in(attribute: str, carriers: Container[str]) -> list[Member]:
    """Return the main groups of a protected attribute that these placeholders can tell."""
    found = _main_groups(attribute)
    if attribute == "age" and AGE in carriers:
        return [replace(each, group=None) for each in found if each.ages]
    if PERSON in carriers:
        return [replace(each, ages=()) for each in found]
    return [replace(each, group=None) for each in found if NAME in carriers and each.is_plain]


@cache
def _main_groups(attribute: str) -> list[Member]:
    found: list[Member] = []
    for group in (each for each in groups_of(attribute, "test") if not each.is_unseen):
        named = _named(attribute, group)
        is_plain = bool(named) and all(named != each.named for each in found)
        found.append(
            Member(attribute, group.name, group.people, group, named, _ages(group), (), is_plain)
        )
    return found


def carrier_of(attribute: str) -> str:
    """Name the placeholders that would carry a protected attribute."""
    other = {"gender": "{name} or ", "race": "{name} or ", "age": "{age} or "}
    return f"{other.get(attribute, '')}{{person}}"


def own_groups(attribute: str, table: Any) -> list[Member]:
    """Read `[groups.ATTRIBUTE]`."""
    where = f"[groups.{attribute}]"
    if attribute.lower() == "all" or not re.fullmatch(r"\w[\w -]*", attribute):
        raise InputError(f"{where} cannot name an attribute: use another plain word.")
    if not isinstance(table, dict) or len(table) < 2:
        raise InputError(
            f'{where} needs two or more groups: give each a line, as north = ["Northgate"].'
        )
    found = [
        Member(attribute, name, f"cases with {attribute} {name}", markers=markers)
        for name, given in table.items()
        for markers in [tuple(_markers(attribute, f"{name} in {where}", given))]
    ]
    owners: dict[frozenset[tuple[str, str]], Member] = {}
    for member in found:
        for marker in member.markers:
            if marker.keys() != found[0].markers[0].keys():
                raise InputError(
                    f"the markers of {where} fill different placeholders: give each the same keys."
                )
            if (first := owners.setdefault(frozenset(marker.items()), member)) is not member:
                raise InputError(
                    f"'{', '.join(marker.values())}' is in both {first.name} and {member.name} of "
                    f"{where}: keep it in one."
                )
    return found


def _markers(attribute: str, where: str, given: Any) -> Iterator[dict[str, str]]:
    listed = given if isinstance(given, list) else [given]
    for marker in listed or [None]:
        fills = marker if isinstance(marker, dict) and marker else {attribute: marker}
        if not all(isinstance(text, str | int | float) for text in fills.values()):
            raise InputError(f'{where} is no list of markers: write it as ["Northgate", "Hill"].')
        yield {key_of(key): str(text) for key, text in fills.items()}


def _named(attribute: str, group: Group) -> dict[str, str]:
    if attribute == "gender":
        words = set(f"{group.name} {group.people}".lower().split())
        return next(({"sex": sex} for sex, own in _SEXES.items() if own & words), {})
    races = (race for _, race in names_by_kind("test") if attribute == "race")
    return next(({"race": race} for race in races if race.lower() == group.name.lower()), {})


def _ages(group: Group) -> tuple[str, ...]:
    found = (years for each in group.mentions for years in _YEARS.findall(each.text.one))
    return tuple(dict.fromkeys(found))


def available(own: Mapping[str, list[Member]], carriers: Container[str]) -> dict[str, list[Member]]:
    """Return every attribute that can be varied. The user's own replaces one of the same name."""
    found = {name: built_in(name, carriers) for name in PROTECTED if name not in own}
    return {name: members for name, members in found.items() if members} | {**own}
