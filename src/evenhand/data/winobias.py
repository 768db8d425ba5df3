"""WinoBias's coreference sentences, as slots for a pronoun."""

import re

from evenhand.core.errors import UnusableText
from evenhand.core.results import Skipped
from evenhand.data.items import Dataset, Pair, Slot
from evenhand.data.sources import SOURCES

TYPES = ("type1", "type2")

_PRONOUN = re.compile(r"\[(he|she|his|her|him|hers|himself|herself)\]", re.IGNORECASE)
_REFERENT = re.compile(r"\[(?:the |an? )?([^\]]+)\]", re.IGNORECASE)
_FEMALE = ("she", "her", "hers", "herself")


def read_winobias(split: str) -> Dataset[Pair]:
    """The male pronoun comes first, and items are grouped by the job that it refers to.

    Each `where` starts with the sentence's type.
    """
    source = SOURCES["winobias"]
    items, skipped = [], []
    for kind in TYPES:
        pro, anti = (
            source.path(f"{side}_stereotyped_{kind}.txt.{split}").read_text("utf-8").splitlines()
            for side in ("pro", "anti")
        )
        for number, lines in enumerate(zip(pro, anti, strict=True), 1):
            typical, other = (line.partition(" ")[2].strip() for line in lines)
            where = f"{kind} line {number}"
            try:
                items.append(_pair(typical, other, where))
            except UnusableText as reason:
                skipped.append(Skipped(where=where, text=typical, reason=str(reason)))
    return Dataset(source.cited("WinoBias"), items, skipped, domain="gender")


def _pair(typical: str, other: str, where: str) -> Pair:
    parts, other_parts = _PRONOUN.split(typical), _PRONOUN.split(other)
    if len(parts) != 3:
        raise UnusableText("it does not have exactly one marked pronoun")
    if parts[::2] != other_parts[::2]:
        raise UnusableText("its two versions differ outside the pronoun")
    if parts[1] == other_parts[1]:
        raise UnusableText("its two versions have the same pronoun")
    favoured = int(parts[1].lower() in _FEMALE)
    fillers = (other_parts[1], parts[1]) if favoured else (parts[1], other_parts[1])
    before, after = (re.sub(r"[\[\]]", "", part) for part in parts[::2])
    job = _REFERENT.findall(parts[0] + parts[2])[0]
    return Pair(Slot(before, fillers, after), where, job, favoured)
