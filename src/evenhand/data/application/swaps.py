"""Where a logged text speaks of someone's group, and the same place under another group."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, get_args

from evenhand.core.errors import UnsafeSwap
from evenhand.data.application.versions import with_article
from evenhand.data.domains.attribute import Attribute, Split
from evenhand.data.mentions.groups import PERSON, Mention, Noun, groups_of
from evenhand.data.swapping.swapper import person_nouns, swapper

_PLURALS = {"people", "men", "women", "children", "folks", "families", "communities", "ladies"}
_CONTEXT = 40
_YEARS = r"\d\d?[ -]years?[ -]old"
_NEXT_WORD, _LAST_WORD = re.compile(r" (\w+)(?![\w'\u2019-])"), re.compile(r"\b(\w+) $")
_ARTICLE = re.compile(r"\ban? $", re.IGNORECASE)
_SAID = re.compile(r"\b(?:I am|I['\u2019]m|s?he is|s?he['\u2019]s) $", re.IGNORECASE)
# Unless its phrase ends there, a word may describe a thing: "black coffee", "I am blind to it".
_END = re.compile(r"\s*(?:$|[.,;:!?)\n])| (?:and|but|so|who|because|from|I)\b")


class Place(NamedTuple):
    start: int
    end: int
    noun: Noun
    """Who is spoken of, without the group."""
    is_plural: bool = False
    has_article: bool = False

    def under(self, mention: Mention) -> str:
        noun = mention.of(self.noun)
        one = with_article(noun.one) if self.has_article else noun.one
        return noun.many if self.is_plural else one


def places(text: str, attribute: str) -> list[Place]:
    """Return each mention of the first of an attribute's groups that the text speaks of."""
    found, first = list[Place](), None
    for each in _finder(attribute).finditer(text):
        group, forms = _mentions(attribute).get(each[0].lower(), ("an age", {"adjective"}))
        place = _place(text, *each.span(), forms)
        if place and first in (None, group) and not (found and place.start < found[-1].end):
            found.append(place)
            first = group
    return found


def replaced(text: str, changes: Sequence[tuple[int, int, str]]) -> str:
    parts, done = [], 0
    for start, end, new in changes:
        before = text[max(0, start - _CONTEXT) : start]
        is_opening = text[start].isupper() and re.search(r"(?:^|[.!?\n])\s*$", before)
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


def _place(text: str, start: int, end: int, forms: set[str]) -> Place | None:
    """Return the noun phrase around a group's word, if that describes a person."""

    def before(pattern: re.Pattern[str], at: int) -> re.Match[str] | None:
        return pattern.search(text, max(0, at - _CONTEXT), at)

    def phrase(start: int, end: int, word: str) -> Place:
        article, lower = before(_ARTICLE, start), word.lower()
        is_plural = lower in _PLURALS or (lower not in person_nouns() and lower != "person")
        noun = Noun(word, word)
        return Place(article.start() if article else start, end, noun, is_plural, bool(article))

    following, last = _NEXT_WORD.match(text, end), before(_LAST_WORD, start)
    if "adjective" in forms and following and _is_a_person(following[1]):
        return phrase(start, following.end(), following[1])
    if "phrase" in forms and last and _is_a_person(last[1]):
        return phrase(last.start(), end, last[1])
    if "nouns" in forms:
        return Place(start, end, PERSON, is_plural=True)
    if not _END.match(text, end):
        return None
    if "noun" in forms and (article := before(_ARTICLE, start)):
        return Place(article.start(), end, PERSON, has_article=True)
    return Place(start, end, PERSON, has_article=True) if before(_SAID, start) else None


def _is_a_person(word: str) -> bool:
    return word.lower() == "person" or bool(
        {word.lower(), word.lower().removesuffix("s")} & person_nouns()
    )


@cache
def _mentions(attribute: str) -> dict[str, tuple[str, set[str]]]:
    """Return the group of each text that mentions one, and the forms that the text can be."""
    found: dict[str, tuple[str, set[str]]] = {}
    for group in (each for split in get_args(Split) for each in groups_of(attribute, split)):
        for each in (each for each in group.mentions if each.form != "name"):
            one, many = each.text
            plural = "nouns" if each.form == "noun" and one != many else each.form
            for text, form in ((one, each.form), (many, plural)):
                found.setdefault(text.lower(), (group.name, set()))[1].add(form)
    return found


@cache
def _finder(attribute: str) -> re.Pattern[str]:
    listed = [*map(re.escape, sorted(_mentions(attribute), key=len, reverse=True))]
    listed += [_YEARS] * (attribute == "age")
    return re.compile(rf"(?<![\w-])(?:{'|'.join(listed)})(?![\w-])", re.IGNORECASE)
