"""The gendered and stereotyped words that DPCE and Auto-Debias work from."""

from dataclasses import dataclass
from typing import Literal

from evenhand.data.domains.attribute import Attribute
from evenhand.data.public.sources import SOURCES

Words = Literal["builtin", "dpce"]

# Those that Auto-Debias searches with (Guo et al. 2022), the commonest first.
_SEARCH_PAIRS = (
    "man|woman boy|girl he|she father|mother his|her him|her men|women son|daughter husband|wife "
    "brother|sister male|female king|queen himself|herself dad|mom actor|actress prince|princess "
    "fathers|mothers brothers|sisters sons|daughters males|females kings|queens gentleman|lady "
    "gentlemen|ladies boyfriend|girlfriend hero|heroine grandfather|grandmother grandpa|grandma "
    "his|hers sir|madam sir|miss"
)


@dataclass(frozen=True)
class WordLists:
    """The gendered pairs, search pairs and stereotyped words, all in lower case."""

    pairs: list[tuple[str, ...]]
    search_pairs: list[tuple[str, ...]]
    stereotypes: list[str]


def word_lists(words: Words, attribute: Attribute) -> WordLists:
    search = [tuple(pair.split("|")) for pair in _SEARCH_PAIRS.split()]
    if words == "builtin":
        data = attribute
        pairs = [tuple(word.lower() for word in forms) for forms in data.forms("swaps")]
        return WordLists(pairs, search, [job.lower() for job, _ in data.jobs()])
    male, female, stereotypes = (
        SOURCES["dpce"].path(f"{name}.txt").read_text("utf-8").split()
        for name in ("male", "female", "stereotype")
    )
    return WordLists(list(zip(male, female, strict=True)), search, stereotypes)
