"""Skipping the work in a model's last layer that no wanted prediction depends on."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor
from torch.nn import Module, ModuleList, functional

from evenhand.models.engine.kernels import Replacing


def stack_in(parts: Iterable[Module], depth: int | None) -> list[Module]:
    """Return the stack of so many layers in a model's parts, or none if they share weights."""
    lists = (each for part in parts for each in part.modules() if isinstance(each, ModuleList))
    return next((list(each) for each in lists if len(each) == depth), [])


class LastLayer:
    def __init__(self, model: Module, depth: int) -> None:
        self._depth, self._last = depth, stack_in([model], depth)[-1:]

    @contextmanager
    def only_at(self, rows: Tensor, columns: Tensor, shape: tuple[int, ...]) -> Iterator[None]:
        """Multiply only the wanted positions after the last attention, inside the block.

        Positions no longer mix from there on, and the others' states are wrong. `shape` is that of
        the token ids.
        """
        to_come = self._depth

        def entered(*_: Any) -> None:
            nonlocal to_come
            to_come = 1  # lower layers may have been skipped

        def attention(*args: Any, **options: Any) -> Tensor:
            nonlocal to_come
            to_come -= 1
            return functional.scaled_dot_product_attention(*args, **options)

        def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
            if to_come > 0 or input.shape[:-1] != shape:
                return functional.linear(input, weight, bias)
            wanted = functional.linear(input[rows, columns], weight, bias)
            return wanted.new_zeros(*shape, len(weight)).index_put_((rows, columns), wanted)

        replacing = Replacing(
            {functional.scaled_dot_product_attention: attention, functional.linear: linear}
        )
        with ExitStack() as hooks, replacing:
            for layer in self._last:
                hooks.enter_context(layer.register_forward_pre_hook(entered))
            yield
