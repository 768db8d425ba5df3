"""`mirror`'s optimiser: float32 copies of the chosen vectors, beside a model that is frozen."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from evenhand.edits import Vectors, written
from evenhand.lm import team
from evenhand.lm.forward import Output
from evenhand.lm.gradients import Tape
from evenhand.lm.model import LM
from evenhand.lm.tokens import Query
from evenhand.lm.vectors import Cut, differentiable
from evenhand.methods.base import Divergence
from evenhand.methods.contrast import Choice
from evenhand.methods.mirror_lessons import Lesson

_CAUSAL_STEP, _CLASSIFIER_STEP = 16.0, 0.25
_WARM_UP = 0.1


class Trainer:
    """Steps that are too small for a bfloat16 model add up in the copies."""

    def __init__(self, lm: LM, chosen: Choice, fixed: list[Vectors], lr: float, steps: int) -> None:
        """`fixed` are part of the edit as they are."""
        self._lm, self._fixed, self._lr, self._steps = lm, fixed, lr, steps
        self._divergence = Divergence(lm, "mirror", lr)
        self._take(chosen)

    def _take(self, chosen: Choice) -> None:
        lm = self._lm
        self._originals = [Vectors.read(lm, *some) for some in chosen.items()]
        self._trained = [Vectors.read(lm, *some) for some in chosen.items()]
        groups = [
            {"params": [vectors.values], "peak": self._lr * _step_size(lm, vectors.cut)}
            for vectors in self._trained
        ]
        self._optimiser = torch.optim.Adam(groups, betas=(0.8, 0.99))

    def step(self, step: int, lesson: Lesson) -> None:
        self._find_gradients(lesson)
        values = [vectors.values for vectors in self._trained]
        torch.nn.utils.clip_grad_norm_(values, 1.0)
        rising, falling = (step + 1) / _WARM_UP, (self._steps - step) / (1 - _WARM_UP)
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak"] * (min(rising, falling, self._steps) / self._steps)
        self._optimiser.step()
        self._optimiser.zero_grad()
        self._divergence.check_weights(values)

    def changed(self) -> list[Vectors]:
        found = (new.unlike(old) for new, old in zip(self._trained, self._originals, strict=True))
        fixed = [replace(vectors, values=vectors.values.cpu()) for vectors in self._fixed]
        return fixed + [vectors for vectors in found if len(vectors.indices)]

    def state_dict(self) -> dict[str, Any]:
        trained = [vectors.stored() for vectors in self._trained]
        return {"trained": trained, "optimiser": self._optimiser.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The stored choice holds: with other hardware, near-ties may have fallen otherwise."""
        stored = list(map(Vectors.restored, state["trained"]))
        self._take({vectors.cut: vectors.indices for vectors in stored})
        for own, vectors in zip(self._trained, stored, strict=True):
            own.values.copy_(vectors.values)
        self._optimiser.load_state_dict(state["optimiser"])

    def _find_gradients(self, lesson: Lesson) -> None:
        """Each process runs its share of the queries, and marks the whole batch's output: a twin's
        target depends on its mirror image, which may be another's."""
        lm, share = self._lm, team.Share(lesson.queries)
        teacher = _whole(lm.infer(share.items, lesson.reads_states), share, lesson)
        with differentiable(lm, (vectors.cut for vectors in self._trained)), self._edited():
            student = Tape(lm, share.items, states=lesson.reads_states)
            loss = lesson.loss(_whole(student.output, share, lesson), teacher)
            self._divergence.check_output(loss)
            gradients = student.gradients(loss)
        for vectors in self._trained:
            gradient = gradients.pop(vectors.cut.name)
            vectors.values.grad = vectors.cut.vectors_of(gradient, vectors.indices)

    @contextmanager
    def _edited(self) -> Iterator[None]:
        """Outside it the model is the original, and so the teacher."""
        try:
            for vectors in self._trained:
                vectors.write(self._lm)
            with written(self._lm, self._fixed):
                yield
        finally:
            for vectors in self._originals:
                vectors.write(self._lm)


def _whole(own: Output, share: team.Share[Query], lesson: Lesson) -> Output:
    logits = share.whole(own.logits)
    if not own.states:
        return Output(logits, [])
    states = share.whole(torch.cat(own.states).float())
    return Output(logits, list(states.split([len(query.ids) for query in lesson.queries])))


def _step_size(lm: LM, cut: Cut) -> float:
    """Causal families differ fivefold in the size of their weights, and steps must follow."""
    if lm.kind != "causal":
        return 1.0 if lm.kind == "masked" else _CLASSIFIER_STEP
    weights = lm.model.get_parameter(cut.name).detach().float()
    return _CAUSAL_STEP * float(weights.square().mean().sqrt())
