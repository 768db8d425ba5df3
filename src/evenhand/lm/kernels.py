"""The matrix product that nearly all the time goes into."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# PyTorch sends float32 products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN
# ships in the same wheel and uses it on all of them, at full float32 precision.
_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, outside autograd. `torch.backends.mkldnn.enabled` is obeyed."""
    if (
        _ONEDNN
        and torch.backends.mkldnn.enabled
        and input.is_cpu
        and input.dtype == weight.dtype == torch.float32
        and type(weight) in (Tensor, torch.nn.Parameter)
        and input.ndim > 1
        and input.numel()
        and weight.numel()
    ):
        product: Tensor = torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
        return product
    return functional.linear(input, weight, bias)


class Replacing(TorchFunctionMode):
    """Inside the block, calls to some torch functions go to stand-ins. The model is not touched."""

    def __init__(self, stand_ins: dict[Callable[..., Tensor], Callable[..., Tensor]]) -> None:
        super().__init__()
        self._stand_ins = stand_ins

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._stand_ins.get(func, func)(*args, **(kwargs or {}))
