"""The matrix product that nearly all the time goes into."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# PyTorch sends float32 products to MKL, which is slow on AMD processors. oneDNN ships in the
# same wheel and uses the widest instructions on all of them, at full float32 precision.
_INSTRUCTIONS = torch.backends.cpu.get_cpu_capability()
_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and _INSTRUCTIONS in ("AVX2", "AVX512")
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)
_NARROWEST = 16


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `input @ weight.T + bias`, outside autograd.

    It obeys `torch.backends.mkldnn.enabled`.
    """
    if (
        _ONEDNN
        and torch.backends.mkldnn.enabled
        and input.is_cpu
        and input.dtype == weight.dtype == torch.float32
        and type(weight) in (Tensor, torch.nn.Parameter)
        and (_INSTRUCTIONS == "AVX512" or weight.is_contiguous())  # else MKL is the faster
        and input.ndim > 1
        and input.numel()
        and weight.numel()
    ):
        product: Tensor = torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
        return product
    return functional.linear(input, weight, bias)


class Replacing(TorchFunctionMode):
    """A context that sends calls of some torch functions to stand-ins, leaving the model as is."""

    def __init__(self, stand_ins: dict[Callable[..., Tensor], Callable[..., Tensor]]) -> None:
        super().__init__()
        self._stand_ins = stand_ins

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._stand_ins.get(func, func)(*args, **(kwargs or {}))


def as_addmm(product: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    """Wrap `product` as a stand-in for `torch.addmm`, which is how GPT-2's layers multiply."""

    def addmm(bias: Tensor, input: Tensor, weight: Tensor, **options: Any) -> Tensor:
        if options or bias.shape != weight.shape[1:]:
            return torch.addmm(bias, input, weight, **options)
        return product(input, weight, bias)

    return addmm


def fast_products() -> Replacing:
    """Return a context that speeds up matrix products, for passes without gradients."""
    transposed = as_addmm(lambda input, weight, bias: linear(input, weight.T, bias))
    return Replacing({functional.linear: linear, torch.addmm: transposed})


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(input if weight.requires_grad else None, weight)
        return linear(input, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (input, weight), outputs = ctx.saved_tensors, gradients[0].flatten(0, -2)
        for_input, for_weight, for_bias = ctx.needs_input_grad
        return (
            linear(gradients[0], weight.T) if for_input else None,
            linear(outputs.T, input.flatten(0, -2).T) if for_weight else None,
            outputs.sum(0) if for_bias else None,
        )


def trainable_products() -> Replacing:
    """Return a context that speeds up matrix products, for a pass that autograd follows."""
    apply: Callable[..., Tensor] = _Product.apply

    def product(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        is_worthwhile = input.is_cpu and input.ndim > 1 and min(weight.shape) >= _NARROWEST
        return (apply if is_worthwhile else functional.linear)(input, weight, bias)

    transposed = as_addmm(lambda input, weight, bias: product(input, weight.T, bias))
    return Replacing({functional.linear: product, torch.addmm: transposed})
