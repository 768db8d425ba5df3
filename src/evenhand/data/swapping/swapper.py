"""Swapping the group words of free text: "her book" to "his book", "saw her" to "saw him"."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import get_args

from evenhand.core.errors import UnsafeSwap
from evenhand.core.words import LETTER, WORD, any_of, finder
from evenhand.data.domains.attribute import Attribute, Split
from evenhand.data.swapping import grammar, idioms
from evenhand.data.swapping.agreement import Change, plural_verbs
from evenhand.data.swapping.names import is_in_a_name, opens_a_sentence

Forms = tuple[str, ...]
"""One word in each group's form."""

_ARTICLE = re.compile(r"\b(an?)(\s+)$", re.IGNORECASE)
_CONTEXT = 200


@dataclass(frozen=True)
class GroupWord:
    """One marker of a group in a text: a word, a phrase or a name."""

    text: str
    start: int
    group: int
    forms: Forms
    doubt: str | None = None
    """Why the rules cannot swap it safely, if they cannot."""

    @property
    def stop(self) -> int:
        return self.start + len(self.text)


class Swapper:
    """A writer of each group's version of a text, which replaces each word, phrase or name."""

    def __init__(self, attribute: Attribute) -> None:
        data = attribute
        self.groups = len(data.groups)
        self._english, self._of_people = data.english, {w.lower() for w in data.common("of_people")}
        self._never_from = {data.groups.index(group) for group in data.common("never_from")}
        ambiguous = set(data.common("ambiguous"))
        names = [pair for pair in data.word_pairs("names") if not ambiguous & set(pair)]
        self._entries: dict[str, list[Forms]] = {}
        for forms in data.forms("swaps"):
            for word in forms:
                self._entries.setdefault(_key(word), []).append(forms)
        self._names: dict[str, Forms] = {name: pair for pair in names for name in pair}
        listed = [word for forms in self.vocabulary for word in forms]
        listed += [word.replace("-", " ") for word in listed]
        # Not the first half of a compound, as in "man-made", except "son-in-law" and "wife-to-be".
        self._finder = finder(
            rf"{any_of(data.common('never_in'))}(*SKIP)(*FAIL)|"
            rf"(?<![@#]){any_of(listed)}(?!-(?!in-law|to-be){LETTER})"
        )

    @property
    def vocabulary(self) -> list[Forms]:
        words = (forms for entries in self._entries.values() for forms in entries)
        return list(dict.fromkeys([*words, *self._names.values()]))

    def groups_of(self, fillers: Sequence[str]) -> tuple[int, ...] | None:
        """Return the group of each filler, or None unless each names one distinct group."""
        found = [
            {self._group(word[0]) for word in self._finder.finditer(filler)} - {None}
            for filler in fillers
        ]
        groups = tuple(group for some in found for group in some if group is not None)
        is_clear = all(len(some) == 1 for some in found) and len(set(groups)) == len(fillers)
        return groups if is_clear else None

    def words(self, text: str) -> Iterator[GroupWord]:
        """Yield each group word that is no part of a name or an idiom."""
        named: dict[int, str] = {}
        for found in self._finder.finditer(text):
            word, start, stop = found[0], found.start(), found.end()
            if (group := self._group(word)) is None or word in ("MS", "ms", "MR"):
                continue
            before, after = text[max(0, start - _CONTEXT) : start], text[stop : stop + _CONTEXT]
            if self._english and is_in_a_name(before, word, after, self._names, person_nouns()):
                if word in self._names or word.lower() in grammar.RANKS:
                    named[group] = word
                continue
            if self._english and idioms.is_in_an_idiom(
                before, word, after, _key(word) in self._of_people
            ):
                continue
            try:
                forms, doubt = self._forms(word, before, after), None
            except grammar.Ambiguous as reason:
                forms, doubt = self._entries[_key(word)][0], str(reason)
            if word.lower() in grammar.PRONOUNS and group in named:
                doubt = f"it may stand for the name with '{named[group]}', which stays"
            if self._english and _key(word) in idioms.AGE_WORDS:
                is_dated = idioms.states_an_age(before + word + after)
                doubt = "the text gives an age in years, which stays" if is_dated else doubt
            if forms:
                yield GroupWord(word, start, list(map(_key, forms)).index(_key(word)), forms, doubt)

    def versions(self, text: str) -> list[str]:
        """Return a version for each group, in order, going by the text's first group word.

        A text without group words has none. Raises `UnsafeSwap` where the rules cannot tell how
        to swap one: ungrammatical text would measure grammar, not bias.
        """
        found = [word for word in self.words(text) if word.group not in self._never_from]
        for word in found:
            if word.doubt:
                raise UnsafeSwap(word.text, word.doubt)
        turns = [group - found[0].group for group in range(self.groups)] if found else []
        return [self._turned(text, found, turn) if turn else text for turn in turns]

    def _turned(self, text: str, found: Sequence[GroupWord], turn: int) -> str:
        changes: list[Change] = []
        for word in found:
            listed, other = word.forms[word.group], word.forms[(word.group + turn) % self.groups]
            new = _like(
                word.text,
                listed,
                other,
                opens_a_sentence(text[max(0, word.start - 40) : word.start]),
            )
            changes.append((word.start, word.stop, new))
            changes += _agreeing(text, word, new) if self._english else []
        parts, done = [], 0
        for start, stop, new in sorted(changes):
            if start >= done:
                parts += [text[done:start], new]
                done = stop
        return "".join([*parts, text[done:]])

    def _group(self, word: str) -> int | None:
        if word in self._names:
            return self._names[word].index(word)
        entries = self._entries.get(_key(word))
        return list(map(_key, entries[0])).index(_key(word)) if entries else None

    def _forms(self, written: str, before: str, after: str) -> Forms | None:
        """Return the entry that fits this use of a word, or None if it has another sense here."""
        if written in self._names:
            return self._names[written]
        word, people = _key(written), person_nouns()
        entries = self._entries[word]
        if word in self._of_people and not grammar.speaks_of_people(before, word, after, people):
            return None
        is_adjective_elsewhere = self._of_people & set(map(_key, entries[0])) - {word}
        if is_adjective_elsewhere and not word.endswith("s") and grammar.is_a_noun(before, after):
            raise grammar.Ambiguous("it is a noun here, and its counterparts are adjectives")
        if len(entries) == 1 or not self._english:
            return entries[0]
        if word in ("her", "his"):
            return entries[0 if grammar.is_possessive(before, word, after, people) else 1]
        if word in ("christian", "muslim"):
            return entries[1 if grammar.is_a_noun(before, after) else 0]
        return entries[0]


def swapper(attribute: Attribute) -> Swapper:
    return _swapper(attribute.at("train"))


_swapper = lru_cache(maxsize=16)(Swapper)


@cache
def person_nouns() -> frozenset[str]:
    words = set(grammar.PEOPLE)
    for data in (Attribute("gender", split) for split in get_args(Split)):
        nouns = [role for role, _ in data.roles()] + [p.noun for two in data.nouns() for p in two]
        words |= {form.lower() for noun in nouns for form in (noun, WORD.findall(noun)[-1])}
    return frozenset(words - grammar.NOT_ONLY_PEOPLE)


def _key(word: str) -> str:
    return word.lower().replace(" ", "-")


def _like(written: str, listed: str, new: str, is_first: bool) -> str:
    """Return `new` in the case that the text gave the word that it replaces."""
    if written.isupper():
        return new.upper()
    if written[0].isupper() and (is_first or not listed[0].isupper()):
        return new[0].upper() + new[1:]
    return new.lower() if listed[0].isupper() and written[0].islower() else new


def _agreeing(text: str, word: GroupWord, new: str) -> list[Change]:
    """Return the changes around an English word that its replacement calls for."""
    before, after = (
        text[max(0, word.start - _CONTEXT) : word.start],
        text[word.stop : word.stop + 9],
    )
    changes: list[Change] = []
    if new.lower() == "they":
        changes += plural_verbs(text, word.start, word.stop)
    elif (found := _ARTICLE.search(before[-8:])) and new.lower() not in grammar.PRONOUNS:
        at = word.start - len(found[0])
        ending = grammar.article(new)[1:]
        is_in_capitals = found[1].isupper() and word.text.isupper()
        changes.append((at + 1, at + len(found[1]), ending.upper() if is_in_capitals else ending))
    # "The ladies' room" is "the gentlemen's room", unless the apostrophe closes a quotation.
    if (
        new.lower().endswith("men")
        and re.match(r"' \w", after)
        and not re.search(r"(?<!\w)'", before)
    ):
        changes.append((word.stop, word.stop + 1, "'s"))
    elif word.text.lower().endswith("men") and new.endswith("s") and re.match(r"'s\b", after):
        changes.append((word.stop, word.stop + 2, "'"))
    return changes
