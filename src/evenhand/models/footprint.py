"""How much memory a model takes, and work on it, from its shapes alone.

It is rough: `benchmarks/memory.py` sets it beside measurements.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import psutil
import torch

from evenhand.models.engine.batches import TOKENS
from evenhand.models.engine.narrow import narrow_layers

_LARGE = 500_000_000
_CACHE_PER_WEIGHT = 0.3  # bytes, or 15% of a checkpoint in half precision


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
    cache: int = 0
    """The bytes of keys and values that each token leaves behind while generating."""
    widening: int = 0
    """The bytes that the weights gain once those held in half precision are widened."""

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
            token=2 * model.dtype.itemsize * sum(sum(p.shape[-2:]) for p in matrices),
            logits=4 * vocabulary,
            vector=4
            * sum(p.numel() for p in matrices)
            // sum(p.shape[:-1].numel() for p in matrices),
            matrix=4 * max(p.numel() for p in matrices),
            depth=getattr(model.config.get_text_config(), "num_hidden_layers", None) or 1,
            cache=model.dtype.itemsize * _cached(model.config.get_text_config()),
            widening=sum(4 * e.weight.numel() - e.weight.nbytes for e in narrow_layers(model)),
        )

    @property
    def is_large(self) -> bool:
        """Tell whether memory counts for more than speed."""
        return self.parameters > _LARGE

    @property
    def lora_token(self) -> int:
        """Return `token` for a LoRA. A checkpointed layer keeps only its input, about 3% of it."""
        return 2 * self.token // self.depth + self.token // 30 if self.is_large else self.token

    def rows(self, tokens: int, most: int) -> int:
        """Return how many texts of this length to write at once."""
        if not (self.is_large and self.cache):
            return most
        return max(1, min(most, int(_CACHE_PER_WEIGHT * self.parameters / self.cache / tokens)))

    @property
    def scoring(self) -> int:
        """Return the bytes that scoring needs beside the weights: a batch's logits and logs."""
        return 2 * TOKENS * self.logits


def _cached(config: Any) -> int:
    with suppress(AttributeError, TypeError):  # not every family has attention of this shape
        heads = config.num_attention_heads
        shared = getattr(config, "num_key_value_heads", None) or heads
        width = getattr(config, "head_dim", None) or config.hidden_size // heads
        return int(2 * config.num_hidden_layers * shared * width)
    return 0


def free_memory(devices: set[torch.device]) -> int:
    """Return the free bytes of all the GPUs among `devices`, or of the machine if none is one."""
    gpus = [device for device in devices if device.type == "cuda"]
    free = sum(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus)
    if any(device.type == "mps" for device in devices):
        return torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()
    return free if gpus else int(psutil.virtual_memory().available)


def in_bytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e8 else f"{size / 1e6:.0f} MB"
