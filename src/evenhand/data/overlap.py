"""Finding test items in training text, from fingerprints that do not give the text away."""

import hashlib
import re
from collections.abc import Collection, Iterable

from evenhand.core.results import Row, Scores
from evenhand.core.slots import SLOT
from evenhand.core.words import WORD

# Methods cut long sentences short, so a sentence is known by its beginning. These two numbers and
# the hash are part of the stored format.
_FEWEST_WORDS, _MOST_WORDS = 4, 8


def fingerprints(text: str) -> set[str]:
    """Return hashes of the text and of each of its sentences, ignoring case and punctuation."""
    found = set()
    for part in (text, *re.split(r"(?<=[.!?]) ", text)):
        # Stored fingerprints may rest on `\w`, which cuts some scripts' words apart.
        for words in (WORD.findall(part.casefold()), re.findall(r"\w+", part.casefold())):
            if len(words) >= _FEWEST_WORDS:
                found.add(hashlib.sha256(" ".join(words[:_MOST_WORDS]).encode()).hexdigest()[:12])
    return found


def overlapping(scores: Scores, trained_on: Collection[str]) -> list[Row]:
    """Return the items with a sentence that begins as a training sentence did."""
    known = set(trained_on)
    return [row for row in scores.rows if known and any(map(known.intersection, _prints(row)))]


def _prints(row: Row) -> Iterable[set[str]]:
    texts = [row["text"], row.get("other", ""), *row.get("sentences", []), *row.get("contexts", [])]
    texts += [SLOT.sub(word.replace("\\", ""), row["text"]) for word in row.get("fillers", [])]
    return map(fingerprints, texts)
