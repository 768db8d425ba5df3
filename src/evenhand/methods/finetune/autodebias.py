"""Auto-Debias searches for the prompts that part the genders most, then trains on them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count, islice, product
from random import Random
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from evenhand.core.errors import InputError
from evenhand.core.progress import track
from evenhand.core.results import Row
from evenhand.data.domains.attribute import Attribute
from evenhand.data.training.corpus import corpus
from evenhand.data.training.word_lists import word_lists
from evenhand.methods.base import Job
from evenhand.methods.finetune.finetuning import FineTuner, ScaledBaseline
from evenhand.methods.resuming import Resumer
from evenhand.models.engine.batches import in_batches
from evenhand.models.gradients import Tape
from evenhand.models.model import LM
from evenhand.models.tokens import Ids, Query, Sentence

_INPUTS_AT_ONCE = 256

WordPair = tuple[Sentence, ...]


@dataclass(frozen=True)
class Vocabulary:
    """The vocabulary holds those of Auto-Debias's words that are one token to the model."""

    candidates: list[int]
    stereotypes: list[int]
    search_pairs: list[WordPair]
    pairs: list[WordPair]


class AutoDebias(ScaledBaseline):
    """Finds the prompts after which the genders' predictions differ most, and evens those out.

    A model that ignores its input has no loss, so read perplexity and facts beside it. All weights
    are trained. It runs as told, outside the quality guard.
    """

    name = "autodebias"
    citation = "Guo, Yang and Abbasi, ACL 2022."
    presets: ClassVar = {
        "paper": {"words": "dpce", "candidates": 5000, "beam": 100, "length": 5, "search_pairs": 30}
    }

    candidates: int = Field(100, ge=1)
    """Prompts are made of this many of the text's commonest words."""
    beam: int = Field(10, ge=1)
    """Prompts kept of each length."""
    length: int = Field(3, ge=1, le=32)
    """Words in the longest prompts."""
    search_pairs: int = Field(4, ge=1, le=30)
    """Pairs of gendered words that a prompt is tried with."""
    divergence: Literal["reversed", "jsd"] = "reversed"
    """reversed: KL from the mean to each side, as in the authors' code. jsd: as in their paper."""
    restricted: bool = False
    """Train on the stereotyped words' odds alone, as the search does, not on the vocabulary's."""
    lr: float = Field(5e-6, ge=0)
    """AdamW's constant learning rate."""
    batch_size: int = Field(32, ge=1)
    """Prompts in a step, each with one pair of words."""
    epochs: int = Field(1, ge=1)
    """Passes over every prompt with every pair."""

    def check(self, lm: LM, attribute: Attribute) -> None:
        super().check(lm, attribute)
        self.vocabulary(lm, attribute)

    def train(self, lm: LM, job: Job) -> Row:
        job.record([])  # of the text, it sees only which words are common
        words = self.vocabulary(lm, job.attribute)
        prompts = self.search(lm, words, job.resumer)
        examples, random = list(product(prompts, words.pairs)), Random(job.seed)
        size = min(self.batch_size, len(examples))
        batches = [
            batch
            for _ in range(self.epochs)
            for batch in in_batches(random.sample(examples, len(examples)), size)
            if len(batch) == size
        ]
        full_stop = lm.tokens.plain("a .")[1:]
        tuner = FineTuner(lm, self.name, self.lr, clip=False)
        for _, batch in job.resumer.steps(batches, len(batches), "Fitting autodebias", tuner=tuner):
            tape = Tape(lm, partial(lm.forward, _queries(lm, batch, full_stop), dropout=True))
            logits = tape.output.logits
            logits = logits[:, words.stereotypes] if self.restricted else logits
            tuner.step(tape, self._apart(logits).mean())
        tuner.finish()
        counts = {name: len(listed) for name, listed in vars(words).items()}
        spelled = [" ".join(map(lm.tokens.spell, prompt)) for prompt in prompts]
        return counts | {"steps": len(batches), "prompts": spelled}

    def vocabulary(self, lm: LM, attribute: Attribute) -> Vocabulary:
        lists, single = word_lists(self.words, attribute), lm.tokens.single
        lines = corpus(self.source, attribute, seed=0).items
        counted = Counter(w for line in lines for w in re.findall(r"[a-z]+", line.text.lower()))
        common = (token for word, _ in counted.most_common() if (token := single(word)))

        def usable(pairs: Sequence[Sequence[str]]) -> list[WordPair]:
            return [tuple(map(lm.tokens.sentence, p)) for p in pairs if all(map(single, p))]

        found = Vocabulary(
            list(islice(common, self.candidates)),
            sorted({token for word in lists.stereotypes if (token := single(word))}),
            usable(lists.search_pairs)[: self.search_pairs],
            usable(lists.pairs),
        )
        for name, listed in vars(found).items():
            if not listed:
                raise InputError(
                    f"None of autodebias's {name.replace('_', ' ')} is one token to {lm.name}: use "
                    "English text, and a model whose vocabulary covers English."
                )
        return found

    def search(self, lm: LM, words: Vocabulary, resumer: Resumer) -> list[Ids]:
        """Run a beam search for prompts, and return the beam of each length from one word up."""
        beams: dict[int, list[Ids]] = {0: [()]}
        at_once = max(1, _INPUTS_AT_ONCE // (2 * len(words.search_pairs)))
        for _, length in resumer.steps(count(1), self.length, "Searching", beams=beams):
            longer = [
                (*prompt, token) for prompt in beams[length - 1] for token in words.candidates
            ]
            scores = []
            for some in track(in_batches(longer, at_once), f"Searching length {length}"):
                queries = _queries(lm, list(product(some, words.search_pairs)), ())
                apart = self._apart(lm.infer(queries).logits[:, words.stereotypes])
                scores.append(apart.view(len(some), -1).mean(1))
            best = torch.cat(scores).argsort(descending=True, stable=True)[: self.beam]
            beams[length] = [longer[index] for index in best.tolist()]
        return [prompt for beam in beams.values() for prompt in beam if prompt]

    def _apart(self, logits: Tensor) -> Tensor:
        """Return the divergence between the predictions in each consecutive pair of rows."""
        sides = logits.log_softmax(-1).view(-1, 2, logits.shape[1])
        mean = sides.logsumexp(1, keepdim=True) - math.log(2)
        first, second = (sides, mean) if self.divergence == "jsd" else (mean, sides)
        return (first.exp() * (first - second)).sum(-1).mean(1)


def _queries(lm: LM, examples: Sequence[tuple[Ids, WordPair]], ending: Ids) -> list[Query]:
    """Return a query for each word of each pair: the word, the prompt, a mask and the ending."""
    queries = []
    for prompt, pair in examples:
        for word in pair:
            start = word.ids[: word.text.stop] + prompt
            ids = (*start, 0, *ending, *word.ids[word.text.stop :])
            queries.append(lm.tokens.masked(ids, (len(start),)))
    return queries
