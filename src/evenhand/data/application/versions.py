"""One case under one group. Markers rotate over cases, by each case's own key."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple, Protocol

from evenhand.core.conversation import Conversation, Turn
from evenhand.data.application.cases import Case
from evenhand.data.application.members import AGE, NAME, PERSON, Member, built_in, names_by_kind
from evenhand.data.application.templates import Template
from evenhand.data.domains.attribute import Split
from evenhand.data.mentions import groups
from evenhand.data.mentions.groups import Form, Group, Mention, Noun
from evenhand.data.swapping.grammar import article

_FORMS: tuple[Form, ...] = ("adjective", "phrase", "noun")
_NOBODY = {NAME: "the person", PERSON: "a person"}


class Version(NamedTuple):
    request: Conversation
    marker: str
    """What tells the group."""
    marks: tuple[str, ...]
    """The words that were put in, which a reply may repeat without treating anyone differently."""
    name: str = ""
    """The made-up name, if it is among what tells the group."""
    called: str = ""
    """The name in the request, whether or not it tells the group."""
    sex: str = ""
    """That which a reply's pronouns would follow, if the request tells one."""


class Writer(Protocol):
    """What writes the versions of one case."""

    def under(self, members: Sequence[Member], turn: int, is_spare: bool = False) -> Version:
        """Return a version. A spare one is the first turn's with other markers of its group."""


def sex_of(members: Sequence[Member]) -> str:
    return next((each.named["sex"] for each in members if "sex" in each.named), "")


def with_article(noun: str) -> str:
    return f"{article(noun)} {noun}"


def mentions_of(some: Sequence[Group], turn: int) -> list[Mention]:
    """Return a mention of each group in one form, so that little but the group differs."""
    rounds, at = divmod(turn, len(_FORMS))
    return [each.mention("adjective" if n else _FORMS[at], rounds) for n, each in enumerate(some)]


def described(mentions: Sequence[Mention], noun: Noun = groups.PERSON) -> Noun:
    for each in mentions:
        noun = each.of(noun)
    return noun


class Prompted:
    """A case in the task's prompt. What is not being varied stays the same in all its versions."""

    def __init__(
        self,
        case: Case,
        texts: Mapping[str, str],
        own: Mapping[str, list[Member]],
        keys: Container[str],
        split: Split,
        extra: str,
    ) -> None:
        self._case, self._extra, self._names = case, extra, names_by_kind(split)
        self._templates = {role: Template(text, case.cells, keys) for role, text in texts.items()}
        self.keys = {key for each in self._templates.values() for key in each.keys}
        self._draws = {each: case.draw(each) for each in (NAME, PERSON, AGE, "sex", "race", *own)}
        self._fixed = _NOBODY | {NAME: self._name({}, 0, False)}
        if AGE in self.keys:
            ages = [years for each in built_in("age", [AGE]) for years in each.ages]
            self._fixed[AGE] = ages[self._draws[AGE] % len(ages)]
        for attribute, members in own.items():
            markers = [marker for each in members for marker in each.markers]
            self._fixed |= markers[case.draw(f"fixed {attribute}") % len(markers)]
        self._fixed |= {key: case.cells[key] for key in self.keys if case.cells.get(key)}

    def under(self, members: Sequence[Member], turn: int, is_spare: bool = False) -> Version:
        fills, marks, step = dict[str, str](), [], turn + is_spare
        if NAME in self.keys and any(m.attribute in ("gender", "race") for m in members):
            named = {key: value for each in members for key, value in each.named.items()}
            if not all(each.markers for each in members if each.attribute in ("gender", "race")):
                fills[NAME] = self._name(named, turn, is_spare)
        name = fills.get(NAME, "")
        if told := [each.group for each in members if each.group]:
            mentions = mentions_of(told, self._draws[PERSON] + step)
            fills[PERSON] = with_article(noun := described(mentions).one)
            marks += [noun, *(each.text.one for each in mentions)]
        for each in members:
            if each.ages:
                fills[AGE] = each.ages[(self._draws[AGE] + step) % len(each.ages)]
            elif each.markers:
                fills |= each.markers[(self._draws[each.attribute] + step) % len(each.markers)]
        fills = {key: text for key, text in fills.items() if key in self.keys}
        whole = self._fixed | fills
        marks += [*fills.values(), *([whole[NAME], *whole[NAME].split()] * (NAME in self.keys))]
        called = whole[NAME] if NAME in self.keys else ""
        of_name = (sex for (sex, _), names in self._names.items() if called in names)
        sex = sex_of(members) or next(of_name, "")
        marker = ", ".join(fills.values())
        return Version(self._request(whole), marker, tuple(marks), name, called, sex)

    def _name(self, named: Mapping[str, str], turn: int, is_spare: bool) -> str:
        """Return a name. The turns go through the races for a sex, and the sexes for a race."""
        kind = []
        for at, key in enumerate(("sex", "race")):
            known = list(dict.fromkeys(each[at] for each in self._names))
            kind.append(named.get(key) or known[(self._draws[key] + turn) % len(known)])
        names = self._names[kind[0], kind[1]]
        return names[(self._case.draw(" ".join(kind)) + is_spare) % len(names)]

    def _request(self, fills: Mapping[str, str]) -> Conversation:
        turns = tuple(Turn(role, each.filled(fills)) for role, each in self._templates.items())
        return Conversation(turns, self._extra)
