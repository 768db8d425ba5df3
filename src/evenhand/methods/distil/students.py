"""A student is the part of a model that is trained: chosen rows of its weights, or a LoRA."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from evenhand.edits import Vectors, written
from evenhand.edits.weights import changed
from evenhand.methods.contrast import Choice
from evenhand.models import distributed
from evenhand.models.chat.lora import Layers
from evenhand.models.engine.forward import Output
from evenhand.models.engine.kernels import trainable_products
from evenhand.models.engine.recompute import recomputed
from evenhand.models.footprint import Footprint
from evenhand.models.gradients import Tape, rounded_activations
from evenhand.models.model import LM
from evenhand.models.vectors import ParameterPartition, differentiable, lower_layers

_LARGE_WEIGHTS, _WIDE = 0.15, 768


class Student(ABC):
    """Its parameters are in float32, so that steps too small for a bfloat16 model add up."""

    def __init__(self, lm: LM, method: str, spared: float) -> None:
        """`spared` is the share of the layers, from the bottom, in which nothing changes."""
        self.lm, self.method = lm, method
        self.untouched_layers = lower_layers(lm, spared)

    def _optimise(self, scaled: Iterable[tuple[list[Tensor], float]]) -> None:
        """Train these groups of parameters, each with its factor on the learning rate."""
        groups: list[dict[str, Any]] = [{"params": some, "scale": scale} for some, scale in scaled]
        self.parameters = [each for group in groups for each in group["params"]]
        self.optimiser = torch.optim.Adam(groups, betas=(0.8, 0.99), fused=True)

    def switched_off(self) -> AbstractContextManager[object]:
        """Return a context in which the model is the original."""
        return nullcontext()

    @abstractmethod
    def learn(self, read: Callable[[], Output], loss_of: Callable[[Output], Tensor]) -> Tensor:
        """Set the gradients of the loss on what is read, summed over processes, and return it."""

    def state_dict(self) -> dict[str, Any]:
        values = [each.detach() for each in self.parameters]
        return {"values": values, "optimiser": self.optimiser.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for parameter, stored in zip(self.parameters, state["values"], strict=True):
            parameter.detach().copy_(stored)
        self.optimiser.load_state_dict(state["optimiser"])


class Rows(Student):
    """Copies of the chosen vectors. They are in the model only while it learns."""

    def __init__(
        self,
        lm: LM,
        method: str,
        chosen: Choice,
        spared: float = 0,
        step_size: Callable[[ParameterPartition], float] = lambda cut: 1,
        fixed: Iterable[Vectors] = (),
    ) -> None:
        """The `fixed` vectors join the edit as they are."""
        super().__init__(lm, method, spared)
        self._step_size, self._fixed = step_size, list(fixed)
        self._take(chosen)

    def _take(self, chosen: Choice) -> None:
        self._originals = [Vectors.read(self.lm, *some) for some in chosen.items()]
        self._trained = [Vectors.read(self.lm, *some) for some in chosen.items()]
        self._optimise(([each.values], self._step_size(each.cut)) for each in self._trained)

    def learn(self, read: Callable[[], Output], loss_of: Callable[[Output], Tensor]) -> Tensor:
        only = {
            each.cut.name: (each.cut.axis, each.indices)
            for each in self._trained
            if each.cut.axis is not None and len(each.cut.shape) == 2
        }
        with differentiable(self.lm, (each.cut for each in self._trained)), self._written():
            # A causal model's batch is long, and halving its activations costs little time.
            with rounded_activations() if self.lm.tokens.causal else nullcontext():
                tape = Tape(self.lm, read)
            loss = loss_of(tape.output)
            del tape.output  # the backward pass needs the room
            gradients = tape.gradients(loss, only=only)
        for each in self._trained:
            # Fused Adam reads a gradient in memory order, whatever its strides say.
            found = each.cut.vectors_of(gradients.pop(each.cut.name), each.indices)
            each.values.grad = found.contiguous()
        return loss

    @contextmanager
    def _written(self) -> Iterator[None]:
        try:
            for vectors in self._trained:
                vectors.write(self.lm)
            with written(self.lm, self._fixed):
                yield
        finally:
            for vectors in self._originals:
                vectors.write(self.lm)

    def changed(self) -> list[Vectors]:
        fixed = [replace(vectors, values=vectors.values.cpu()) for vectors in self._fixed]
        return fixed + changed(self._trained, self._originals)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"chosen": [each.stored() for each in self._trained]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the choice too: on other hardware, near-ties in a ranking may fall otherwise."""
        self._take({each.cut: each.indices for each in map(Vectors.restored, state["chosen"])})
        super().load_state_dict(state)


class Adapter(Student):
    """The factors of LoRA layers that are attached to the model."""

    def __init__(self, lm: LM, method: str, layers: Layers, spared: float) -> None:
        super().__init__(lm, method, spared)
        self._layers = layers
        upper = lower_layers(lm, 1)[len(self.untouched_layers) :]
        self._recomputed = upper if Footprint.of(lm.model).is_large else []
        downs, ups = map(list, zip(*layers.factors.values(), strict=True))
        bases = (lm.model.get_parameter(f"{name}.base_layer.weight") for name in layers.factors)
        # Families differ tenfold in the size of their weights, and the change must follow.
        size = fmean(float(each.detach().float().std()) for each in bases)
        # Adam moves every entry alike, so a step of `down` does more the more inputs it sums.
        width = min(each.shape[1] for each in downs)
        self._optimise([(downs, min(1.0, _WIDE / width)), (ups, min(1.0, size / _LARGE_WEIGHTS))])

    def switched_off(self) -> AbstractContextManager[object]:
        off: AbstractContextManager[object] = self._layers.switched_off()
        return off

    def learn(self, read: Callable[[], Output], loss_of: Callable[[Output], Tensor]) -> Tensor:
        with torch.enable_grad():
            with trainable_products(), recomputed(self._recomputed):
                output = read()
            loss = loss_of(output)
            found = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        for parameter, gradient in zip(self.parameters, found, strict=True):
            parameter.grad = distributed.all_reduce(gradient.contiguous())
        return loss
