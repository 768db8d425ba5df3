"""New values for chosen weight vectors."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from evenhand.lm.model import LM
from evenhand.lm.vectors import Cut


@dataclass(frozen=True, eq=False)
class Vectors:
    """Values for some vectors of one parameter. Values, not differences, so that undo is exact."""

    cut: Cut
    indices: Tensor
    values: Tensor

    @classmethod
    def read(cls, lm: LM, cut: Cut, indices: Tensor) -> "Vectors":
        """A copy of what the model holds there now."""
        weights = _live(lm, cut)
        return cls(cut, indices, weights.index_select(0, indices.to(weights.device)))

    def write(self, lm: LM) -> None:
        weights = _live(lm, self.cut)
        weights.index_copy_(0, self.indices.to(weights.device), self.values.to(weights.device))


@contextmanager
def written(lm: LM, vectors: Iterable[Vectors]) -> Iterator[None]:
    """Write `vectors` in order, and put the old values back on the way out."""
    undo = []
    try:
        for new in vectors:
            undo.append(Vectors.read(lm, new.cut, new.indices))
            new.write(lm)
        yield
    finally:
        for old in reversed(undo):
            old.write(lm)


class Workbench:
    """Where a method changes a model. Each vector is remembered when it is first touched, and
    put back when the block ends."""

    def __init__(self, lm: LM) -> None:
        self.lm = lm
        self.originals: list[Vectors] = []
        self._touched: dict[Cut, Tensor] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for original in self.originals:
            original.write(self.lm)

    def take(self, cut: Cut, indices: Tensor) -> Vectors:
        """A copy of some vectors, which may from now on be overwritten."""
        touched = self._touched.setdefault(cut, indices.new_zeros(cut.count, dtype=torch.bool))
        if len(fresh := indices[~touched[indices]]):
            self.originals.append(Vectors.read(self.lm, cut, fresh))
            touched[fresh] = True
        return Vectors.read(self.lm, cut, indices)

    def take_all(self, cuts: Iterable[Cut]) -> None:
        for cut in cuts:
            self.take(cut, torch.arange(cut.count, device=self.lm.device))

    def add(self, cut: Cut, indices: Tensor, direction: Tensor, scale: float) -> Tensor:
        """Move some vectors, and return their new values."""
        vectors = self.take(cut, indices)
        vectors.values.add_(direction * scale)
        vectors.write(self.lm)
        return vectors.values

    def changed(self) -> list[Vectors]:
        """A copy of the vectors that now differ from the original."""
        found = []
        for original in self.originals:
            now = Vectors.read(self.lm, original.cut, original.indices)
            differs = (now.values != original.values).flatten(1).any(1)
            if differs.any():
                found.append(
                    Vectors(now.cut, now.indices[differs].cpu(), now.values[differs].cpu())
                )
        return found


def _live(lm: LM, cut: Cut) -> Tensor:
    return cut.view(lm.model.get_parameter(cut.name).detach())
