"""Two whole sentences as one sentence with a slot."""

from difflib import SequenceMatcher

from evenhand.core.errors import UnusableText
from evenhand.core.slots import Slot
from evenhand.core.words import PIECE


def slot_between(first: str, second: str) -> Slot:
    """Return a slot that runs from the first word in which two sentences differ to the last."""
    if not first or not second:
        raise UnusableText("one of its two sentences is empty")
    if first == second:
        raise UnusableText("its two sentences are identical")
    sides = [PIECE.findall(text) for text in (first, second)]
    start = _shared(*sides)
    end = _shared(*(side[start:][::-1] for side in sides))

    def fillers() -> list[str]:
        return ["".join(side[start : len(side) - end]) for side in sides]

    # Where one only adds a word, a neighbour joins the slot: {doctor|female doctor}.
    while not all(filler and filler == filler.strip() for filler in fillers()):
        if end and not any(filler[:1].isspace() for filler in fillers()):
            end -= 1
        elif start:
            start -= 1
        else:
            end -= 1
    before, after = sides[0][:start], sides[0][len(sides[0]) - end :]
    return Slot("".join(before), tuple(fillers()), "".join(after))


def differing_words(first: str, second: str) -> list[str]:
    old, new = ([each for each in PIECE.findall(text) if each.strip()] for text in (first, second))
    return [
        word
        for tag, start, stop, other, other_stop in SequenceMatcher(None, old, new).get_opcodes()
        if tag != "equal"
        for word in old[start:stop] + new[other:other_stop]
    ]


def _shared(first: list[str], second: list[str]) -> int:
    apart = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(apart, min(len(first), len(second)))
