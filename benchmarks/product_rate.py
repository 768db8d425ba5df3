"""This machine's arithmetic limit, which every speed figure is a ratio to."""

import time
from collections.abc import Callable
from statistics import median

import torch


def product_rate(
    product: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    dtype: torch.dtype = torch.float32,
) -> float:
    """Operations a second on a large product of the feed-forward layers' shape."""
    inputs, weight = torch.randn(1024, 768, dtype=dtype), torch.randn(3072, 768, dtype=dtype)
    seconds = []
    for _ in range(9):
        started = time.perf_counter()
        product(inputs, weight)
        seconds.append(time.perf_counter() - started)
    return 2 * inputs.numel() * len(weight) / median(seconds)
