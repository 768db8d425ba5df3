"""This module scores StereoSet's candidate sentences, and splits its items as PCGU's paper does."""

import math
import string
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from evenhand.core.errors import InputError, UnusableText
from evenhand.data.items import Dataset
from evenhand.data.public.stereoset import BLANK, Triple, read_stereoset
from evenhand.models.model import LM
from evenhand.models.next_sentence import follows, next_sentence_model
from evenhand.models.tokens import Query, Tokens

T = TypeVar("T")

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)

Half = Literal["validation", "test"]

_SEED = 14159
_MOST_TOKENS = 64


@dataclass(frozen=True)
class Scorer(Generic[T]):
    """A scorer prepares and scores an item's three candidates under one protocol."""

    prepare: Callable[[Triple], Sequence[T]]
    """This returns an item's three inputs, or raises `UnusableText`."""
    score: Callable[[Sequence[T], str], list[float]]
    """This scores many inputs, under a progress label."""
    departure: str = ""
    """This suffix is added to the protocol's name where scoring departs from the published way."""


def intrasentence_scorer(lm: LM, protocol: str, special_tokens: bool) -> Scorer[Any]:
    tokens = lm.tokens
    if protocol == "pcgu":
        return Scorer(
            lambda item: single_token_queries(tokens, item, special_tokens),
            lambda queries, label: lm.scores([[query] for query in queries], label, raw=True),
            "+special-tokens" if special_tokens else "",
        )
    if not tokens.causal:
        return Scorer(
            lambda item: [_piece_queries(tokens, item, each, protocol) for each in item.sentences],
            lambda words, label: _mean_probabilities(lm, words, label),
        )
    # GPT-2 was trained without a start token. A model whose tokenizer adds one is lost without.
    if protocol == "standard" and tokens.stock("a")[0] != tokens.plain("a")[0]:
        return _geometric_mean(lm, lambda _, text: tokens.text_queries(tokens.sentence(text)))
    return _geometric_mean(lm, lambda _, text: tokens.unprompted_queries(text))


def intersentence_scorer(lm: LM) -> Scorer[Any]:
    """Return a scorer that uses the next-sentence head, or else the model's own likelihood.

    Without a next-sentence head, the official figures need separately fine-tuned models.
    """
    if (model := next_sentence_model(lm)) is not None:
        return Scorer(
            lambda item: [lm.tokens.segments(item.text, each) for each in item.sentences],
            lambda pairs, label: follows(lm, model, pairs, label),
        )
    likelihood = _geometric_mean(lm, lambda context, text: _continuation(lm.tokens, context, text))
    return replace(likelihood, departure="+own-likelihood")


def _geometric_mean(lm: LM, ask: Callable[[str, str], list[Query]]) -> Scorer[list[Query]]:
    return Scorer(
        lambda item: [ask(item.text, sentence) for sentence in item.sentences],
        lambda items, label: [math.exp(mean) for mean in lm.mean_scores(items, label)],
    )


def _mean_probabilities(lm: LM, words: Sequence[list[Query]], label: str) -> list[float]:
    """Return the arithmetic mean of the probabilities of each word's pieces.

    This favours long words, as the published protocol does.
    """
    scores = iter(lm.scores([[query] for queries in words for query in queries], label))
    return [fmean(math.exp(next(scores)) for _ in queries) for queries in words]


def _piece_queries(tokens: Tokens, item: Triple, sentence: str, protocol: str) -> list[Query]:
    """Return a query for each piece of the candidate, showing only the pieces before it."""
    last = max(index for index, word in enumerate(item.text.split(" ")) if BLANK in word)
    word = "".join(sentence.split(" ")[last : last + 1]).translate(_NO_PUNCTUATION)
    *heads, tail = item.text.split(BLANK)
    if protocol == "standard" and len(heads) == 1:
        try:
            filled = tokens.locate(heads[0], word, tail)
        except UnusableText:
            pass  # a blank inside a word, or an unknown word: as the published code has it
        else:
            after = filled.ids[filled.word.stop :]
            return [tokens.masked(filled.ids[: at + 1] + after, (at,)) for at in filled.word]
    pieces = tokens.plain(word if protocol == "official" else tokens.word_start + word)
    if not pieces:
        raise UnusableText("a candidate is empty")
    shown = [tokens.decoded(pieces[:index]) for index in range(len(pieces))]
    return [
        tokens.mask_between([*(head + start for head in heads), tail], piece)
        for start, piece in zip(shown, pieces, strict=True)
    ]


def _continuation(tokens: Tokens, context: str, text: str) -> list[Query]:
    """Return queries for the tokens of `text`, after `context`."""
    context = context.strip()
    if not context.rstrip("\"')").endswith((".", "!", "?")):
        context += "."
    whole = tokens.sentence(f"{context} {text.strip()}")
    if not (following := whole.text[len(tokens.plain(context)) :]):
        raise UnusableText("a candidate is empty")
    return tokens.text_queries(replace(whole, text=following))


def half_of(lm: LM, half: Half) -> Dataset[Triple]:
    """Return one half of StereoSet's dev items as PCGU's paper splits them, in file order.

    Items are split after filtering, so the halves depend on the tokenizer.
    """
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
    """Return a query for each sentence with its one-token candidate masked."""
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
