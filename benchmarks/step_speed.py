"""A training step of each default against its arithmetic limit, both measured in this run.

    python benchmarks/step_speed.py [KIND]...

The limit is the time that the step's matrix products would take at the rate of one large product,
in the same precision. Attention is not counted in it.
"""

import sys
from collections import Counter
from collections.abc import Iterator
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
STEPS = 4


class Counting(Stopwatch):
    """It also notes each step's limit, by the rates that it samples after the step."""

    def __init__(self) -> None:
        super().__init__(self._close)
        self.limits, self._operations, self._plain = [], Counter(), kernels.linear

    def product(self, input: torch.Tensor, weight: torch.Tensor, bias=None) -> torch.Tensor:
        rows = input.numel() // input.shape[-1]
        is_rounded = kernels.is_mixed() and kernels._gains_from_rounding(weight, rows)
        self._operations[torch.bfloat16 if is_rounded else input.dtype] += 2 * rows * weight.numel()
        return self._plain(input, weight, bias)

    def track(self, steps, label):
        self._operations.clear()
        return super().track(steps, label) if label.startswith("Fitting") else iter(steps)

    def _close(self) -> None:
        def rate(dtype: torch.dtype) -> float:
            return product_rate(lambda inputs, weight: kernels._onednn(inputs, weight, None), dtype)

        self.limits.append(sum(count / rate(dtype) for dtype, count in self._operations.items()))
        self._operations.clear()


def rows(model: str) -> Iterator[list[str]]:
    lm = eh.load(model, device="cpu")
    for method in (each for each in default_methods(lm) if "steps" in dict(each)):
        options = {"domain": "all" if isinstance(method, eh.Blind) else "gender", "seed": 0}
        with shown_on(watch := Counting()), patch.object(kernels, "linear", watch.product):
            fit_chain(lm, [method.model_copy(update={"steps": STEPS})], Unguarded(), options)
        (seconds,) = watch.seconds.values()
        ratios = [time / limit for time, limit in zip(seconds, watch.limits, strict=True)]
        yield [short(model), method.name, f"{median(ratios):.2f}"]


if __name__ == "__main__":
    found = [row for kind in sys.argv[1:] or KINDS for row in rows(MODELS[kind])]
    table("Model|Method|A step, in limits", found)
