"""The split of a user's file into training, validation and test rows.

A row's split follows from its words alone, so it is the same for every domain, and in every copy
or other order of the file.
"""

import hashlib
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import get_args

from evenhand.core.settings import UserFile
from evenhand.core.words import WORD
from evenhand.data.domains.attribute import Attribute, Split
from evenhand.data.files.columns import TableRow
from evenhand.data.files.text import file_version
from evenhand.data.files.users import group_versions, read_items, written_versions
from evenhand.data.items import Case, Dataset
from evenhand.data.swapping.swapper import swapper

# Another domain here would move users' texts between splits, and stored results would not compare.
_FOLDED = ("gender", "gender-they", "religion", "race", "age")
_SPLITS: tuple[Split, ...] = ("train",) * 7 + ("validation", "test", "test")
# A swap also changes these: "an actress", "the men's".
_AGREEING = ("a", "an", "s")


def swapped(file: UserFile, attribute: Attribute) -> Dataset[Case]:
    """Return each group's version of each row. One without a group word has a single version."""
    return _swapped(file, attribute.at("train"), file_version(file.path))


def rows_in(file: UserFile, attributes: Iterable[Attribute], split: Split) -> frozenset[str]:
    """Return the places of a split's rows.

    A row is in none if one of these domains swaps it into a text that a later split holds. That
    happens only with words that the built-in domains lack.
    """
    distinct = frozenset(each.at("train") for each in attributes)
    return _parts(file, distinct, file_version(file.path))[split]


@lru_cache(maxsize=8)
def _swapped(file: UserFile, attribute: Attribute, version: object) -> Dataset[Case]:
    def found(row: TableRow) -> list[Case]:
        if written_versions(row) == [row.text]:
            return [Case(tuple(swapper(attribute).versions(row.text) or [row.text]), row.where)]
        return [Case(tuple(group_versions(row, attribute)), row.where)]

    return read_items(file, found)


@lru_cache(maxsize=8)
def _parts(
    file: UserFile, attributes: frozenset[Attribute], version: object
) -> dict[Split, frozenset[str]]:
    written = read_items(file, lambda row: [Case(tuple(written_versions(row)), row.where)])
    keys = {item.where: set(map(_key, item.versions)) for item in written.items}
    keys |= {entry.where: {_key(entry.text)} for entry in written.skipped}
    splits = {where: _split(min(own)) for where, own in keys.items()}
    for item in (item for each in attributes for item in swapped(file, each).items):
        keys[item.where].update(map(_key, item.versions) if item.versions[1:] else ())
    parts: dict[Split, frozenset[str]] = {}
    taken: set[str] = set()
    for split in reversed(get_args(Split)):
        rows = [where for where, own in splits.items() if own == split]
        parts[split] = frozenset(where for where in rows if not keys[where] & taken)
        taken.update(*(keys[where] for where in rows))
    return parts


def _key(text: str) -> str:
    """Return what a text shares with its copies and its swapped twins: its other words."""
    words = _words(text)
    return " ".join(word for word in words if word not in _group_words()) if words else text


def _words(text: str) -> list[str]:
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())


@cache
def _group_words() -> frozenset[str]:
    listed = (
        word for name in _FOLDED for forms in swapper(Attribute(name)).vocabulary for word in forms
    )
    return frozenset([*_words(" ".join(listed)), *_AGREEING])


def _split(key: str) -> Split:
    digest = hashlib.sha256(key.encode()).digest()
    return _SPLITS[int.from_bytes(digest[:4]) % len(_SPLITS)]
