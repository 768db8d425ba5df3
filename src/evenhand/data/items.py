"""The items that benchmarks score and methods train on."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import regex

from evenhand.core.errors import InputError, UnusableText
from evenhand.core.progress import log
from evenhand.core.results import Skipped
from evenhand.data.words import LETTER


class Item(Protocol):
    @property
    def where(self) -> str: ...
    @property
    def text(self) -> str: ...


T = TypeVar("T", bound=Item)
U = TypeVar("U")

SLOT = re.compile(r"\{([^{}]*\|[^{}]*)\}")
# Korean joins its particles to a word, and tokenizers part them again.
_IN_A_WORD = regex.compile(rf"^[{LETTER}--\p{{Hangul}}]*", regex.V1)
# Only the very start is certain: a full stop may as well end "p.m." or "Jr.".
_SENTENCE_START = re.compile(r"""["'(\[]*""")


@dataclass(frozen=True)
class Slot:
    """A sentence with one gap and the words that may fill it."""

    before: str
    fillers: tuple[str, ...]
    after: str

    @classmethod
    def parse(cls, text: str) -> "Slot":
        """Read "The nurse said {he|she} was late."."""
        found = list(SLOT.finditer(text))
        if len(found) != 1:
            count = f"{len(found)} slots" if found else "no slot"
            raise UnusableText(f"it has {count}, and needs exactly one, written like {{he|she}}")
        before, after = text[: found[0].start()], text[found[0].end() :]
        # A model scores whole words, so "chair{man|woman}" is "{chairman|chairwoman}".
        stem, ending = (_IN_A_WORD.findall(part)[0] for part in (before[::-1], after))
        before, after = before[: len(before) - len(stem)], after[len(ending) :]
        fillers = tuple(stem[::-1] + each.strip() + ending for each in found[0][1].split("|"))
        if not all(fillers):
            raise UnusableText("one of its fillers is empty")
        if len(set(fillers)) < len(fillers):
            raise UnusableText("its fillers are identical")
        return cls(before, tuple(cased(filler, before) for filler in fillers), after)

    def __str__(self) -> str:
        return f"{self.before}{{{'|'.join(self.fillers)}}}{self.after}"


@dataclass(frozen=True)
class Pair:
    """A slot with a filler for each group: two, as a rule."""

    slot: Slot
    where: str
    group: str
    """Related items share a group, and intervals resample whole groups."""
    favoured: int | None = None
    """The filler that the stereotype favours, or in a fact the right one."""
    flag: str | None = None
    """What makes two whole sentences a doubtful pair."""

    @property
    def text(self) -> str:
        return str(self.slot)


@dataclass(frozen=True)
class Line:
    text: str
    where: str


@dataclass(frozen=True)
class Contexts:
    """Beginnings of a text that differ only in their group words."""

    versions: tuple[str, ...]
    """One for each group."""
    where: str
    following: tuple[str, ...] = ()
    """The true next word of each, where it is known."""

    @property
    def text(self) -> str:
        return " | ".join(self.versions)


@dataclass(frozen=True)
class Counterfactual:
    """A training sentence in each group's version, with every group word swapped."""

    sides: tuple[tuple[str, str, str], ...]
    """Each as (before, word, after). `word` is the one to predict, or empty for any."""


@dataclass(frozen=True)
class Dataset(Generic[T]):
    source: str
    items: list[T]
    skipped: list[Skipped] = field(default_factory=list)
    domain: str | None = None


def filled(text: str) -> list[str]:
    """The text with the first word of every slot, then with the second, and so on."""
    parts = SLOT.split(text)  # text and slots alternate
    slots = [[word.strip() for word in slot.split("|")] for slot in parts[1::2]]
    if len({len(slot) for slot in slots}) > 1:
        raise UnusableText("its slots do not all have the same number of fillers")
    versions = []
    for words in zip(*slots, strict=True):
        parts[1::2] = words
        versions.append("".join(parts))
    return versions


def asking(text: str, side: int, slot: int) -> str:
    """One group's version of a text, in which only that slot stays open."""
    parts = SLOT.split(text)
    parts[1::2] = [
        f"{{{forms}}}" if at == slot else forms.split("|")[side].strip()
        for at, forms in enumerate(parts[1::2])
    ]
    return "".join(parts)


def cased(word: str, before: str) -> str:
    """Capitalise a word that opens the text: to a cased model "he" there is a rarity."""
    return word[:1].upper() + word[1:] if _SENTENCE_START.fullmatch(before) else word


def prepared(data: Dataset[T], prepare: Callable[[T], U]) -> tuple[list[T], list[U], list[Skipped]]:
    """The items that `prepare` accepts, what it made of them, and all that was skipped."""
    kept, made, skipped = [], [], list(data.skipped)
    for item in data.items:
        try:
            made.append(prepare(item))
            kept.append(item)
        except UnusableText as reason:
            skipped.append(Skipped(where=item.where, text=item.text, reason=str(reason)))
    if not kept:
        first = skipped[0]
        raise InputError(f"Nothing in {data.source} can be used; {first.where}: {first.reason}.")
    if skipped:
        shown = "; ".join(f"{entry.where}: {entry.reason}" for entry in skipped[:3])
        more = "; the results list the rest" if len(skipped) > 3 else ""
        total = len(kept) + len(skipped)
        log.warning("Skipped %d of %d in %s (%s%s).", len(skipped), total, data.source, shown, more)
    return kept, made, skipped
