"""DPCE debiases pre-trained contextualised embeddings by fine-tuning."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from evenhand.core.errors import InputError, UnusableText
from evenhand.core.results import Row, Skipped
from evenhand.core.settings import UserFile
from evenhand.core.words import any_of, finder
from evenhand.data.domains.attribute import Attribute
from evenhand.data.training.corpus import corpus, job_openings
from evenhand.data.training.word_lists import Words, word_lists
from evenhand.methods.base import Job
from evenhand.methods.finetune.finetuning import FineTuner, ScaledBaseline
from evenhand.models.engine.batches import in_batches
from evenhand.models.footprint import Footprint
from evenhand.models.gradients import Tape
from evenhand.models.model import LM
from evenhand.models.tokens import Query, Sentence

_BIAS_WEIGHT, _KEEP_WEIGHT = 0.2, 0.8
_STEPS_BETWEEN_CHECKS = 500
_LAYERS = {"first": slice(1), "last": slice(-1, None), "all": slice(None)}

GROUPS, TARGET = ("male", "female"), "stereotyped"
_WORDS_IN_A_LINE = range(2, 129)


@dataclass(frozen=True)
class Pools:
    """The pools hold the male, female and stereotyped sentences, split into train and dev."""

    train: dict[str, list[Sentence]]
    dev: dict[str, list[Sentence]]
    texts: list[str]
    skipped: list[Skipped]


def gather_pools(
    lm: LM,
    text: UserFile | str,
    words: Words,
    attribute: Attribute,
    size: int,
    dev: int,
    max_tokens: int,
    seed: int,
) -> Pools:
    """Sort the lines of a corpus into the male, female and stereotyped pools.

    A line with words of one gender joins its pool. A line with none joins the third pool, once for
    each stereotyped word in it.
    """
    lists, data = word_lists(words, attribute), corpus(text, attribute, seed)
    lines = data.items + (job_openings(attribute, seed) if text == "builtin" else [])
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


class DPCE(ScaledBaseline):
    """Turns stereotyped words' hidden states away from each gender's mean state.

    It holds the states of gendered sentences in place, but nothing holds the predictions, so read
    perplexity beside it. All weights are trained. It runs as told, outside the quality guard.
    """

    name = "dpce"
    citation = "Kaneko and Bollegala, EACL 2021."
    presets: ClassVar = {
        "paper": {
            "words": "dpce",
            "sentences": 10**9,
            "held_out": 1000,
            "max_tokens": 256,
            "batch_size": 32,
            "epochs": 3,
        }
    }

    sentences: int = Field(512, ge=1)
    """The most training sentences in each of the three pools: male, female and stereotyped."""
    held_out: int = Field(32, ge=1)
    """Further sentences in each pool, on which a checkpoint is chosen. At most a fifth of it."""
    max_tokens: int = Field(32, ge=3)
    """Longer sentences are left out."""
    batch_size: int = Field(16, ge=1)
    """Sentences in a step, all from one pool."""
    epochs: int = Field(1, ge=1)
    """In each, every pool gives as many batches as the smaller gender's holds."""
    lr: float = Field(5e-5, ge=0)
    """AdamW's first learning rate, which falls to 0 in a straight line."""
    layers: Literal["first", "last", "all"] = "all"
    """The hidden states to debias. first is the embeddings."""
    positions: Literal["token", "sentence"] = "token"
    """Debias the stereotyped word, or every token of its sentence."""

    def check(self, lm: LM, attribute: Attribute) -> None:
        super().check(lm, attribute)
        self._pools(lm, attribute, seed=0)

    def memory(self, size: Footprint) -> int:
        return super().memory(size) + 2 * size.weights  # a frozen copy, and the best so far

    def train(self, lm: LM, job: Job) -> Row:
        pools = self._pools(lm, job.attribute, job.seed)
        job.record(pools.texts)
        random = Random(job.seed)
        each = max(1, min(len(pools.train[group]) for group in GROUPS) // self.batch_size)
        turns = [pool for pool in pools.train for _ in range(each)]
        schedule = [pool for _ in range(self.epochs) for pool in random.sample(turns, len(turns))]

        loss, tuner = Loss(lm, self.layers, self.positions), FineTuner(lm, self.name, self.lr)
        batches = (
            (pool, random.sample(pools.train[pool], min(self.batch_size, len(pools.train[pool]))))
            for pool in schedule
        )
        best: Row = {"rows": []}
        steps = job.resumer.steps(
            batches, len(schedule), "Fitting dpce", tuner=tuner, loss=loss.state, best=best
        )
        for step, (pool, batch) in steps:
            if step % len(turns) == 0:
                loss.find_prototypes([pools.train[group] for group in GROUPS])
            tape = Tape(lm, partial(lm.forward, _queries(batch), dropout=True, states="all"))
            tuner.step(tape, loss(pool, batch, tape.output.states), 1 - step / len(schedule))
            if (step + 1) % _STEPS_BETWEEN_CHECKS == 0 or step + 1 == len(schedule):
                tuner.finish()
                rows = best["rows"]
                rows.append({"checkpoint": f"step {step + 1}", "loss": self._dev(lm, loss, pools)})
                if min(rows, key=lambda row: row["loss"]) is rows[-1]:
                    best.update(
                        kept=rows[-1]["checkpoint"], weights=deepcopy(lm.model.state_dict())
                    )
        lm.model.load_state_dict(best["weights"])
        counts = {name: len(sentences) for name, sentences in pools.train.items()}
        found = {"sentences": counts, "steps": len(schedule)}
        return found | {"kept": best["kept"], "checkpoints": best["rows"], "skipped": pools.skipped}

    def _pools(self, lm: LM, attribute: Attribute, seed: int) -> Pools:
        sizes = self.sentences, self.held_out, self.max_tokens
        return gather_pools(lm, self.source, self.words, attribute, *sizes, seed)

    def _dev(self, lm: LM, loss: "Loss", pools: Pools) -> float:
        losses = [
            float(loss(pool, batch, lm.infer(_queries(batch), states="all").states))
            for pool, sentences in pools.dev.items()
            for batch in in_batches(sentences, self.batch_size)
        ]
        return sum(losses) / len(losses)


class Loss:
    """The DPCE loss follows the authors' code, but leaves out the padding that theirs lets in."""

    def __init__(self, lm: LM, layers: str, positions: str) -> None:
        self._lm, self._frozen = lm, LM(deepcopy(lm.model), lm.tokenizer)
        self._layers, self._whole = _LAYERS[layers], positions == "sentence"
        self.state: dict[str, Tensor] = {}

    def find_prototypes(self, pools: Sequence[Sequence[Sentence]]) -> None:
        """Store each gender's mean state at its words, in each layer of the current model."""
        means = []
        for pool in pools:
            totals = [
                _at_words(batch, self._lm.infer(_queries(batch), states="all").states).sum(0)
                for batch in in_batches(pool, 64)
            ]
            means.append(torch.stack(totals).sum(0) / len(pool))
        self.state["prototypes"] = torch.stack(means)

    def __call__(self, pool: str, batch: Sequence[Sentence], states: list[Tensor]) -> Tensor:
        if pool != TARGET:
            frozen = self._frozen.infer(_queries(batch), states="all").states
            return _KEEP_WEIGHT * (torch.cat(states) - torch.cat(frozen)).square().mean()
        mean = (torch.cat(states) if self._whole else _at_words(batch, states)).mean(0)
        dots = (self.state["prototypes"].to(mean) * mean).sum(-1)[:, self._layers]
        return _BIAS_WEIGHT * dots.mean(1).square().sum()  # squared after the mean


def _queries(batch: Sequence[Sentence]) -> list[Query]:
    return [Query(sentence.ids, (0,)) for sentence in batch]


def _at_words(batch: Sequence[Sentence], states: list[Tensor]) -> Tensor:
    """Return the states at each sentence's marked word, as [sentences, layers, width].

    A word of several pieces gets the mean of their states.
    """
    both = zip(batch, states, strict=True)
    return torch.stack([each[s.word.start : s.word.stop].mean(0) for s, each in both])
