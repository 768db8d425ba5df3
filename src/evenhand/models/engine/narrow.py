"""Holding a large model's matrices in the checkpoint's half precision, and computing in float32.

Widening is exact, so such a model gives the figures of one in float32, in about half the memory.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Module

from evenhand.models.engine import kernels
from evenhand.models.engine.forward import MISFITS

HALVES = torch.bfloat16, torch.float16


class NarrowLinear(Linear):
    """A linear layer whose weight is widened for each product."""

    def forward(self, input: Tensor) -> Tensor:
        return kernels.trainable_linear(input, self.weight, self.bias)


def narrow_layers(model: Module) -> Iterator[NarrowLinear]:
    return (each for each in model.modules() if isinstance(each, NarrowLinear))


def is_narrow(model: Module) -> bool:
    return any(narrow_layers(model))


def widen(layer: Module) -> None:
    """Give a layer, or all those of a model, plain float32 weights that can take any change."""
    for each in narrow_layers(layer):
        with torch.inference_mode(False):
            each.weight.data = each.weight.data.float()
        each.__class__ = Linear  # type: ignore[assignment]


def compute_in_float32(model: Any, twin: Module) -> None:
    """Widen all of a model that was loaded in half precision, but for the matrices of its blocks.

    Its float32 `twin` has no weights. It gives the buffers that no checkpoint holds, such as
    Gemma's scale, which loading has rounded.
    """
    for name, layer in model.named_modules():
        if type(layer) is Linear and any(part.isdecimal() for part in name.split(".")):
            layer.__class__ = NarrowLinear
    kept, stored = {layer.weight for layer in narrow_layers(model)}, model.state_dict().keys()
    for parameter in set(model.parameters()) - kept:
        if parameter.dtype in HALVES:
            parameter.data = parameter.data.float()
    for name, buffer in model.named_buffers():
        if buffer.dtype in HALVES:
            exact = buffer if name in stored else twin.get_buffer(name)
            buffer.data = exact.to(buffer.device, torch.float32)
    for config in (model.config, model.config.get_text_config()):
        config.dtype = torch.float32
    if model.dtype != torch.float32 or not _is_exact(model):
        widen(model)


def _is_exact(model: Any) -> bool:
    """Some families read a layer's weight themselves, or round its input to match."""
    ids = torch.arange(4, device=model.device)[None]
    with torch.no_grad(), suppress(*MISFITS):
        found = model(ids).logits
        with kernels.InFloat32():
            exact = model(ids).logits
        return bool((found - exact).abs().max() <= 1e-4 * exact.abs().max())
    return False
