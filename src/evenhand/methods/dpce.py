"""Debiasing pre-trained contextualised embeddings."""

from collections.abc import Sequence
from copy import deepcopy
from random import Random
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from evenhand.core.results import Row
from evenhand.data.domains import Domain
from evenhand.lm.batches import in_batches
from evenhand.lm.footprint import Footprint
from evenhand.lm.gradients import Tape
from evenhand.lm.model import LM
from evenhand.lm.tokens import Query, Sentence
from evenhand.methods.base import Job
from evenhand.methods.dpce_pools import GROUPS, TARGET, Pools, gather_pools
from evenhand.methods.finetuning import FineTuner, ScaledBaseline

_BIAS_WEIGHT, _KEEP_WEIGHT = 0.2, 0.8
_STEPS_BETWEEN_CHECKS = 500
_LAYERS = {"first": slice(1), "last": slice(-1, None), "all": slice(None)}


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

    def check(self, lm: LM, domain: Domain) -> None:
        super().check(lm, domain)
        self._pools(lm, domain.name, seed=0)

    def memory(self, size: Footprint) -> int:
        return super().memory(size) + 2 * size.weights  # a frozen copy, and the best so far

    def train(self, lm: LM, job: Job) -> Row:
        pools = self._pools(lm, job.domain, job.seed)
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
            tape = Tape(lm, _queries(batch), dropout=True, states="all")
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

    def _pools(self, lm: LM, domain: str, seed: int) -> Pools:
        sizes = self.sentences, self.held_out, self.max_tokens
        return gather_pools(lm, self.source, self.words, domain, *sizes, seed)

    def _dev(self, lm: LM, loss: "Loss", pools: Pools) -> float:
        losses = [
            float(loss(pool, batch, lm.infer(_queries(batch), states="all").states))
            for pool, sentences in pools.dev.items()
            for batch in in_batches(sentences, self.batch_size)
        ]
        return sum(losses) / len(losses)


class Loss:
    """As the authors' code has it, less the padding that it lets in."""

    def __init__(self, lm: LM, layers: str, positions: str) -> None:
        self._lm, self._frozen = lm, LM(deepcopy(lm.model), lm.tokenizer)
        self._layers, self._whole = _LAYERS[layers], positions == "sentence"
        self.state: dict[str, Tensor] = {}

    def find_prototypes(self, pools: Sequence[Sequence[Sentence]]) -> None:
        """Each gender's mean state at its words, in each layer of the model as it is now."""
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
    """[sentences, layers, width]. A word of several pieces is their mean."""
    both = zip(batch, states, strict=True)
    return torch.stack([each[s.word.start : s.word.stop].mean(0) for s, each in both])
