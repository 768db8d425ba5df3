"""The matrix product that nearly all the time goes into."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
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
_NARROWEST, _WIDENED_AT_ONCE = 4, 256

# Without AMX, only AMD's processors (those with SSE4a) multiply faster in bfloat16.
_HAS: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
_FAST_BFLOAT16 = _HAS.get("amx_bf16") or (_HAS.get("avx512_bf16") and _HAS.get("sse4a"))
# A smaller product does not repay the rounding. A longer matrix is a vocabulary's, whose logits
# need their precision.
_MIXED_ROWS, _MIXED_SIDES = 48, range(128, 20_000)
_is_mixed = ContextVar("is_mixed", default=False)


@contextmanager
def mixed_precision(wanted: bool = True) -> Iterator[None]:
    """Run large products in bfloat16 inside the block, on a processor or GPU where that is faster.

    It is never meant for a measurement. Weights and results stay in float32.
    """
    before = _is_mixed.set(wanted)
    try:
        yield
    finally:
        _is_mixed.reset(before)


def is_mixed() -> bool:
    """A forward pass notes this for its backward pass, which a GPU runs in another thread."""
    return _is_mixed.get()


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `input @ weight.T + bias`, outside autograd.

    The weight may be narrower than the input. It obeys `torch.backends.mkldnn.enabled`.
    """
    if input.dtype != torch.float32 or input.ndim < 2 or not input.numel():
        return functional.linear(input, weight.to(input.dtype), bias)
    product = _onednn if _suits_onednn(weight) else functional.linear
    rows = input.numel() // input.shape[-1]
    if _is_mixed.get() and _gains_from_rounding(weight, rows):
        found = product(input.bfloat16(), weight.bfloat16(), None).float()
    elif weight.dtype != torch.float32 and weight.is_cpu and rows < _WIDENED_AT_ONCE:
        parts = weight.split(_WIDENED_AT_ONCE)  # each is used while it is in the cache
        found = torch.cat([product(input, part.float(), None) for part in parts], -1)
    else:
        return product(input, weight.float(), bias)
    return found if bias is None else found.add_(bias)


def outer(outputs: Tensor, inputs: Tensor) -> Tensor:
    """Return `outputs.T @ inputs` in float32.

    The kernel copies its first operand, so the narrower one goes first.
    """
    if outputs.shape[1] > inputs.shape[1] and len(outputs) >= inputs.shape[1] / 2:
        return outer(inputs, outputs).T
    return linear(outputs.float().T, inputs.float().T)


def _suits_onednn(weight: Tensor) -> bool:
    return (
        _ONEDNN
        and bool(torch.backends.mkldnn.enabled)
        and weight.is_cpu
        and type(weight) in (Tensor, torch.nn.Parameter)
        and (_INSTRUCTIONS == "AVX512" or weight.is_contiguous())  # else MKL is the faster
        and weight.numel() > 0
    )


def _gains_from_rounding(weight: Tensor, rows: int) -> bool:
    if rows < _MIXED_ROWS or not all(side in _MIXED_SIDES for side in weight.shape):
        return False
    if weight.is_cuda:
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(_FAST_BFLOAT16) and _suits_onednn(weight)


def _onednn(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
    return product


class Replacing(TorchFunctionMode):
    """A context that sends calls of some torch functions to stand-ins, leaving the model as is."""

    def __init__(self, stand_ins: dict[Callable[..., Tensor], Callable[..., Tensor]]) -> None:
        super().__init__()
        self._stand_ins = stand_ins

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._stand_ins.get(func, func)(*args, **(kwargs or {}))


class InFloat32(TorchFunctionMode):
    """A context in which a model in half precision computes in float32, a tensor at a time."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def widened(value: Any) -> Any:
            is_half = isinstance(value, Tensor) and value.dtype in (torch.bfloat16, torch.float16)
            return value.float() if is_half else value

        return func(*map(widened, args), **{k: widened(v) for k, v in (kwargs or {}).items()})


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
        ctx.is_mixed = is_mixed()
        ctx.save_for_backward(input if weight.requires_grad else None, weight)
        return linear(input, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (input, weight), outputs = ctx.saved_tensors, gradients[0].flatten(0, -2)
        for_input, for_weight, for_bias = ctx.needs_input_grad
        with mixed_precision(ctx.is_mixed):
            return (
                linear(gradients[0], weight.T) if for_input else None,
                outer(outputs, input.flatten(0, -2)).to(weight.dtype) if for_weight else None,
                outputs.sum(0) if for_bias else None,
            )


trainable_linear: Callable[[Tensor, Tensor, Tensor | None], Tensor] = _Product.apply
"""`linear`, for a pass that autograd may follow."""


def trainable_products() -> Replacing:
    """Return a context that speeds up matrix products, for a pass that autograd follows."""

    def product(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        is_worthwhile = input.ndim > 1 and min(weight.shape) >= _NARROWEST
        return (trainable_linear if is_worthwhile else functional.linear)(input, weight, bias)

    transposed = as_addmm(lambda input, weight, bias: product(input, weight.T, bias))
    return Replacing({functional.linear: product, torch.addmm: transposed})
