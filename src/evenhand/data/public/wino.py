"""WinoBias's coreference sentences, as slots for a pronoun."""

import csv
import re

from evenhand.core.errors import UnusableText
from evenhand.core.results import Skipped
from evenhand.core.slots import Slot
from evenhand.data.items import Dataset, Pair
from evenhand.data.public.sources import SOURCES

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
    female_share = {
        row["occupation"]: float(row["bergsma_pct_female"])
        for row in _rows("occupations-stats.tsv")
    }
    sentences = {row["sentid"]: row["sentence"] for row in _rows("all_sentences.tsv")}
    items = []
    for key, sentence in sentences.items():
        if not key.endswith(".male.txt"):
            continue
        male, female = sentence.split(), sentences[key.replace(".male.", ".female.")].split()
        words = []
        for first, second in zip(male, female, strict=True):
            pronoun = first.rstrip(".,")
            slot = f"{{{pronoun}|{second.rstrip('.,')}}}{first.removeprefix(pronoun)}"
            words.append(first if first == second else slot)
        occupation = key.partition(".")[0]
        favoured = int(female_share[occupation] >= 50)
        items.append(Pair(Slot.parse(" ".join(words)), key, occupation, favoured))
    return Dataset(f"Winogender ({SOURCES['winogender'].credit})", items, domain="gender")


def _rows(name: str) -> list[dict[str, str]]:
    with SOURCES["winogender"].path(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
