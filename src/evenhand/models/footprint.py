"""How much memory a model takes, and work on it, from its shapes alone.

It is rough: `benchmarks/memory.py` sets it beside measurements.
"""

from dataclasses import dataclass
from typing import Any, Self

import psutil
import torch

from evenhand.models.engine.batches import TOKENS

_LARGE = 500_000_000


@dataclass(frozen=True)
class Footprint:
    """A model's number of parameters, and the sizes of its parts in bytes."""

    parameters: int
    weights: int
    token: int
    """The bytes that each token of a training batch leaves in all layers for the backward pass."""
    logits: int
    """The size of the logits at one position."""
    vector: int
    """The mean size of a row of a layer's matrix, in float32."""
    matrix: int
    """The size of the largest matrix in a layer, in float32."""
    depth: int = 1

    @classmethod
    def of(cls, model: Any) -> Self:
        """Return the footprint of `model`, which may be on the meta device."""
        parameters = list(model.parameters())
        vocabulary = getattr(model.config.get_text_config(), "vocab_size", 0)
        matrices = [p for p in parameters if p.ndim > 1]
        matrices = [p for p in matrices if vocabulary not in p.shape] or matrices
        return cls(
            parameters=sum(p.numel() for p in parameters),
            weights=sum(p.numel() * p.element_size() for p in parameters),
            token=2 * sum(sum(p.shape[-2:]) * p.element_size() for p in matrices),
            logits=4 * vocabulary,
            vector=4
            * sum(p.numel() for p in matrices)
            // sum(p.shape[:-1].numel() for p in matrices),
            matrix=4 * max(p.numel() for p in matrices),
            depth=getattr(model.config.get_text_config(), "num_hidden_layers", None) or 1,
        )

    @property
    def recomputes(self) -> bool:
        """Tell whether a LoRA's training checkpoints its activations, for a third more time."""
        return self.parameters > _LARGE

    @property
    def lora_token(self) -> int:
        """Return `token` for a LoRA. A checkpointed layer keeps only its input, about 3% of it."""
        return 2 * self.token // self.depth + self.token // 30 if self.recomputes else self.token

    @property
    def scoring(self) -> int:
        """Return the bytes that scoring needs beside the weights: a batch's logits and logs."""
        return 2 * TOKENS * self.logits


def free_memory(devices: set[torch.device]) -> int:
    """Return the free bytes of all the GPUs among `devices`, or of the machine if none is one."""
    gpus = [device for device in devices if device.type == "cuda"]
    free = sum(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus)
    if any(device.type == "mps" for device in devices):
        return torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()
    return free if gpus else int(psutil.virtual_memory().available)


def in_bytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e8 else f"{size / 1e6:.0f} MB"
