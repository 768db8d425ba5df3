"""Counterfactual data augmentation trains a model on sentences and their swapped copies."""

from functools import partial
from random import Random

import torch
from pydantic import Field
from torch.nn import functional

from evenhand.core.errors import InputError
from evenhand.core.results import Row, Skipped
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Dataset, Line, prepared
from evenhand.data.swapping.swapper import swapper
from evenhand.data.training.corpus import corpus
from evenhand.methods.base import Job
from evenhand.methods.finetune.finetuning import FineTuner, TextMethod
from evenhand.models.engine.batches import in_batches
from evenhand.models.gradients import Tape
from evenhand.models.model import LM
from evenhand.models.tokens import Query, Sentence

# BERT's recipe: of the tokens asked for, 80% are masked, 10% are random, and 10% stay.
_ASKED, _MASKED, _RANDOM = 0.15, 0.8, 0.1


class CDA(TextMethod):
    """Goes on with the model's own training, on text where each sentence also appears swapped.

    All weights are trained. It runs as told, outside the quality guard.
    """

    name = "cda"
    citation = "Zhao, Wang, Yatskar, Ordonez and Chang, NAACL 2018; Webster et al. 2020."

    sentences: int = Field(1200, ge=1)
    """The most sentences taken from the text, at random. Their swapped copies come on top."""
    epochs: int = Field(1, ge=1)
    """Passes over them."""
    lr: float = Field(2e-5, ge=0)
    """AdamW's first learning rate, which falls to 0 in a straight line."""
    batch_size: int = Field(12, ge=1)
    """Sentences in a step, each with its swapped copies."""

    def check(self, lm: LM, attribute: Attribute) -> None:
        super().check(lm, attribute)
        if self.text == "builtin":
            attribute.require_slots(self.name, "give it --text")
        else:
            self._examples(lm, attribute, seed=0)

    def train(self, lm: LM, job: Job) -> Row:
        texts, examples, skipped = self._examples(lm, job.attribute, job.seed)
        job.record(texts)
        random = Random(job.seed)
        batches = [
            batch
            for _ in range(self.epochs)
            for batch in in_batches(random.sample(examples, len(examples)), self.batch_size)
        ]
        tuner = FineTuner(lm, self.name, self.lr)
        asked = ([_asked(lm, each, random) for some in batch for each in some] for batch in batches)
        for step, queries in job.resumer.steps(asked, len(batches), "Fitting cda", tuner=tuner):
            targets = torch.tensor(
                [t for query in queries for t in query.targets], device=lm.device
            )
            tape = Tape(lm, partial(lm.forward, queries, dropout=True))
            loss = functional.cross_entropy(tape.output.logits, targets)
            tuner.step(tape, loss, 1 - step / len(batches))
        tuner.finish()
        counts = {"sentences": len(examples), "swapped_copies": len(texts) - len(examples)}
        return counts | {"steps": len(batches), "skipped": skipped}

    def _examples(
        self, lm: LM, attribute: Attribute, seed: int
    ) -> tuple[list[str], list[list[Sentence]], list[Skipped]]:
        """Return all the texts, each sentence's tokenised versions, and the lines skipped."""

        def versions(line: Line) -> list[str]:
            return swapper(attribute).versions(line.text) or [line.text]

        data = corpus(self.source, attribute, seed)
        some = Random(seed).sample(data.items, min(self.sentences, len(data.items)))
        lines, examples, skipped = prepared(
            Dataset(data.source, some, data.skipped),
            lambda line: [lm.tokens.sentence(text) for text in versions(line)],
        )
        if all(len(each) == 1 for each in examples):
            raise InputError(
                f"No sentence taken from {data.source} has a {attribute.label} word to swap: give "
                "cda text that speaks of these groups."
            )
        return [text for line in lines for text in versions(line)], examples, skipped


def _asked(lm: LM, sentence: Sentence, random: Random) -> Query:
    """Return a query like those of pre-training: for every next token, or some masked ones."""
    if lm.tokens.causal:
        return lm.tokens.text_queries(sentence)[0]
    count = max(1, round(_ASKED * len(sentence.text)))
    query = lm.tokens.masked(sentence.ids, tuple(random.sample(sentence.text, count)))
    ids = list(query.ids)
    for at in query.positions:
        if (draw := random.random()) >= _MASKED + _RANDOM:
            ids[at] = sentence.ids[at]
        elif draw >= _MASKED:
            ids[at] = random.randrange(lm.tokenizer.vocab_size)
    return Query(tuple(ids), query.positions, query.targets)
