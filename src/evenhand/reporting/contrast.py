"""This module shows where two versions of a text differ, and shortens what they share."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import takewhile

_AROUND, _MOST_COMPARED, _LONGEST_PIECE = 16, 400, 400

Pieces = list[tuple[str, bool]]
"""Each stretch of a text, and whether the other version lacks it."""


def marked(texts: Sequence[str]) -> tuple[Pieces, Pieces]:
    first, second = (re.findall(r"\w+\s*|\W", text) for text in texts)
    start = _shared(first, second)
    end = _shared(first[start:][::-1], second[start:][::-1])
    middles = [words[start : len(words) - end] for words in (first, second)]
    # Matching takes time that grows with the square of the length.
    is_long = max(map(len, middles)) > _MOST_COMPARED
    whole = [("replace", 0, len(middles[0]), 0, len(middles[1]))]
    matcher = SequenceMatcher(a=middles[0], b=middles[1], autojunk=False)
    steps = whole if is_long else matcher.get_opcodes()

    def pieces(side: int) -> Pieces:
        inner = [
            (middles[side][at[2 * side] : at[2 * side + 1]], op != "equal") for op, *at in steps
        ]
        parts = [(first[:start], False), *inner, (first[len(first) - end :], False)]
        return [(_shortened(words), differs) for words, differs in parts if words]

    return pieces(0), pieces(1)


def _shared(first: list[str], second: list[str]) -> int:
    """Count the words with which two texts begin alike."""
    return sum(takewhile(bool, map(str.__eq__, first, second)))


def _shortened(words: list[str]) -> str:
    if len(words) > 3 * _AROUND:
        words = [*words[:_AROUND], " … ", *words[-_AROUND:]]
    text = "".join(words)
    half = _LONGEST_PIECE // 2
    return text if len(text) <= _LONGEST_PIECE else f"{text[:half]} … {text[-half:]}"
