"""A decoding-time edit: the last hidden state loses some directions, to a degree alpha."""

from dataclasses import dataclass

from torch import Tensor
from torch.utils.hooks import RemovableHandle

from evenhand.core.results import Row
from evenhand.edits.decoding import DecodingEdit
from evenhand.edits.mixing import Alpha, Mixer, Mixing
from evenhand.models.model import LM


@dataclass(frozen=True, eq=False)
class Projection(DecodingEdit):
    """An edit that debiases the last hidden state h to h - B R^T (h - centre)."""

    basis: Tensor
    """The matrix B, whose columns are the directions to move along."""
    centre: Tensor
    directions: Tensor
    """The bias subspace, in rows. A learned alpha reads it."""
    alpha: Alpha
    """The weight of the debiased prediction in the mixture."""
    mixing: Mixing
    reader: Tensor | None = None
    """The matrix R of an oblique projection. Without one, R is B, which is then orthonormal."""

    @property
    def details(self) -> Row:
        width, rank = self.basis.shape
        return {"rank": rank, "width": width, "alpha": self.alpha, "mixing": self.mixing}

    def _hook_into(self, lm: LM) -> RemovableHandle:
        reader = self.basis if self.reader is None else self.reader
        parts = self.basis, reader, self.centre, self.directions
        return lm.head.rewriting(Mixer(lm.head, *parts, self.alpha, self.mixing))
