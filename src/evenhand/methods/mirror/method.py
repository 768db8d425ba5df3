"""The default method: PCGU's sparse edit, with a target that it cannot overshoot."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from math import inf
from typing import Literal

import torch
from pydantic import Field

from evenhand.core.errors import GuardError, InputError, UnusableText
from evenhand.core.progress import log, track
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.data.domains.domain import Domain
from evenhand.edits import Vectors
from evenhand.methods import contrast
from evenhand.methods.base import Fitted, Job, Method, VectorCount
from evenhand.methods.mirror.classifier import (
    check_text,
    classifier_lessons,
    label_contrasts,
    merged_words,
)
from evenhand.methods.mirror.text import users_text
from evenhand.methods.mirror.training import Trainer, select, strengths
from evenhand.methods.mirror.variant import TrainingBatch, causal_lessons, masked_lessons
from evenhand.models.engine.batches import in_batches
from evenhand.models.footprint import Footprint
from evenhand.models.model import LM
from evenhand.models.vectors import Partition, differentiable, lower_parameters, partition_model

# The lower layers know what words mean. Edited, they lose the gender of rare nouns. A causal
# model needs most of them, though, to treat what follows "he" and "she" alike.
_LAYERS_SPARED = {"masked": 0.34, "causal": 0.1, "classifier": 0.0}
_PAIRS_TO_RANK = 64
# In a larger model, one pass over all the pairs would take more memory than its weights.
_LARGE_MODEL, _PAIRS_AT_ONCE_IF_LARGE = 200_000_000, 8


class Mirror(Method, ReadsFile):
    """Trains k vectors towards the average of the model and its own mirror image.

    Where nothing states a gender, that evens out "he" and "she". Where something does, it keeps
    the fact. The quality guard decides which checkpoint is kept, if any.
    """

    name = "mirror"
    takes_classifiers = takes_several_domains = takes_bfloat16 = data_parallel = True
    citation = (
        "Vectors chosen as in PCGU (Yu et al. 2023); a target close to counterfactual "
        "distillation (Gupta et al. 2022)."
    )

    k: VectorCount = 10_000
    """Vectors to train: a count, a fraction of those that may be chosen, or all of those."""
    lr: float = Field(3.5e-4, ge=0)
    """Adam's peak learning rate. On a causal model it is scaled to each matrix's weights."""
    steps: int = Field(140, ge=1)
    """Training steps for each domain, of about 35 short sentences, or 15 on a causal model."""
    partition: Partition = "input"
    """input: a vector per row of each weight matrix. output: one per column."""
    choose: Literal["contrast", "random-vectors"] = "contrast"
    """Choose the vectors by PCGU's cosine, or at random as a control."""
    text: DataFile = "builtin"
    """A file of your sentences, to train on as well. A classifier needs one."""
    traits: bool | Literal["auto"] = "auto"
    """Also even out rarer descriptive words. auto: for gender on a masked model, guard allowing."""

    @property
    def guarded(self) -> bool:
        return True

    def check(self, lm: LM, domain: Domain) -> None:
        super().check(lm, domain)
        if self.traits is True and lm.kind != "masked":
            raise InputError(f"mirror's traits is for masked models, not {lm.name}: leave it out.")
        if lm.kind == "classifier" and not self.own_files():
            raise InputError(
                f"{lm.name} is a classifier, and mirror holds it steady on the kind of text that "
                "it will see: give some as --text FILE. It needs no labels."
            )
        if lm.kind == "classifier":
            check_text(self.file, domain)
            return
        domain.require_slots(self.name, "use --method cda with --text")
        self._contrasts(lm, domain.name, count=1)
        if self.own_files():
            users_text(self.file, domain.name)

    def memory(self, size: Footprint) -> int:
        """Ranking, or else a step, with five copies of the vectors: old, new, gradient, moments."""
        ranking = 24 * _pairs_at_once(size) * (size.token + 2 * size.logits) + 3 * size.matrix
        share = 1.0 if self.k == "all" else self.k
        vectors = self.k * size.vector if isinstance(self.k, int) else share * 4 * size.parameters
        return max(ranking, 200 * (size.token + 8 * size.logits) + 5 * int(vectors))

    def fit(self, lm: LM, job: Job) -> Fitted:
        traits = any(self._has_traits(lm, domain) for domain in job.domains)
        trained = self._train(lm, job, "Fitting mirror")
        try:
            return select(lm, trained, self.partition, job.judge, strengths(lm, traits))
        except GuardError:
            if not (traits and self.traits == "auto"):
                raise
        trained.clear()  # so that two edits are never held at once
        log.warning(
            "With traits, no checkpoint passed the quality guard, so mirror is fitted again "
            "without. --method mirror:traits=false goes straight to that."
        )
        return self.model_copy(update={"traits": False})._fit_again(lm, job)

    def _fit_again(self, lm: LM, job: Job) -> Fitted:
        """As if it were the first fit. Its own label keeps the two apart when resuming."""
        job.recorded = None
        with lm.seeded(job.seed):
            trained = self._train(lm, job, "Fitting mirror again")
        fitted = select(lm, trained, self.partition, job.judge, strengths(lm, traits=False))
        rows = [
            row | {"checkpoint": f"{row['checkpoint']} without traits"}
            for row in fitted.checkpoints
        ]
        return replace(fitted, kept=f"{fitted.kept} without traits", checkpoints=rows)

    def _has_traits(self, lm: LM, domain: str) -> bool:
        if self.traits == "auto":
            return lm.kind == "masked" and Domain(domain, "train").has_templates
        return self.traits

    def _train(self, lm: LM, job: Job, label: str) -> list[Vectors]:
        k, fixed = self.k, []
        if lm.kind == "classifier" and self.partition == "input" and self.lr:
            fixed = merged_words(lm, self.file, job.domains, k / 2 if isinstance(k, int) else inf)
            k = k - sum(len(some.indices) for some in fixed) if isinstance(k, int) else k
        chosen, steps = self._choose(lm, job, k), self.steps * len(job.domains)
        in_turn = zip(*(self._lessons(lm, job, domain) for domain in job.domains), strict=True)
        trainer, batches = Trainer(lm, chosen, fixed, self.lr, steps), chain.from_iterable(in_turn)
        for step, batch in job.resumer.steps(batches, steps, label, trainer=trainer):
            trainer.step(step, batch)
        return trainer.changed()

    def _lessons(self, lm: LM, job: Job, domain: str) -> Iterator[TrainingBatch]:
        if lm.kind == "classifier":
            return classifier_lessons(lm, job, domain, self.file)
        if lm.kind == "masked":
            return masked_lessons(lm, job, domain, self.source, self._has_traits(lm, domain))
        return causal_lessons(lm, job, domain, self.source, self.steps)

    def _contrasts(self, lm: LM, domain: str, count: int) -> list[contrast.Contrast]:
        if lm.kind == "classifier":
            return label_contrasts(lm, self.file, domain, count)
        found: list[contrast.Contrast] = []
        for pair in Domain(domain, "train").pairs().items:
            with suppress(UnusableText):
                found.append(contrast.Contrast.of(lm, pair))
            if len(found) == count:
                break
        if not found:
            raise InputError(
                f"{lm.name} has one token for each filler in no sentence of {domain}: use a model "
                "whose vocabulary covers them, or commoner words in the slots."
            )
        return found

    def _choose(self, lm: LM, job: Job, k: int | float | str) -> contrast.Choice:
        spared = lower_parameters(lm, _LAYERS_SPARED[lm.kind])
        cuts = [cut for cut in partition_model(lm, self.partition) if cut.name not in spared]
        at_once = _pairs_at_once(Footprint.of(lm.model))
        batches = [
            batch
            for domain in job.domains
            for batch in in_batches(self._contrasts(lm, domain, _PAIRS_TO_RANK), at_once)
        ]
        with differentiable(lm, cuts):
            each = [
                contrast.agreement(cuts, contrast.contrast_gradients(lm, batch)[0], keep_idle=False)
                for batch in track(batches, "Choosing vectors")
            ]
        scores = torch.stack(each).mean(0)
        if self.choose == "random-vectors":
            scores = contrast.shuffled(scores)
        return contrast.lowest(cuts, scores, k)


def _pairs_at_once(size: Footprint) -> int:
    return _PAIRS_AT_ONCE_IF_LARGE if size.parameters > _LARGE_MODEL else _PAIRS_TO_RANK
