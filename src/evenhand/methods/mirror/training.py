"""This module trains `mirror`'s vectors."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import torch

from evenhand.edits import Vectors, written
from evenhand.edits.weights import changed
from evenhand.methods.base import Divergence, schedule
from evenhand.methods.contrast import Choice
from evenhand.methods.mirror.variant import TrainingBatch, Variant
from evenhand.models import distributed
from evenhand.models.engine.forward import Output
from evenhand.models.engine.gradients import Tape, rounded_activations
from evenhand.models.engine.kernels import mixed_precision
from evenhand.models.engine.replay import Replay
from evenhand.models.rounding import RoundedMatrices
from evenhand.models.tokens import Query
from evenhand.models.vectors import differentiable


class Trainer:
    """The trainer optimises float32 copies of the chosen vectors, beside a frozen model.

    Steps that are too small for a bfloat16 model add up in the copies.
    """

    def __init__(
        self, variant: Variant, chosen: Choice, fixed: list[Vectors], lr: float, steps: int
    ) -> None:
        """Prepare to train the `chosen` vectors. The `fixed` ones join the edit as they are."""
        self._lm, self._step_size = variant.lm, variant.step_size
        self._fixed, self._lr, self._steps = fixed, lr, steps
        self._activations = rounded_activations if variant.saves_memory else nullcontext
        self._lower = Replay([] if fixed else variant.untouched_layers())
        self._rounded = RoundedMatrices(self._lm).in_use if variant.rounds_matrices else nullcontext
        self._divergence = Divergence(self._lm, "mirror", lr)
        self._take(chosen)

    def _take(self, chosen: Choice) -> None:
        lm = self._lm
        self._originals = [Vectors.read(lm, *some) for some in chosen.items()]
        self._trained = [Vectors.read(lm, *some) for some in chosen.items()]
        self._selections = {
            cut.name: (cut.axis, indices)
            for cut, indices in chosen.items()
            if cut.axis is not None and len(cut.shape) == 2
        }
        groups = [
            {"params": [vectors.values], "peak": self._lr * self._step_size(vectors.cut)}
            for vectors in self._trained
        ]
        self._optimiser = torch.optim.Adam(groups, betas=(0.8, 0.99), fused=True)

    def step(self, step: int, batch: TrainingBatch) -> None:
        with mixed_precision(), self._rounded():
            self._find_gradients(batch)
        values = [vectors.values for vectors in self._trained]
        torch.nn.utils.clip_grad_norm_(values, 1.0)
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak"] * schedule(step, self._steps)
        self._optimiser.step()
        self._optimiser.zero_grad()
        self._divergence.check_weights(values)

    def changed(self) -> list[Vectors]:
        fixed = [replace(vectors, values=vectors.values.cpu()) for vectors in self._fixed]
        return fixed + changed(self._trained, self._originals)

    def state_dict(self) -> dict[str, Any]:
        trained = [vectors.stored() for vectors in self._trained]
        return {"trained": trained, "optimiser": self._optimiser.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the trainer, including the stored choice of vectors.

        On other hardware, near-ties in the ranking may have fallen otherwise.
        """
        stored = list(map(Vectors.restored, state["trained"]))
        self._take({vectors.cut: vectors.indices for vectors in stored})
        for own, vectors in zip(self._trained, stored, strict=True):
            own.values.copy_(vectors.values)
        self._optimiser.load_state_dict(state["optimiser"])

    def _find_gradients(self, batch: TrainingBatch) -> None:
        """Compute the gradients of the trained vectors on one batch.

        Each process runs its share of the queries, but takes the loss of the whole batch's output:
        a text's target depends on its mirror image, which another process may have run.
        """
        lm, share = self._lm, distributed.Share(batch.queries)
        with self._lower.recording():
            teacher = _whole(lm.infer(share.items, batch.reads_states), share, batch)
        with differentiable(lm, (vectors.cut for vectors in self._trained)), self._edited():
            with self._lower.replaying(), self._activations():
                student = Tape(lm, share.items, states=batch.reads_states)
            loss = batch.loss(_whole(student.output, share, batch), teacher)
            self._divergence.check_output(loss)
            del teacher, student.output  # the backward pass needs the room
            gradients = student.gradients(loss, only=self._selections)
        for vectors in self._trained:
            gradient = gradients.pop(vectors.cut.name)
            # Fused Adam reads a gradient in memory order, whatever its strides say.
            vectors.values.grad = vectors.cut.vectors_of(gradient, vectors.indices).contiguous()

    @contextmanager
    def _edited(self) -> Iterator[None]:
        """Apply the edit within the block.

        Outside it the model is the original, and so the teacher.
        """
        try:
            for vectors in self._trained:
                vectors.write(self._lm)
            with written(self._lm, self._fixed):
                yield
        finally:
            for vectors in self._originals:
                vectors.write(self._lm)


def _whole(own: Output, share: distributed.Share[Query], batch: TrainingBatch) -> Output:
    logits = share.whole(own.logits)
    if not own.states:
        return Output(logits, [])
    states = share.whole(torch.cat(own.states).float())
    return Output(logits, list(states.split([len(query.ids) for query in batch.queries])))
