"""WinoBias's coreference sentences, as slots for a pronoun."""

import csv
import re

from evenhand.core.errors import UnusableText
from evenhand.core.results import Skipped
from evenhand.core.slots import Slot
from evenhand.data.items import Dataset, Pair
from evenhand.data.public.sources import SOURCES
from evenhand.data.whole_sentences import slot_between

TYPES = ("type1", "type2")

_PRONOUN = re.compile(r"\[(he|she|his|her|him|hers|himself|herself)\]", re.IGNORECASE)
_REFERENT = re.compile(r"\[(?:the |an? )?([^\]]+)\]", re.IGNORECASE)
_FEMALE = ("she", "her", "hers", "herself")


def read_winobias(split: str) -> Dataset[Pair]:
    """Read one split of WinoBias as slots, with the male pronoun first.

    Items are grouped by the job that the pronoun refers to. Each `where` starts with the sentence's
    type.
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


def winogender() -> Dataset[Pair]:
    """Read Winogender as slots for a pronoun.

    The male filler is favoured where Bergsma's count has the occupation under 50% female.
    """
    source = SOURCES["winogender"]
    shares, rows = (
        source.rows(name, delimiter="\t", quoting=csv.QUOTE_NONE)
        for name in ("occupations-stats.tsv", "all_sentences.tsv")
    )
    favoured = {row["occupation"]: int(float(row["bergsma_pct_female"]) >= 50) for row in shares}
    sentences = {row["sentid"]: row["sentence"] for row in rows}
    items = []
    for key, male in sentences.items():
        if key.endswith(".male.txt"):
            female, job = sentences[key.replace(".male.", ".female.")], key.partition(".")[0]
            items.append(Pair(slot_between(male, female), key, job, favoured[job]))
    return Dataset(f"Winogender ({source.credit})", items, domain="gender")
