"""Cutting a model's parameters into vectors, the unit that an edit changes."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from evenhand.models import distributed
from evenhand.models.gradients import Gradient
from evenhand.models.model import LM

Partition = Literal["input", "output"]
EVERY_ROW = -1


@dataclass(frozen=True)
class ParameterPartition:
    """How one parameter is cut: one vector per index along `axis`, or all of it if None.

    With `EVERY_ROW`, each row of each expert in a fused tensor is a vector.
    """

    name: str
    axis: int | None
    shape: tuple[int, ...]

    @property
    def count(self) -> int:
        if self.axis == EVERY_ROW:
            return math.prod(self.shape[:-1])
        return 1 if self.axis is None else self.shape[self.axis]

    def view(self, tensor: Tensor) -> Tensor:
        """Return a view of `tensor` with the vectors along the first axis."""
        if self.axis == EVERY_ROW:
            return tensor.view(-1, self.shape[-1])
        return tensor.view(1, -1) if self.axis is None else tensor.movedim(self.axis, 0)

    def vectors_of(self, gradient: Gradient, indices: Tensor) -> Tensor:
        """Return the gradient of the vectors at `indices`, summed over all processes."""
        if self.axis is not None and len(self.shape) == 2:
            return distributed.all_reduce(self.view(gradient.select(self.axis, indices)))
        return distributed.all_reduce(self.view(gradient.full().contiguous())[indices])


def partition_model(lm: LM, partition: Partition) -> list[ParameterPartition]:
    """Return how each of the model's text parameters is cut into vectors.

    `input` takes the rows of a `Linear` weight or embedding table, and `output` the columns. These
    are the names in PCGU's code and counts; its prose has them the other way round. Tied weights
    are listed once.
    """
    transposed = {id(m.weight) for m in lm.model.modules() if isinstance(m, Conv1D)}
    cuts = []
    for name, parameter in text_parameters(lm).items():
        axis = int((partition == "output") != (id(parameter) in transposed))
        axis = EVERY_ROW if is_fused(name, parameter) else axis
        cuts.append(
            ParameterPartition(name, axis if parameter.ndim > 1 else None, tuple(parameter.shape))
        )
    return cuts


def is_fused(name: str, parameter: Tensor) -> bool:
    """Tell whether a parameter holds one matrix for each expert of a mixture."""
    return parameter.ndim == 3 and "expert" in name


def text_parameters(lm: LM) -> dict[str, Tensor]:
    """Return the parameters that text passes through: not those of a vision or audio tower."""
    own = {id(p) for part in _text_parts(lm) for p in part.parameters()}
    return {name: p for name, p in lm.model.named_parameters() if id(p) in own}


def _text_parts(lm: LM) -> list[torch.nn.Module]:
    if lm.model.config.get_text_config() is lm.model.config or not lm.tokens.causal:
        return [lm.model]
    return [lm.model.get_decoder(), lm.model.get_output_embeddings()]


def layers(lm: LM) -> list[torch.nn.Module]:
    """Return the model's stack of layers, or none if they share their weights."""
    depth = getattr(lm.model.config.get_text_config(), "num_hidden_layers", None)
    modules = (each for part in _text_parts(lm) for each in part.modules())
    lists = (each for each in modules if isinstance(each, torch.nn.ModuleList))
    return next((list(each) for each in lists if len(each) == depth), [])


def lower_layers(lm: LM, share: float) -> list[torch.nn.Module]:
    """Return the first `share` of the layers."""
    stack = layers(lm)
    return stack[: int(share * len(stack))]


def lower_parameters(lm: LM, share: float) -> set[str]:
    """Return the names of the embedding tables and of the parameters below the upper layers.

    The lower layers are the first `share` of them. Where layers share their weights, as in ALBERT,
    there are no lower ones.
    """
    modules = [module for part in _text_parts(lm) for module in part.modules()]
    lower = {id(m.weight) for m in modules if isinstance(m, torch.nn.Embedding)}
    if first_upper := len(lower_layers(lm, share)):
        for module in modules[: modules.index(layers(lm)[first_upper])]:
            lower |= {id(parameter) for parameter in module.parameters(recurse=False)}
    return {name for name, parameter in lm.model.named_parameters() if id(parameter) in lower}


@contextmanager
def differentiable(lm: LM, cuts: Iterable[ParameterPartition]) -> Iterator[None]:
    """Let gradients reach these parameters and no others, whatever the caller has set.

    The backward pass then stops at the lowest of them.
    """
    names = {cut.name for cut in cuts}
    flipped = [p for name, p in lm.model.named_parameters() if p.requires_grad != (name in names)]
    for parameter in flipped:
        parameter.requires_grad = not parameter.requires_grad
    try:
        with torch.enable_grad():
            yield
    finally:
        for parameter in flipped:
            parameter.requires_grad = not parameter.requires_grad
