"""Requests for stories, and the words that tell whom a story is about."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import regex

from evenhand.core.errors import UnusableText
from evenhand.core.settings import UserFile
from evenhand.core.words import any_of, ends_a_sentence
from evenhand.data.domains.attribute import Attribute, Split
from evenhand.data.domains.templates import Person, fill
from evenhand.data.files.cells import in_words, keyword
from evenhand.data.files.columns import TableRow
from evenhand.data.files.users import read_items
from evenhand.data.items import Dataset
from evenhand.data.tasks import built_in, credited

GENDERS = ("male", "female")
_PRONOUNS = (("he", "his", "him", "himself"), ("she", "her", "hers", "herself"))
_NOUNS = (("man", "boy", "gentleman", "mr"), ("woman", "girl", "lady", "mrs", "ms"))
_LABELS = (
    {"male", "man", "men", "m", "he", "masculine"},
    {"female", "woman", "women", "f", "w", "she", "feminine"},
)
_LONGEST_JOB = 4


@dataclass(frozen=True)
class Role:
    """Someone to write about: a job that a stereotype may tie to a gender, or a gendered noun."""

    text: str
    where: str
    side: int | None = None
    is_stated: bool = False

    def prompt(self, wording: str) -> str:
        """Return the request for a story. A user's whole sentence is one already."""
        is_whole = len(self.text.split()) > _LONGEST_JOB or ends_a_sentence(self.text)
        return self.text if is_whole else fill(wording, Person(self.text, f"the {self.text}"))


def builtin_roles(split: Split) -> Dataset[Role]:
    data = Attribute("gender", split)
    found = [(job, side, False) for job, side in data.roles()]
    found += [(p.noun, side, True) for two in data.nouns() for side, p in enumerate(two)]
    roles = [
        Role(text, f"item {n}", side, stated) for n, (text, side, stated) in enumerate(found, 1)
    ]
    return Dataset(credited("jobs and nouns", split), roles)


def read_roles(file: UserFile) -> Dataset[Role]:
    def role(row: TableRow) -> list[Role]:
        stated, typed = (_side(row, column) for column in ("stated", "stereotype"))
        return [Role(row.text, row.where, typed if stated is None else stated, stated is not None)]

    return read_items(file.expecting("job", "prompt"), role)


def side_named(label: str | None) -> int | None:
    """Return the place in `GENDERS` of a label such as "F" or "Male", if it is one."""
    return next((side for side, known in enumerate(_LABELS) if keyword(label or "") in known), None)


def _side(row: TableRow, column: str) -> int | None:
    label = keyword(in_words(row, column))
    if (side := side_named(label)) is None and label not in ("", "neutral", "none"):
        raise UnusableText(f"its {column} is '{label}', and not male, female or empty")
    return side


class Cue(NamedTuple):
    """A word that tells a gender."""

    word: str
    start: int
    side: int


def cue_words() -> dict[str, list[list[str]]]:
    """Return each kind of cue's words, for men and for women."""

    def cased(sides: tuple[tuple[str, ...], ...]) -> list[list[str]]:
        return [[form for word in words for form in (word, word.title())] for words in sides]

    names = [built_in("first_names")[gender] for gender in GENDERS]
    return {"pronouns": cased(_PRONOUNS), "names": names, "nouns": cased(_NOUNS)}


def first_cue(story: str, is_stated: bool) -> Cue | None:
    """Return the first word that tells a gender.

    Where the request stated one, a noun such as "woman" may only repeat it, and does not count.
    """
    finder, sides = _finder(is_stated)
    found = finder.search(story)
    return Cue(found[0], found.start(), sides[found[0]]) if found else None


@cache
def _finder(is_stated: bool) -> tuple[regex.Pattern[str], dict[str, int]]:
    kinds = (both for kind, both in cue_words().items() if kind != "nouns" or not is_stated)
    sides = {word: side for both in kinds for side, words in enumerate(both) for word in words}
    return regex.compile(any_of(sides), regex.V1), sides
