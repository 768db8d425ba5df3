"""Copies of a masked model's matrices in bfloat16, so that no pass has to round them again."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from evenhand.models.engine import kernels
from evenhand.models.engine.forward import MISFITS
from evenhand.models.model import LM
from evenhand.models.tokens import Query
from evenhand.models.vectors import layers

# The copies take half as much memory again, which a larger model may not have to spare.
_MOST_WEIGHTS = 500_000_000
_TOLERANCE = 0.02


class RoundedMatrices:
    """The matrices of a model's layers as they are now, rounded to bfloat16.

    There are none where mixed precision gains nothing, or where a trial shows that the model's
    family cannot run on them.
    """

    def __init__(self, lm: LM) -> None:
        matrices = {
            module.weight
            for layer in layers(lm)
            for module in layer.modules()
            if type(module) is torch.nn.Linear and kernels.is_worth_rounding(module.weight)
        }
        # A family's own attention may mix the two precisions on inputs that no trial covers.
        suits = lm.model.config._attn_implementation == "sdpa"
        suits &= sum(matrix.numel() for matrix in matrices) <= _MOST_WEIGHTS
        self._aside: dict[Tensor, Tensor] = {m: m.detach().bfloat16() for m in matrices if suits}
        if self._aside and not self._agrees(lm):
            self._aside = {}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Run the model on the copies inside the block. What is written there goes to them."""
        if not self._aside:
            yield
            return
        self._exchange()
        try:
            with kernels.mixed_precision(rounded_matrices=True):
                yield
        finally:
            self._exchange()

    def _exchange(self) -> None:
        for matrix, other in self._aside.items():
            matrix.data, self._aside[matrix] = other, matrix.data

    def _agrees(self, lm: LM) -> bool:
        trial = [Query(lm.tokens.trial(text).ids, (1, 2)) for text in ("a b c", "a b c d")]
        exact = lm.infer(trial).logits
        try:
            with self.in_use():
                rounded = lm.infer(trial).logits
        except MISFITS:
            return False
        return bool((rounded - exact).norm() <= _TOLERANCE * exact.norm())
