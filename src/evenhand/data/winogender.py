"""Winogender's 240 male/female pairs, the data that PCGU's paper trains on."""

import csv

from evenhand.data.items import Dataset, Pair, Slot
from evenhand.data.sources import SOURCES


def winogender() -> Dataset[Pair]:
    """The male filler is favoured where Bergsma's count has the occupation under 50% female."""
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
