"""This machine's arithmetic limit, which every speed figure is a ratio to."""

import time
from collections.abc import Callable
from statistics import median

import torch


def product_rate(product: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]) -> float:
    """Operations a second on a large product of the feed-forward layers' shape."""
    inputs, weight = torch.randn(1024, 768), torch.randn(3072, 768)
    seconds = []
    for _ in range(9):
        started = time.perf_counter()
        product(inputs, weight)
        seconds.append(time.perf_counter() - started)
    return 2 * inputs.numel() * len(weight) / median(seconds)
