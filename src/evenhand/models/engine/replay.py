"""Running a model's lower layers once for passes that differ only above them."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from torch.nn import Module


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
        return through(self._layers, recorded)

    def replaying(self) -> AbstractContextManager[None]:
        return through(self._layers, lambda *args, **options: self._outputs.popleft())


@contextmanager
def through(layers: Sequence[Module], stand_in: Callable[..., Any]) -> Iterator[None]:
    """Send each layer's calls to `stand_in`, with the layer's own `forward` first."""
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
