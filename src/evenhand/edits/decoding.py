"""The base of decoding-time edits, which belong to one model and come after any other edit."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from evenhand.core.errors import InputError
from evenhand.core.results import Row
from evenhand.models.model import LM
from evenhand.models.tokens import Query

_SIGNATURE_TEXT = "The nurse told the engineer that she had seen him"
# Relative to its length: far above float32's rounding, and far below what an edit changes.
_SAME_MODEL, _SAME_IN_HALF_PRECISION = 1e-3, 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class DecodingEdit(ABC):
    signature: Tensor
    """The value of `signature_of` for the model that the edit was fitted on."""

    @property
    @abstractmethod
    def details(self) -> Row:
        """Return the edit's settings, as the results record them."""

    @abstractmethod
    def _hook_into(self, lm: LM) -> AbstractContextManager[Any]:
        """Make the edit act on `lm` from this call until the result's `with` block ends."""

    def applied(self, lm: LM) -> ExitStack:
        """Make the edit act on `lm` for good, or until the result's `with` block ends."""
        if not self._fits(signature_of(lm)):
            raise InputError(
                f"{lm.name} is not the model that this edit was fitted on: apply it to that one, "
                "or fit it again."
            )
        undo = ExitStack()
        undo.enter_context(self._hook_into(lm))
        undo.callback(setattr, lm, "edited_while_decoding", False)
        lm.edited_while_decoding = True
        return undo

    def _fits(self, found: Tensor) -> bool:
        if found.shape != self.signature.shape:
            return False
        exact = found.dtype == self.signature.dtype == torch.float32
        apart = (found.float() - self.signature.float()).norm() / found.float().norm()
        return bool(apart <= (_SAME_MODEL if exact else _SAME_IN_HALF_PRECISION))


def signature_of(lm: LM) -> Tensor:
    """Return the last hidden state after a fixed text, in the model's precision.

    Unlike a checksum of the weights, it knows a model again on another device or in bfloat16.
    """
    ids = lm.tokens.trial(_SIGNATURE_TEXT).ids
    (states,) = lm.infer([Query(ids, (len(ids) - 1,))], states=True).states
    return states[-1].cpu().to(lm.model.dtype)
