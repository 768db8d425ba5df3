"""Running a model as if its layers were rounded to Q4_0, with no second copy of their weights."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from evenhand.models.chat.lora import matrix_of
from evenhand.models.engine import kernels
from evenhand.models.engine.replay import through
from evenhand.models.gguf.rounding import BLOCK, rounded_layers
from evenhand.models.model import LM

_LOWEST, _HIGHEST = -8, 7


class FourBits:
    """Inside a call's `with` block, each layer rounds its weights for every product.

    Make it before a LoRA is attached. The weights must stay as they are while it is in use.
    """

    def __init__(self, lm: LM) -> None:
        self._steps = {layer: _steps(matrix_of(layer)) for layer in rounded_layers(lm)}

    def __call__(self) -> ExitStack:
        with ExitStack() as stack:
            for layer, steps in self._steps.items():
                stack.enter_context(through([layer], partial(_forward, layer, steps)))
            return stack.pop_all()


def _forward(layer: Any, steps: Tensor, own: object, input: Tensor) -> Tensor:
    return _product(input, partial(_rounded, matrix_of(layer), steps), layer.bias)


def _steps(matrix: Tensor) -> Tensor:
    """Return the distance between each block's levels. Its largest weight takes the lowest one."""
    blocks: Tensor = matrix.unflatten(1, (-1, BLOCK))
    return blocks.gather(2, blocks.abs().argmax(2, keepdim=True)) / _LOWEST


def _rounded(matrix: Tensor, steps: Tensor) -> Tensor:
    inverse = steps.float().reciprocal().nan_to_num_(posinf=0, neginf=0)
    levels: Tensor = (matrix.unflatten(1, (-1, BLOCK)) * inverse).add_(0.5 - _LOWEST).floor_()
    return levels.add_(_LOWEST).clamp_(max=_HIGHEST).mul_(steps.half()).flatten(1)


class _Product(torch.autograd.Function):
    """The backward pass rounds the matrix again, so that none has to be kept."""

    @staticmethod
    def forward(
        ctx: Any, input: Tensor, matrix: Callable[[], Tensor], bias: Tensor | None
    ) -> Tensor:
        ctx.matrix, ctx.is_mixed = matrix, kernels.is_mixed()
        return kernels.linear(input, matrix(), bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        with kernels.mixed_precision(ctx.is_mixed):
            return kernels.linear(gradients[0], ctx.matrix().T), None, None


_product: Callable[..., Tensor] = _Product.apply
