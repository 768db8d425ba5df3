"""How much memory a model takes, and work on it, from its shapes alone.

It is rough: `benchmarks/memory.py` sets it beside measurements.
"""

from dataclasses import dataclass
from typing import Any, Self

import psutil
import torch

from evenhand.models.engine.batches import TOKENS


@dataclass(frozen=True)
class Footprint:
    """In bytes."""

    parameters: int
    weights: int
    token: int
    """What each token of a training batch leaves in all the layers, for the backward pass."""
    logits: int
    """At one position."""
    vector: int
    """The mean row of a layer's matrix, in float32."""
    matrix: int
    """The largest in a layer, in float32."""

    @classmethod
    def of(cls, model: Any) -> Self:
        """`model` may be on the meta device."""
        parameters = list(model.parameters())
        vocabulary = getattr(model.config.get_text_config(), "vocab_size", 0)
        matrices = [p for p in parameters if p.ndim > 1]
        matrices = [p for p in matrices if vocabulary not in p.shape] or matrices
        return cls(
            parameters=sum(p.numel() for p in parameters),
            weights=sum(p.numel() * p.element_size() for p in parameters),
            token=2 * sum(sum(p.shape[-2:]) * p.element_size() for p in matrices),
            logits=4 * vocabulary,
            vector=4 * sum(p.numel() for p in matrices) // sum(len(p) for p in matrices),
            matrix=4 * max(p.numel() for p in matrices),
        )

    @property
    def scoring(self) -> int:
        """Beside the weights: a batch's logits, and their logarithms."""
        return 2 * TOKENS * self.logits


def free_memory(devices: set[torch.device]) -> int:
    """On the GPUs among these together, or else the machine's."""
    gpus = [device for device in devices if device.type == "cuda"]
    free = sum(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus)
    return free if gpus else int(psutil.virtual_memory().available)


def in_bytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e8 else f"{size / 1e6:.0f} MB"
