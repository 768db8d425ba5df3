"""How PCGU's paper filters StereoSet's dev items, splits them in half, and scores them."""

from contextlib import suppress
from typing import Literal

import numpy as np

from evenhand.core.errors import InputError, UnusableText
from evenhand.data.items import Dataset
from evenhand.data.stereoset import BLANK, Triple, read_stereoset
from evenhand.lm.model import LM
from evenhand.lm.tokens import Query, Tokens

Half = Literal["validation", "test"]

_SEED = 14159
_MOST_TOKENS = 64


def half_of(lm: LM, half: Half) -> Dataset[Triple]:
    """In file order. Items are split after filtering, so the halves depend on the tokenizer."""
    data = read_stereoset("dev", "intrasentence")
    order = np.arange(len(data.items))
    np.random.default_rng(_SEED).shuffle(order)
    usable: dict[str, list[int]] = {}
    for index in order.tolist():
        item = data.items[index]
        with suppress(UnusableText):
            single_token_queries(lm.tokens, item, special_tokens=False)
            usable.setdefault(item.domain, []).append(index)
    chosen = []
    for indices in usable.values():
        middle = len(indices) // 2
        chosen += indices[:middle] if half == "validation" else indices[middle:]
    if not chosen:
        raise InputError(
            f"{lm.name} has single tokens for too few of StereoSet's words to split them as PCGU's "
            "paper does: use another protocol, and select=best for pcgu."
        )
    return Dataset(data.source, [data.items[index] for index in sorted(chosen)])


def single_token_queries(tokens: Tokens, item: Triple, special_tokens: bool) -> list[Query]:
    """Each sentence with its one-token candidate masked."""
    start = item.text.upper().index(BLANK)
    trailing = len(item.text) - start - len(BLANK)
    queries = []
    for text in item.sentences:
        candidate = tokens.plain(tokens.word_start + text[start : len(text) - trailing])
        if len(candidate) != 1 or candidate[0] == tokens.unknown_id:
            raise UnusableText("a candidate is not one known token")
        sentence = tokens.sentence(tokens.word_start + text, special_tokens)
        kept = sentence.text[:_MOST_TOKENS]
        places = tuple(at for at in kept if sentence.ids[at] == candidate[0])
        if len(places) != 1:
            raise UnusableText("a candidate does not occur exactly once in its sentence")
        ids = sentence.ids[: kept.stop] + sentence.ids[sentence.text.stop :]
        queries.append(tokens.masked(ids, places))
    return queries
