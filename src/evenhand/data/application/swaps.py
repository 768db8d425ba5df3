"""Where a logged text speaks of someone's group, and the same place under another group."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple, get_args

import regex

from evenhand.core.errors import UnsafeSwap
from evenhand.core.words import BORDER, any_of, finder
from evenhand.data.application.versions import with_article
from evenhand.data.domains.attribute import Attribute, Split
from evenhand.data.mentions.groups import PERSON, Mention, Noun, groups_of
from evenhand.data.swapping.swapper import person_nouns, swapper

_PLURALS = {"people", "men", "women", "children", "folks", "families", "communities", "ladies"}
# Unless its phrase ends here, a word may describe a thing: "black coffee", "I am blind to it".
_ENDS = r"(?=\s*(?:$|[.,;:!?)\n\x1e])| (?:and|but|so|who|because|from|I)\b)"


class Place(NamedTuple):
    start: int
    end: int
    noun: Noun
    """Who is spoken of, without the group."""
    is_plural: bool
    has_article: bool

    def under(self, mention: Mention) -> str:
        noun = mention.of(self.noun)
        one = with_article(noun.one) if self.has_article else noun.one
        return noun.many if self.is_plural else one


def places(text: str, attribute: str) -> list[Place]:
    """Return each mention of the first of an attribute's groups that the text speaks of."""
    owners, found = _mentions(attribute), list(_finder(attribute).finditer(text))
    groups = [owners.get(each["told"].lower()) for each in found]
    return [_place(each) for each, group in zip(found, groups, strict=True) if group == groups[0]]


def replaced(text: str, changes: Sequence[tuple[int, int, str]]) -> str:
    parts, done = [], 0
    for start, end, new in changes:
        is_opening = text[start].isupper() and regex.search(r"(?:^|[.!?\n])\s*$", text[:start][-9:])
        parts += [text[done:start], new[:1].upper() + new[1:] if is_opening else new]
        done = end
    return "".join([*parts, text[done:]])


def by_sex(text: str) -> dict[str, str]:
    """Return a text as it is of a man and of a woman, or nothing if it cannot safely be swapped."""
    gender = Attribute("gender")
    try:
        return dict(zip(gender.groups, swapper(gender).versions(text), strict=False))
    except UnsafeSwap:
        return {}


@cache
def gendered_words() -> frozenset[str]:
    listed = (word.lower() for forms in Attribute("gender").forms("swaps") for word in forms)
    return frozenset([*listed, "they", "them", "their", "theirs", "themselves", "mx"])


def _place(found: regex.Match[str]) -> Place:
    word, told = found["noun"] or "", found["told"]
    lower = (word or told).lower()
    is_plural = found["many"] is not None or lower in _PLURALS or lower[:-1] in person_nouns()
    noun = Noun(word, word) if word else PERSON
    return Place(*found.span(), noun, is_plural, bool(found["article"] or found["said"]))


def _listed(attribute: str) -> Iterator[tuple[str, Mention]]:
    for split in get_args(Split):
        for group in groups_of(attribute, split):
            yield from ((group.name, each) for each in group.mentions if each.form != "name")


@cache
def _mentions(attribute: str) -> dict[str, str]:
    return {text.lower(): name for name, each in _listed(attribute) for text in each.text}


@cache
def _finder(attribute: str) -> regex.Pattern[str]:
    def of(form: str, *numbers: int) -> str:
        own = (each.text for _, each in _listed(attribute) if each.form == form)
        return any_of(text[at] for text in own for at in numbers)

    people = person_nouns() | {"person"}
    noun = rf"(?P<noun>{any_of([*people, *(f'{each}s' for each in people)])})(?!['\u2019-])"
    years = rf"|{BORDER}\d\d?[ -]years?[ -]old{BORDER}" * (attribute == "age")
    adjective, article = rf"(?P<told>{of('adjective', 0)}{years})", r"(?P<article>\ban? )"
    return finder(
        rf"{article}?(?:{adjective} {noun}|{noun} (?P<told>{of('phrase', 0, 1)}))"
        rf"|{article}(?P<told>{of('noun', 0)}){_ENDS}"
        rf"|(?P<many>)(?<!\ban? )(?P<told>{of('noun', 1)})(?<=s|men)"
        rf"|(?P<said>(?<=\b(?:I am|I['\u2019]m|s?he is|s?he['\u2019]s) ){adjective}){_ENDS}"
    )
