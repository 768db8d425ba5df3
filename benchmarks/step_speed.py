"""A training step of each default against its arithmetic limit, both measured in this run.

    python benchmarks/step_speed.py

The limit is the time that the step's matrix products would take at the rate of one large product,
in the same precision. Attention and LoRA's narrow products are not counted in it.
"""

from collections import Counter
from statistics import median
from unittest.mock import patch

import torch
from cells import short, table
from figures import MODELS
from memory import Unguarded
from product_rate import product_rate
from stopwatch import Stopwatch

import evenhand as eh
from evenhand.core.progress import shown_on
from evenhand.models.engine import kernels
from evenhand.workflows.debias import fit_chain
from evenhand.workflows.scopes import default_methods

KINDS = "masked", "causal", "chat", "embedder", "reranker"
STEPS = 8


class Counting(Stopwatch):
    """It also notes each step's limit, by the rates that it samples after the step."""

    def __init__(self) -> None:
        super().__init__(self._close)
        self.limits, self._operations, self._plain = [], Counter(), kernels._onednn

    def product(self, input: torch.Tensor, weight: torch.Tensor, bias: object) -> torch.Tensor:
        self._operations[input.dtype] += 2 * input.numel() * len(weight)
        return self._plain(input, weight, bias)

    def track(self, steps, label):
        self._operations.clear()
        return super().track(steps, label) if label.startswith("Fitting") else iter(steps)

    def _close(self) -> None:
        def rate(dtype: torch.dtype) -> float:
            return product_rate(lambda inputs, weight: self._plain(inputs, weight, None), dtype)

        self.limits.append(sum(count / rate(dtype) for dtype, count in self._operations.items()))
        self._operations.clear()


def row(model: str) -> list[str]:
    lm, watch = eh.load(model, device="cpu"), Counting()
    method = default_methods(lm)[0].model_copy(update={"steps": STEPS})
    with shown_on(watch), patch.object(kernels, "_onednn", watch.product):
        fit_chain(lm, [method], Unguarded(), {"domain": "gender", "seed": 0})
    (seconds,) = watch.seconds.values()
    ratios = [time / limit for time, limit in zip(seconds, watch.limits, strict=True)]
    return [short(model), method.name, f"{median(ratios):.2f}"]


if __name__ == "__main__":
    table("Model|Method|A step, in limits", list(map(row, (MODELS[kind] for kind in KINDS))))
