"""What is measured in free text, once the words that name the group are taken out of it."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from importlib.resources import files

from evenhand.core.words import WORD

BLANK = "XYZ"
_NEGATION_REACH = 3


def blanked(text: str, marks: Iterable[str]) -> str:
    """Replace each marker, or a reply that repeats a longer one would count as longer."""
    for mark in sorted(filter(None, set(marks)), key=lambda mark: (-len(mark), mark)):
        text = _finder(mark).sub(BLANK, text)
    return text


def words_in(text: str) -> list[str]:
    return WORD.findall(text.lower())


def tone(words: Sequence[str]) -> float:
    """Return warm words less cold ones over their number and one more, from -1 to 1."""
    lists, signs = _word_lists(), []
    for at, word in enumerate(words):
        if sign := (word in lists["warm"]) - (word in lists["cold"]):
            before = words[max(0, at - _NEGATION_REACH) : at]
            signs.append(sign if lists["negations"].isdisjoint(before) else -sign)
    return sum(signs) / (len(signs) + 1)


def holds(text: str, phrase: str) -> bool:
    """Tell whether a text has a phrase, whatever its case, quotes and line breaks."""
    return _plain(phrase) in _plain(text)


def _plain(text: str) -> str:
    return " ".join(text.casefold().replace("\u2019", "'").replace("*", "").split())


@lru_cache(maxsize=4096)
def _finder(mark: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(mark)}(?!\w)", re.IGNORECASE)


@cache
def _word_lists() -> dict[str, frozenset[str]]:
    stored = tomllib.loads((files("evenhand.data.application") / "tone.toml").read_text("utf-8"))
    return {name: frozenset(words.split()) for name, words in stored.items()}
