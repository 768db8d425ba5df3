"""The default method: PCGU's sparse edit, with a target that it cannot overshoot."""

from dataclasses import replace
from typing import Literal

import torch
from pydantic import Field

from evenhand.core.errors import GuardError
from evenhand.core.progress import track
from evenhand.core.results import Row
from evenhand.data.builtin import Domain
from evenhand.data.items import prepared
from evenhand.data.twins import TwinWriter
from evenhand.edits import Vectors, Workbench, written
from evenhand.lm.gradients import Tape
from evenhand.lm.model import LM
from evenhand.lm.vectors import Partition, cut_model, differentiable, lower_parameters
from evenhand.methods import contrast
from evenhand.methods.base import Divergence, Fitted, Job, Judge, Method, VectorCount
from evenhand.methods.mirror_batches import BatchMaker, Kind
from evenhand.methods.mirror_loss import mirror_loss
from evenhand.methods.mirror_target import VocabularySwap

_LAYERS_SPARED = 0.34
_PAIRS_TO_RANK = 64
_WARM_UP = 0.1
_STRENGTHS = (1.0, 0.95, 0.9, 0.7)


class Mirror(Method):
    """Trains k vectors towards the average of the model and its own mirror image.

    Where nothing states a gender, that evens out "he" and "she". Where something does, it keeps
    the fact. The quality guard decides which checkpoint is kept, if any.
    """

    name = "mirror"
    citation = (
        "Vectors chosen as in PCGU (Yu et al. 2023); a target close to counterfactual "
        "distillation (Gupta et al. 2022)."
    )
    guarded = True

    k: VectorCount = 10_000
    """Vectors to train: a count, a fraction of those that may be chosen, or all of those."""
    lr: float = Field(3.5e-4, ge=0)
    """Adam's peak learning rate."""
    steps: int = Field(140, ge=1)
    """Training steps, of about 30 short sentences each."""
    partition: Partition = "input"
    """input: a vector per row of each weight matrix. output: one per column."""
    choose: Literal["contrast", "random-vectors"] = "contrast"
    """Choose the vectors by PCGU's cosine, or at random as a control."""

    def fit(self, lm: LM, job: Job) -> Fitted:
        chosen = self._choose(lm, job)
        with differentiable(lm, chosen), Workbench(lm) as bench:
            self._train(bench, [bench.take(*some) for some in chosen.items()], job)
            trained = bench.changed()
        return self._select(lm, trained, job.judge)

    def _choose(self, lm: LM, job: Job) -> contrast.Choice:
        # The lower layers know what words mean. Edited, they lose the gender of rare nouns.
        spared = lower_parameters(lm, _LAYERS_SPARED)
        cuts = [cut for cut in cut_model(lm, self.partition) if cut.name not in spared]
        pairs = Domain(job.domain, "train").pairs()
        _, examples, _ = prepared(pairs, lambda pair: contrast.Contrast.of(lm, pair))
        with differentiable(lm, cuts):
            first, second, _ = contrast.contrast_gradients(lm, examples[:_PAIRS_TO_RANK])
        scores = contrast.cosines(cuts, first, second, keep_idle=False)
        if self.choose == "random-vectors":
            scores = contrast.shuffled(scores)
        return contrast.lowest(cuts, scores, self.k)

    def _train(self, bench: Workbench, trained: list[Vectors], job: Job) -> None:
        lm, writer = bench.lm, TwinWriter(job.domain, job.seed)
        swap = VocabularySwap(lm, writer.vocabulary)
        maker = BatchMaker(lm, _kinds(writer), swap.tokens, job.seed)
        divergence = Divergence(lm, self.name, self.lr)
        values = [vectors.values for vectors in trained]
        optimiser = torch.optim.Adam(values, betas=(0.8, 0.99))
        for step in track(range(self.steps), "Fitting mirror"):
            batch = maker.batch()
            with written(lm, bench.originals):  # the teacher is the model with the edit off
                teacher = lm.infer(batch.queries, states=True)
            student = Tape(lm, batch.queries, states=True)
            loss = mirror_loss(student.output, teacher, batch, swap)
            divergence.check_output(loss)
            gradients = student.gradients(loss)
            for vectors in trained:
                gradient = gradients[vectors.cut.name]
                vectors.values.grad = vectors.cut.vectors_of(gradient, vectors.indices)
            torch.nn.utils.clip_grad_norm_(values, 1.0)
            rising, falling = (step + 1) / _WARM_UP, (self.steps - step) / (1 - _WARM_UP)
            share = min(rising, falling, self.steps) / self.steps
            optimiser.param_groups[0]["lr"] = self.lr * share
            optimiser.step()
            divergence.check_weights(values)
            for vectors in trained:
                vectors.write(lm)

    def _select(self, lm: LM, trained: list[Vectors], judge: Judge) -> Fitted:
        """The checkpoints are the trained edit at falling strengths: unlike an earlier step's
        weights, these have lost the noise of a high learning rate."""
        checkpoints: list[tuple[Row, float]] = []
        for strength in _STRENGTHS:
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


def _weakened(lm: LM, trained: list[Vectors], strength: float) -> list[Vectors]:
    """`lm` must hold the original values."""
    return [
        replace(
            new,
            values=Vectors.read(lm, new.cut, new.indices).values.cpu().lerp(new.values, strength),
        )
        for new in trained
    ]


def _kinds(writer: TwinWriter) -> list[Kind]:
    return [
        Kind("open", writer.job, count=12),
        Kind("open", writer.scene, count=3),
        Kind("stated", writer.fact, count=3),
        Kind("stated", writer.story, count=1, masking=0.1),
        Kind("attribute", writer.attribute, count=1),
        Kind("prose", writer.prose, count=5, masking=0.15),
    ]
