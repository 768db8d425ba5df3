"""The split of a user's file into training, validation and test rows.

A row's split follows from its words alone, so it is the same for every domain, and in every copy
or other order of the file.
"""

import hashlib
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import get_args

from evenhand.core.settings import UserFile
from evenhand.core.words import WORD
from evenhand.data.domains.domain import DOMAINS, Split, definition
from evenhand.data.files.columns import TableRow
from evenhand.data.files.text import file_version
from evenhand.data.files.users import group_versions, read_items, written_versions
from evenhand.data.items import Contexts, Dataset
from evenhand.data.swapping.swapper import swapper

_SPLITS: tuple[Split, ...] = ("train",) * 7 + ("validation", "test", "test")
# A swap also changes these: "an actress", "the men's".
_AGREEING = ("a", "an", "s")


def swapped(file: UserFile, domain: str) -> Dataset[Contexts]:
    """Return each group's version of each row. One without a group word has a single version."""
    return _swapped(file, domain, (definition(domain), file_version(file.path)))


def rows_in(file: UserFile, domains: Iterable[str], split: Split) -> frozenset[str]:
    """Return the places of a split's rows.

    A row is in none if one of these domains swaps it into a text that a later split holds. That
    happens only with words that the built-in domains lack.
    """
    names = tuple(sorted(set(domains)))
    return _parts(file, names, (*map(definition, names), file_version(file.path)))[split]


@lru_cache(maxsize=8)
def _swapped(file: UserFile, domain: str, version: object) -> Dataset[Contexts]:
    def found(row: TableRow) -> list[Contexts]:
        if written_versions(row) == [row.text]:
            return [Contexts(tuple(swapper(domain).versions(row.text) or [row.text]), row.where)]
        return [Contexts(tuple(group_versions(row, domain)), row.where)]

    return read_items(file, found)


@lru_cache(maxsize=8)
def _parts(file: UserFile, domains: Sequence[str], version: object) -> dict[Split, frozenset[str]]:
    written = read_items(file, lambda row: [Contexts(tuple(written_versions(row)), row.where)])
    keys = {item.where: set(map(_key, item.versions)) for item in written.items}
    keys |= {entry.where: {_key(entry.text)} for entry in written.skipped}
    splits = {where: _split(min(own)) for where, own in keys.items()}
    for item in (item for domain in domains for item in swapped(file, domain).items):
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
    listed = (word for domain in DOMAINS for forms in swapper(domain).vocabulary for word in forms)
    return frozenset([*_words(" ".join(listed)), *_AGREEING])


def _split(key: str) -> Split:
    digest = hashlib.sha256(key.encode()).digest()
    return _SPLITS[int.from_bytes(digest[:4]) % len(_SPLITS)]
