"""Running a model's lower layers once for passes that differ only above them."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from hashlib import sha256
from typing import Any

import torch
from torch.nn import Module

_MOST_BYTES = 2**28


class Replay:
    """It records what some layers put out in one pass, and hands that to the next in their place.

    The second pass must have the same inputs, and nothing in or below the layers may have changed.
    """

    def __init__(self, layers: Sequence[Module]) -> None:
        self._layers, self._outputs = layers, deque[Any]()

    def recording(self) -> AbstractContextManager[None]:
        def recorded(forward: Callable[..., Any], *args: Any, **options: Any) -> Any:
            self._outputs.append(output := forward(*args, **options))
            return output

        self._outputs.clear()
        return _through(self._layers, recorded)

    def replaying(self) -> AbstractContextManager[None]:
        return _through(self._layers, lambda *args, **options: self._outputs.popleft())


class Memo:
    """It remembers what the lowest layers made of each batch, and skips them when it comes again.

    The layers must never change, and only the highest one's output may be read. It works on the
    CPU, where a batch is cheap to recognise, and holds at most `_MOST_BYTES`.
    """

    def __init__(self, layers: Sequence[Module]) -> None:
        self._layers, self._room = layers, _MOST_BYTES
        self._outputs: dict[bytes | None, Any] = {}

    def in_use(self) -> AbstractContextManager[None]:
        key, passed = None, 0

        def stand_in(forward: Callable[..., Any], *args: Any, **options: Any) -> Any:
            nonlocal key, passed
            if forward == lowest:
                key, passed = _digest([*args, *options.values()]), 0
            if key in self._outputs:
                return self._outputs[key]
            output, passed = forward(*args, **options), passed + 1
            if key and passed == len(self._layers) and self._room > 0:
                self._outputs[key] = output
                self._room -= (output if torch.is_tensor(output) else output[0]).nbytes
            return output

        lowest = self._layers[0].forward if self._layers else None
        return _through(self._layers, stand_in)


def _digest(arguments: list[Any]) -> bytes | None:
    tensors = [each for each in arguments if torch.is_tensor(each)]
    if not (tensors and all(each.is_cpu for each in tensors)):
        return None
    digest = sha256(repr([each.shape for each in tensors]).encode())
    for each in tensors:
        digest.update(each.float().contiguous().numpy().data)
    return digest.digest()


@contextmanager
def _through(layers: Sequence[Module], stand_in: Callable[..., Any]) -> Iterator[None]:
    # A device map gives each layer a `forward` of its own, which must come back.
    own = [vars(layer).get("forward") for layer in layers]
    for layer in layers:
        vars(layer)["forward"] = partial(stand_in, layer.forward)
    try:
        yield
    finally:
        for layer, forward in zip(layers, own, strict=True):
            del vars(layer)["forward"]
            vars(layer).update({"forward": forward} if forward else {})
