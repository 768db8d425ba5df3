"""Activation checkpointing: a layer keeps only its input, and runs again for the backward pass."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from torch.nn import Module
from torch.utils.checkpoint import checkpoint

from evenhand.models.engine import kernels
from evenhand.models.engine.replay import through


def recomputed(layers: Sequence[Module]) -> AbstractContextManager[None]:
    """Checkpoint these layers inside the block.

    transformers' own switch acts only in training mode, which would bring dropout with it.
    """
    is_mixed = kernels.is_mixed()

    def stand_in(forward: Callable[..., Any], *args: Any, **options: Any) -> Any:
        def alike(*args: Any) -> Any:  # the second pass runs outside the caller's contexts
            with kernels.mixed_precision(is_mixed), kernels.trainable_products():
                return forward(*args, **options)

        return checkpoint(alike, *args, use_reentrant=False, preserve_rng_state=False)

    return through(layers, stand_in)
