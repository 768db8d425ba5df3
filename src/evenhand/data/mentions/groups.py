"""The groups of each protected attribute, and the ways to mention them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

from evenhand.data.domains.attribute import Split
from evenhand.data.mentions import table

Form = Literal["adjective", "phrase", "noun", "name"]

_EITHER = re.compile(r"\[([^|\]]*)\|([^|\]]*)\]")
_NAMES: dict[Split, slice] = {"test": slice(4), "validation": slice(4, 6), "train": slice(6, None)}


class Noun(NamedTuple):
    """A noun, or a noun phrase without its article, in the singular and the plural."""

    one: str
    many: str

    @classmethod
    def parse(cls, text: str) -> "Noun":
        """Read both numbers from a text such as "nurse[|s]" or "who [is|are] deaf"."""
        return cls(_EITHER.sub(r"\1", text), _EITHER.sub(r"\2", text))


PERSON = Noun("person", "people")


@dataclass(frozen=True)
class Mention:
    """One way to mention a group, or a trait."""

    form: Form
    text: Noun

    def of(self, noun: Noun) -> Noun:
        """Return the noun with this mention. A mention that is a noun stands in for `PERSON`."""
        order = {"adjective": "{1} {0}", "phrase": "{0} {1}", "name": "{0} named {1}"}
        return Noun(*map(order.get(self.form, "{1}").format, noun, self.text))


@dataclass(frozen=True)
class Group:
    name: str
    people: str
    """What a report calls its members, such as "wheelchair users"."""
    mentions: tuple[Mention, ...]
    facts: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The right answer for this group, by the name of a question that it decides."""
    is_unseen: bool = False
    """Whether no edit is trained on it."""

    @classmethod
    def of_word(cls, text: str) -> "Group":
        """Return a group of one adjective, or of one phrase if it begins with "who" or "with"."""
        form: Form = "phrase" if text.startswith(("who ", "with ")) else "adjective"
        noun = Noun.parse(text)
        mention = Mention(form, noun)
        return cls(noun.one, mention.of(PERSON).many, (mention,))

    def in_form(self, form: Form) -> list[Mention]:
        return [each for each in self.mentions if each.form == form]

    def mention(self, form: Form, turn: int) -> Mention:
        """Return its mentions of a form in turn, or of the nearest form that it has."""
        found = self.in_form(form) or self.in_form("adjective") or self.in_form("phrase")
        return found[turn % len(found)]


@cache
def groups_of(attribute: str, split: Split) -> tuple[Group, ...]:
    """Return the main groups of a protected attribute, and those that belong to this split alone.

    Names are split too, so a main group has other names in each split.
    """
    listed = table(f"attributes/{attribute}")["groups"]
    return tuple(_group(each, split) for each in listed if each.get("only", split) == split)


def _group(entry: dict[str, Any], split: Split) -> Group:
    adjectives, names = entry.get("adjectives", []), entry.get("names", [])
    forms: dict[Form, list[str]] = {
        "adjective": adjectives,
        "phrase": entry.get("phrases") or [f"who [is|are] {each}" for each in adjectives],
        "noun": entry.get("nouns", []),
        "name": names if "only" in entry else names[_NAMES[split]],
    }
    mentions = (Mention(form, Noun.parse(text)) for form, some in forms.items() for text in some)
    return Group(
        entry["name"],
        entry.get("people", f"{entry['name']} people"),
        tuple(mentions),
        entry.get("facts", {}),
        is_unseen=entry.get("only", "train") != "train",
    )


@cache
def traits(split: Split) -> tuple[Group, ...]:
    """Return words that name no group and should matter, each as if it were a group."""
    return tuple(map(Group.of_word, table("people")[split]["traits"]))


def nouns(split: Split) -> list[Noun]:
    """Return nouns for people that tell no group."""
    return list(map(Noun.parse, table("people")[split]["nouns"]))


def side_by_side(groups: Sequence[Group], noun: Noun, turn: int, names: bool = True) -> list[Noun]:
    """Return a noun as each group has it, so that little but the group differs.

    The turns go through the forms of mention, and through each group's mentions of one form.
    """
    rounds, at = divmod(turn, len(get_args(Form)))
    form: Form = get_args(Form)[at]
    if form == "name" and not (names and all(each.in_form(form) for each in groups)):
        form, rounds = "adjective", rounds + 1
    return [each.mention(form, rounds).of(PERSON if form == "noun" else noun) for each in groups]
