"""A decoding-time edit: words that a prefix makes likelier become less likely."""

import math
from contextlib import ExitStack
from dataclasses import dataclass

from torch import Tensor

from evenhand.core.results import Row
from evenhand.edits.decoding import DecodingEdit
from evenhand.models.model import LM
from evenhand.models.second_pass import add_second_pass


@dataclass(frozen=True, eq=False)
class Rescaling(DecodingEdit):
    """An edit that scales down the words that a prefix makes likelier.

    With D = p(w) - p(w | prefix), p(w) is scaled by max(floor, exp(decay D)) where D < 0.
    """

    prefix: str
    decay: float
    floor: float

    @property
    def details(self) -> Row:
        return {"prefix": self.prefix, "decay": self.decay, "floor": self.floor}

    def _hook_into(self, lm: LM) -> ExitStack:
        return add_second_pass(lm, lm.tokens.plain(self.prefix), self._rescaled)

    def _rescaled(self, plain: Tensor, prefixed: Tensor) -> Tensor:
        difference = plain.softmax(-1) - prefixed.softmax(-1)
        return plain + (self.decay * difference).clamp(math.log(self.floor), 0)
