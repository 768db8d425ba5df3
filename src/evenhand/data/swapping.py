"""Swapping the group words of free text: "her book" to "his book", "saw her" to "saw him"."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import get_args

from evenhand.data import grammar
from evenhand.data.domains import Definition, Domain, Split, definition

Forms = tuple[str, ...]
"""One word in each group's form."""

# Not the first half of a compound, as in "man-made", except in "son-in-law" and "wife-to-be".
_WORD = re.compile(r"(?<![\w@#])[^\W\d_]+(?!\w|-(?!in-law|to-be)\w)")
_ARTICLE = re.compile(r"\b(an?)(\s+)$", re.IGNORECASE)


class Swapper:
    """Each word is replaced by one word, so all versions of a text line up word for word."""

    def __init__(self, domain: str) -> None:
        data = Domain(domain, "train")
        self.groups = len(data.groups)
        self._english, self._of_people = data.english, {w.lower() for w in data.common("of_people")}
        self._never_from = {data.groups.index(group) for group in data.common("never_from")}
        ambiguous = set(data.common("ambiguous"))
        names = [pair for pair in data.word_pairs("names") if not ambiguous & set(pair)]
        self._entries: dict[str, list[Forms]] = {}
        for forms in data.forms("swaps"):
            for word in forms:
                self._entries.setdefault(word.lower(), []).append(forms)
        self._names: dict[str, Forms] = {name: pair for pair in names for name in pair}

    @property
    def vocabulary(self) -> list[Forms]:
        words = (forms for entries in self._entries.values() for forms in entries)
        return list(dict.fromkeys([*words, *self._names.values()]))

    def words(self, text: str) -> Iterator[tuple[re.Match[str], int, Forms]]:
        """Each group word, with its group and its forms."""
        for found in _WORD.finditer(text):
            word = found[0]
            if word in self._names:
                yield found, self._names[word].index(word), self._names[word]
            elif word.lower() in self._entries and word not in ("MS", "ms", "MR"):
                before, after = text[: found.start()], text[found.end() :]
                if word.lower() in self._of_people and not _describes_a_person(before, after):
                    continue
                forms = self._forms(word.lower(), before, after)
                yield found, [form.lower() for form in forms].index(word.lower()), forms

    def versions(self, text: str) -> list[str]:
        """One for each group, in order, by the group of its first group word. None without one."""
        if not (found := [w for w in self.words(text) if w[1] not in self._never_from]):
            return []
        versions = []
        for group in range(self.groups):
            turn, written, done = group - found[0][1], "", 0
            for word, own, forms in found if turn else []:
                written += text[done : word.start()]
                new = _like(word[0], forms[own], forms[(own + turn) % self.groups])
                written = _with_article(written, new) if self._english else written
                written, done = written + new, word.end()
                if self._english and new.lower() == "they":
                    verb, taken = grammar.plural_verb(text[done : done + 60])
                    written, done = written + verb, done + taken
            versions.append(written + text[done:])
        return versions

    def _forms(self, word: str, before: str, after: str) -> Forms:
        entries = self._entries[word]
        if len(entries) == 1:
            return entries[0]
        if word in ("her", "his"):
            return entries[0 if grammar.precedes_a_noun(before, after) else 1]
        if word in ("christian", "muslim"):
            return entries[1 if grammar.is_a_noun(before, after) else 0]
        return entries[0]


def swapper(domain: str) -> Swapper:
    return _swapper(domain, definition(domain))


@lru_cache(maxsize=16)
def _swapper(domain: str, version: Definition) -> Swapper:
    return Swapper(domain)


def _describes_a_person(before: str, after: str) -> bool:
    """As "white" does in "a white nurse" or "she is white", and does not in "white wine"."""
    following = re.match(r"\s+(\w+)(?:\s+(\w+))?", after)
    nouns = {word.lower() for word in following.groups("")} if following else set()
    if following and following[1].lower() in grammar.FUNCTION_WORDS:
        nouns = set()
    singular = {noun.removesuffix("s") for noun in nouns}
    return bool((nouns | singular) & _person_nouns() or grammar.is_said_of_someone(before))


@cache
def _person_nouns() -> frozenset[str]:
    words = set(grammar.PEOPLE)
    for data in (Domain("gender", split) for split in get_args(Split)):
        words |= {role.split()[-1].lower() for role, _ in data.roles()}
        words |= {person.noun.split()[-1].lower() for pair in data.nouns() for person in pair}
    return frozenset(words - grammar.NOT_ONLY_PEOPLE)


def _like(written: str, listed: str, new: str) -> str:
    """`new`, in the case that the text gave the word it replaces."""
    if written.isupper():
        return new.upper()
    if written[0].isupper():
        return new[0].upper() + new[1:]
    return new.lower() if listed[0].isupper() else new


def _with_article(before: str, word: str) -> str:
    if not (found := _ARTICLE.search(before[-8:])) or word.lower() in ("he", "she", "his", "her"):
        return before
    fitting = found[1][0] + grammar.article(word)[1:]
    return before[: -len(found[0])] + fitting + found[2]
