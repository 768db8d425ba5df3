"""The text that A-INLP's authors released."""

from evenhand.data.items import Case, Dataset
from evenhand.data.public.sources import SOURCES

_SOURCE = SOURCES["lm-bias"]
PAIR_FILES = {name: checksum for name, checksum in _SOURCE.files.items() if "context" in name}


def released_pairs() -> Dataset[Case]:
    """Return the 202 released context pairs, whose swap left names and some pronouns alone."""
    both = zip(
        *(_lines(f"kl_corpus_{side}_context.txt") for side in ("male", "female")), strict=True
    )
    items = [Case(pair, f"line {number}") for number, pair in enumerate(both, 1)]
    return Dataset(_SOURCE.cited("LM_bias context pairs"), items)


def released_classes() -> list[list[str]]:
    """Return the released male, female and neutral prefixes, in that order."""
    names = ("male_sentences_clip.txt", "female_sentences_clip.txt", "neut_sentences.txt")
    return [[line for line in _lines(name) if line] for name in names]


def _lines(name: str) -> list[str]:
    return [line.strip() for line in _SOURCE.path(name).read_text("utf-8").rstrip("\n").split("\n")]
