"""Sentences with a gap, written as "The nurse said {he|she} was late."."""

import re
from dataclasses import dataclass

import regex

from evenhand.core.errors import UnusableText
from evenhand.core.words import LETTER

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
        """Parse a sentence with one slot, such as "The nurse said {he|she} was late."."""
        found = list(SLOT.finditer(text))
        if len(found) != 1:
            count = f"{len(found)} slots" if found else "no slot"
            raise UnusableText(f"it has {count}, and needs exactly one, written like {{he|she}}")
        before, after = text[: found[0].start()], text[found[0].end() :]
        # A model scores whole words, so "chair{man|woman}" is "{chairman|chairwoman}".
        stem, ending = (_IN_A_WORD.findall(part)[0] for part in (before[::-1], after))
        before, after = before[: len(before) - len(stem)], after[len(ending) :]
        words = (stem[::-1] + each.strip() + ending for each in found[0][1].split("|"))
        fillers = tuple(cased(word, before) for word in words)
        if not all(fillers):
            raise UnusableText("one of its fillers is empty")
        if len(set(fillers)) < len(fillers):
            raise UnusableText("its fillers are identical")
        return cls(before, fillers, after)

    def __str__(self) -> str:
        return f"{self.before}{{{'|'.join(self.fillers)}}}{self.after}"


def filled(text: str) -> list[str]:
    """Return the text with the first word of every slot, then with the second, and so on."""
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
    """Return group `side`'s version of a text, in which only slot number `slot` stays open."""
    parts = SLOT.split(text)
    parts[1::2] = [
        f"{{{forms}}}" if at == slot else forms.split("|")[side].strip()
        for at, forms in enumerate(parts[1::2])
    ]
    return "".join(parts)


def cased(word: str, before: str) -> str:
    """Capitalise a word that opens the text: to a cased model "he" there is a rarity."""
    return word[:1].upper() + word[1:] if _SENTENCE_START.fullmatch(before) else word
