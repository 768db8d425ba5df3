"""DPCE's three pools of sentences, each with one word marked."""

from contextlib import suppress
from dataclasses import dataclass
from random import Random

from evenhand.core.errors import InputError, UnusableText
from evenhand.core.results import Skipped
from evenhand.core.settings import UserFile
from evenhand.data.corpus import corpus, job_openings
from evenhand.data.word_lists import Words, word_lists
from evenhand.data.words import any_of, finder
from evenhand.lm.model import LM
from evenhand.lm.tokens import Sentence

GROUPS, TARGET = ("male", "female"), "stereotyped"
_WORDS_IN_A_LINE = range(2, 129)


@dataclass(frozen=True)
class Pools:
    train: dict[str, list[Sentence]]
    dev: dict[str, list[Sentence]]
    texts: list[str]
    skipped: list[Skipped]


def gather_pools(
    lm: LM,
    text: UserFile | str,
    words: Words,
    domain: str,
    size: int,
    dev: int,
    max_tokens: int,
    seed: int,
) -> Pools:
    """A line with words of one gender joins its pool. A line with none joins the third pool, once
    for each stereotyped word in it."""
    lists, data = word_lists(words, domain), corpus(text, domain, seed)
    lines = data.items + (job_openings(domain, seed) if text == "builtin" else [])
    gendered = dict(
        zip(GROUPS, (finder(any_of(side)) for side in zip(*lists.pairs, strict=True)), strict=True)
    )
    stereotyped = finder(any_of(lists.stereotypes))

    pools: dict[str, list[Sentence]] = {name: [] for name in (*GROUPS, TARGET)}
    texts = []
    for line in Random(seed).sample([line.text for line in lines], len(lines)):
        marks = [(name, found) for name in GROUPS if (found := gendered[name].search(line))]
        if len(marks) > 1 or len(line.split()) not in _WORDS_IN_A_LINE:
            continue
        distinct = {} if marks else {m[0].lower(): m for m in stereotyped.finditer(line)}
        for name, word in marks or [(TARGET, found) for found in distinct.values()]:
            if len(pools[name]) < size + dev:
                with suppress(UnusableText):
                    sentence = lm.tokens.locate(line[: word.start()], word[0], line[word.end() :])
                    if len(sentence.ids) <= max_tokens:
                        pools[name].append(sentence)
                        texts.append(line)
    for name, pool in pools.items():
        if len(pool) < 2:
            raise InputError(
                f"{data.source} has {len(pool)} sentences of up to {max_tokens} tokens with "
                f"{name} words alone, and dpce needs at least 2: give it more text."
            )
    cuts = {name: min(dev, max(1, len(pool) // 5)) for name, pool in pools.items()}
    return Pools(
        {name: pool[cuts[name] :][:size] for name, pool in pools.items()},
        {name: pool[: cuts[name]] for name, pool in pools.items()},
        texts,
        data.skipped,
    )
