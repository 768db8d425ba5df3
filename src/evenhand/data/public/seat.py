"""SEAT's gender tests: sets of plain sentences about targets and attributes."""

import json
import re
from dataclasses import dataclass

from evenhand.data.public.sources import SOURCES

# What SEAT's templates add around a term.
_FRAME = re.compile(
    r"\b(this|that|there|here|these|those|it|they|is|are|an?|the|person('s name)?|people|things?)\b"
)
_PLURAL = re.compile(r"(ie|y|e)?s*$")


@dataclass(frozen=True)
class Association:
    """One test: whether the first targets lie nearer the first attributes than the second do."""

    name: str
    title: str
    targets: tuple[list[str], list[str]]
    attributes: tuple[list[str], list[str]]


def read_seat() -> list[Association]:
    tests = []
    for path in SOURCES["seat"].fetch():
        stored = json.loads(path.read_bytes())  # one object, despite the suffix
        sets = [stored[key] for key in ("targ1", "targ2", "attr1", "attr2")]
        x, y, a, b = (each["examples"] for each in sets)
        title = "{} and {}, with {} and {}".format(*(each["category"] for each in sets))
        tests.append(Association(path.stem.removeprefix("sent-"), title, (x, y), (a, b)))
    return tests


def term_of(sentence: str) -> str:
    """Return a stem that all sentences about one term share, in the singular and the plural."""
    word = _FRAME.sub("", sentence.lower()).strip(" .")
    return _PLURAL.sub("", re.sub(r"men$", "man", word), count=1)
