"""Faster validation of a masked model that only `mirror` edits."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from evenhand.methods.mirror.masked import Masked
from evenhand.models.engine.replay import Memo
from evenhand.models.model import LM
from evenhand.models.rounding import RoundedMatrices
from evenhand.models.tokens import Query


class Shortcuts:
    """The edit spares the lower layers, and is far larger than the rounding of mixed precision."""

    def __init__(self, lm: LM) -> None:
        self._lm, self._memo = lm, Memo(Masked(lm, None).untouched_layers())
        trial = [Query(lm.tokens.trial("a b c").ids, (1, 2))]
        with self._memo.in_use():
            first, *again = (lm.infer(trial).logits for _ in range(3))
        if not all(torch.equal(first, each) for each in again):
            self._memo = Memo([])

    @contextmanager
    def taken(self) -> Iterator[None]:
        with RoundedMatrices(self._lm).in_use(), self._memo.in_use():
            yield
