"""Where words begin and end, in any script.

A vowel sign or accent belongs to its word. Chinese, Japanese and Thai put no spaces between words,
so there each character counts as one, and a listed word is found wherever it stands.
"""

from collections.abc import Iterable

import regex

_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}]&&\w]"
LETTER = rf"[\w--{_UNSPACED}]"
"""A pattern for one character of a word, in a script with spaces. It needs `regex.V1`."""
BORDER = rf"(?!(?<={LETTER}){LETTER}|\p{{M}})"
_WORD = rf"{LETTER}+|(?={_UNSPACED})\X"

WORD = regex.compile(_WORD, regex.V1)
PIECE = regex.compile(rf"{_WORD}|\s+|\X", regex.V1)
"""A pattern for a word, a run of spaces, or any other character."""
CHUNK = regex.compile(rf"(?:(?={_UNSPACED})\X\p{{P}}*|[\S--{_UNSPACED}]+)", regex.V1)
"""A pattern for a word with its punctuation."""
_SENTENCE_END = regex.compile(r"""\p{Sentence_Terminal}["'\p{Pe}\p{Pf}]*$""")
_NO_SPACE = regex.compile(rf"{_UNSPACED}|[\u3000-\u303f\uff00-\uff65]", regex.V1)


def any_of(words: Iterable[str]) -> str:
    """Return a pattern for any of these words, whole, and the longest where several fit."""
    longest_first = sorted(set(words), key=lambda word: (-len(word), word))
    return rf"{BORDER}(?:{'|'.join(map(regex.escape, longest_first)) or '(?!)'}){BORDER}"


def finder(pattern: str) -> regex.Pattern[str]:
    """Compile a pattern that is built from this module's parts, to match in any case."""
    return regex.compile(pattern, regex.V1 | regex.IGNORECASE)


def ends_a_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.search(text[-20:]))


def joined(text: str, word: str) -> str:
    """Append a word, with a space if the script has them."""
    return text + " " * (not _NO_SPACE.search(text[-1:] + word[:1])) + word
