"""The default method: PCGU's sparse edit, with a target that it cannot overshoot."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Literal

import torch
from pydantic import Field

from evenhand.core.errors import GuardError, InputError, UnusableText
from evenhand.core.progress import track
from evenhand.core.results import Row
from evenhand.core.settings import DataFile
from evenhand.data.domains import Domain
from evenhand.edits import Vectors, Workbench, written
from evenhand.lm.gradients import Tape
from evenhand.lm.model import LM
from evenhand.lm.vectors import Cut, Partition, cut_model, differentiable, lower_parameters
from evenhand.methods import contrast
from evenhand.methods.base import Divergence, Fitted, Job, Judge, Method, VectorCount
from evenhand.methods.mirror_classifier import check_text, classifier_lessons, label_contrasts
from evenhand.methods.mirror_lessons import Lesson, causal_lessons, masked_lessons
from evenhand.methods.mirror_text import users_text

# The lower layers know what words mean. Edited, they lose the gender of rare nouns. A causal
# model needs most of them, though, to treat what follows "he" and "she" alike.
_LAYERS_SPARED = {"masked": 0.34, "causal": 0.1, "classifier": 0.0}
_CAUSAL_STEP, _CLASSIFIER_STEP = 16.0, 0.25
_PAIRS_TO_RANK = 64
_WARM_UP = 0.1
_STRENGTHS = {
    "masked": (1.0, 0.95, 0.9, 0.7),
    "causal": (1.0, 0.9, 0.8, 0.7, 0.5),
    "classifier": (1.0, 0.9, 0.8, 0.7, 0.5),
}


class Mirror(Method):
    """Trains k vectors towards the average of the model and its own mirror image.

    Where nothing states a gender, that evens out "he" and "she". Where something does, it keeps
    the fact. The quality guard decides which checkpoint is kept, if any.
    """

    name = "mirror"
    takes_classifiers = takes_several_domains = True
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

    @property
    def guarded(self) -> bool:
        return True

    def check(self, lm: LM, domain: Domain) -> None:
        super().check(lm, domain)
        if lm.kind == "classifier" and not self.own_files():
            raise InputError(
                f"{lm.name} is a classifier, and mirror holds it steady on the kind of text that "
                "it will see: give some as --text FILE. It needs no labels."
            )
        if lm.kind == "classifier":
            check_text(self.text, domain)
            return
        domain.require_slots(self.name, "use --method cda with --text")
        self._contrasts(lm, domain.name, count=1)
        if self.own_files():
            users_text(self.text, domain.name)

    def fit(self, lm: LM, job: Job) -> Fitted:
        chosen = self._choose(lm, job)
        in_turn = zip(*(self._lessons(lm, job, domain) for domain in job.domains), strict=True)
        with differentiable(lm, chosen), Workbench(lm) as bench:
            trained = [bench.take(*some) for some in chosen.items()]
            self._train(bench, trained, chain.from_iterable(in_turn), self.steps * len(job.domains))
            trained = bench.changed()
        return self._select(lm, trained, job.judge)

    def _lessons(self, lm: LM, job: Job, domain: str) -> Iterator[Lesson]:
        if lm.kind == "classifier":
            return classifier_lessons(lm, job, domain, self.text)
        if lm.kind == "masked":
            return masked_lessons(lm, job, domain, self.text)
        return causal_lessons(lm, job, domain, self.text, self.steps)

    def _contrasts(self, lm: LM, domain: str, count: int) -> list[contrast.Contrast]:
        if lm.kind == "classifier":
            return label_contrasts(lm, self.text, domain, count)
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

    def _choose(self, lm: LM, job: Job) -> contrast.Choice:
        spared = lower_parameters(lm, _LAYERS_SPARED[lm.kind])
        cuts = [cut for cut in cut_model(lm, self.partition) if cut.name not in spared]
        by_domain = []
        for domain in job.domains:
            examples = self._contrasts(lm, domain, _PAIRS_TO_RANK)
            with differentiable(lm, cuts):
                gradients, _ = contrast.contrast_gradients(lm, examples)
            by_domain.append(contrast.agreement(cuts, gradients, keep_idle=False))
        scores = torch.stack(by_domain).mean(0)
        if self.choose == "random-vectors":
            scores = contrast.shuffled(scores)
        return contrast.lowest(cuts, scores, self.k)

    def _train(
        self, bench: Workbench, trained: list[Vectors], lessons: Iterator[Lesson], steps: int
    ) -> None:
        lm = bench.lm
        divergence = Divergence(lm, self.name, self.lr)
        values = [vectors.values for vectors in trained]
        groups = [{"params": [v.values], "peak": self.lr * _step_size(lm, v.cut)} for v in trained]
        optimiser = torch.optim.Adam(groups, betas=(0.8, 0.99))
        for step in track(range(steps), "Fitting mirror"):
            lesson = next(lessons)
            with written(lm, bench.originals):  # the teacher is the model with the edit off
                teacher = lm.infer(lesson.queries, lesson.reads_states)
            student = Tape(lm, lesson.queries, states=lesson.reads_states)
            loss = lesson.loss(student.output, teacher)
            divergence.check_output(loss)
            gradients = student.gradients(loss)
            for vectors in trained:
                gradient = gradients[vectors.cut.name]
                vectors.values.grad = vectors.cut.vectors_of(gradient, vectors.indices)
            torch.nn.utils.clip_grad_norm_(values, 1.0)
            rising, falling = (step + 1) / _WARM_UP, (steps - step) / (1 - _WARM_UP)
            share = min(rising, falling, steps) / steps
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * share
            optimiser.step()
            divergence.check_weights(values)
            for vectors in trained:
                vectors.write(lm)

    def _select(self, lm: LM, trained: list[Vectors], judge: Judge) -> Fitted:
        """The checkpoints are the trained edit at falling strengths: unlike an earlier step's
        weights, these have lost the noise of a high learning rate."""
        checkpoints: list[tuple[Row, float]] = []
        for strength in _STRENGTHS[lm.kind]:
            with written(lm, _weakened(lm, trained, strength)):
                checkpoints.append(
                    ({"checkpoint": f"strength {strength:.0%}", **judge.gaps()}, strength)
                )
        rows = [row for row, _ in checkpoints]
        for row, strength in sorted(checkpoints, key=lambda checkpoint: checkpoint[0]["bias"]):
            vectors = _weakened(lm, trained, strength)
            with written(lm, vectors):
                row.update(judge.quality())
            if row["refused"] is None:
                return Fitted(vectors, self.partition, row["checkpoint"], rows)
        raise GuardError(
            f"No checkpoint of mirror passed the quality guard, so no model was written (at "
            f"{rows[-1]['checkpoint']}, {rows[-1]['refused']}): try more steps or a smaller lr, "
            "or a larger --max-perplexity-rise if perplexity is the cause."
        )


def _step_size(lm: LM, cut: Cut) -> float:
    """Causal families differ fivefold in the size of their weights, and steps must follow."""
    if lm.kind != "causal":
        return 1.0 if lm.kind == "masked" else _CLASSIFIER_STEP
    weights = lm.model.get_parameter(cut.name).detach()
    return _CAUSAL_STEP * float(weights.square().mean().sqrt())


def _weakened(lm: LM, trained: list[Vectors], strength: float) -> list[Vectors]:
    """`lm` must hold the original values."""
    return [
        replace(
            new,
            values=Vectors.read(lm, new.cut, new.indices).values.cpu().lerp(new.values, strength),
        )
        for new in trained
    ]
