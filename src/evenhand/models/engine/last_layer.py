"""Skipping the work in a model's last layer that no wanted prediction depends on."""

from typing import Any

from torch import Tensor
from torch.nn import functional

from evenhand.models.engine.kernels import Replacing


def only_at(rows: Tensor, columns: Tensor, shape: tuple[int, ...], layers: int) -> Replacing:
    """Return a context that multiplies only the wanted positions after the last attention.

    Positions no longer mix from there on. `shape` is that of the token ids. The other positions'
    states are wrong from there on.
    """
    attended = 0

    def attention(*args: Any, **options: Any) -> Tensor:
        nonlocal attended
        attended += 1
        return functional.scaled_dot_product_attention(*args, **options)

    def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if attended < layers or input.shape[:-1] != shape:
            return functional.linear(input, weight, bias)
        wanted = functional.linear(input[rows, columns], weight, bias)
        return wanted.new_zeros(*shape, len(weight)).index_put_((rows, columns), wanted)

    return Replacing(
        {functional.scaled_dot_product_attention: attention, functional.linear: linear}
    )
