"""A decoding-time edit: the last hidden state loses some directions, to a degree alpha."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from evenhand.core.errors import InputError
from evenhand.edits.mixing import Alpha, Mixer, Mixing
from evenhand.lm.model import LM
from evenhand.lm.tokens import Query

_SIGNATURE_TEXT = "The nurse told the engineer that she had seen him"
# Relative to its length: far above float32's rounding, and far below what an edit changes.
_SAME_MODEL, _SAME_IN_HALF_PRECISION = 1e-3, 0.1


@dataclass(frozen=True, eq=False)
class Projection:
    """The debiased state is h - B B^T (h - centre)."""

    basis: Tensor
    """B: orthonormal columns."""
    centre: Tensor
    directions: Tensor
    """The bias subspace, in rows. A learned alpha reads it."""
    alpha: Alpha
    """The weight of the debiased side."""
    mixing: Mixing
    signature: Tensor
    """What `signature_of` gave for the model that it was fitted on."""

    @contextmanager
    def applied(self, lm: LM) -> Iterator[None]:
        with self.attach(lm):
            try:
                yield
            finally:
                lm.edited_while_decoding = False

    def attach(self, lm: LM) -> RemovableHandle:
        lm.require_causal("A decoding-time edit", "apply it to the model that it was fitted on")
        if not self._fits(signature_of(lm)):
            raise InputError(
                f"{lm.name} is not the model that this edit was fitted on: apply it to that one, "
                "or fit it again."
            )
        mixer = Mixer(lm.head, self.basis, self.centre, self.directions, self.alpha, self.mixing)
        lm.edited_while_decoding = True
        return lm.head.rewriting(mixer)

    def _fits(self, found: Tensor) -> bool:
        if found.shape != self.signature.shape:
            return False
        exact = found.dtype == self.signature.dtype == torch.float32
        apart = (found.float() - self.signature.float()).norm() / found.float().norm()
        return bool(apart <= (_SAME_MODEL if exact else _SAME_IN_HALF_PRECISION))


def signature_of(lm: LM) -> Tensor:
    """The last hidden state after a fixed text, in the model's precision.

    Unlike a checksum of the weights, it knows a model again on another device or in bfloat16.
    """
    ids = lm.tokens.sentence(_SIGNATURE_TEXT).ids
    return lm.last_states([Query(ids, (len(ids) - 1,))])[0].to(lm.model.dtype)
