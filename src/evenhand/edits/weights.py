"""New values for chosen weight vectors."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from evenhand.core.progress import log
from evenhand.models.engine.narrow import widen
from evenhand.models.model import LM
from evenhand.models.placement import name_of
from evenhand.models.vectors import ParameterPartition

_ROUNDING_ALLOWED = 0.1


@dataclass(frozen=True, eq=False)
class Vectors:
    """Values for some vectors of one parameter. Values, not differences, so that undo is exact."""

    cut: ParameterPartition
    indices: Tensor
    values: Tensor

    @classmethod
    def read(cls, lm: LM, cut: ParameterPartition, indices: Tensor) -> "Vectors":
        """Return a float32 copy of the values that the model now holds at these indices."""
        weights = cut.view(lm.model.get_parameter(cut.name).detach())
        return cls(cut, indices, weights.index_select(0, indices.to(weights.device)).float())

    def write(self, lm: LM) -> None:
        widen(lm.model.get_submodule(self.cut.name.rpartition(".")[0]))
        self.write_into(lm.model.get_parameter(self.cut.name).detach())
        torch.clear_autocast_cache()  # or a caller's autocast goes on with the old values

    def write_into(self, parameter: Tensor) -> None:
        weights = self.cut.view(parameter)
        weights[self.indices.to(weights.device)] = self.values.to(weights)

    def stored(self) -> tuple[Any, ...]:
        """Return the vectors as plain data, from which `restored` rebuilds them."""
        return astuple(self.cut), self.indices, self.values

    @classmethod
    def restored(cls, stored: tuple[Any, ...]) -> "Vectors":
        cut, indices, values = stored
        return cls(ParameterPartition(*cut), indices, values)


def changed(now: Iterable[Vectors], before: Iterable[Vectors]) -> list[Vectors]:
    """Return a copy, on the CPU, of the vectors whose values differ from before."""
    found = []
    for new, old in zip(now, before, strict=True):
        if (differs := (new.values != old.values).flatten(1).any(1).cpu()).any():
            found.append(Vectors(new.cut, new.indices[differs], new.values[differs].cpu()))
    return found


@contextmanager
def written(lm: LM, vectors: Iterable[Vectors]) -> Iterator[None]:
    """Write `vectors` in order, and put the old values back on the way out."""
    with ExitStack() as undo:
        for new in vectors:
            old = Vectors.read(lm, new.cut, new.indices)
            dtype = lm.model.get_parameter(new.cut.name).dtype
            # On the CPU, since a GPU has less room.
            undo.callback(replace(old, values=old.values.to("cpu", dtype)).write, lm)
            new.write(lm)
        yield


class WeightEditor:
    """A context in which a method changes a model's weights.

    Each vector is remembered when it is first touched, and put back when the block ends.
    """

    def __init__(self, lm: LM) -> None:
        self.lm = lm
        self.originals: list[Vectors] = []
        self._touched: dict[ParameterPartition, Tensor] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for original in self.originals:
            original.write(self.lm)

    def take(self, cut: ParameterPartition, indices: Tensor) -> Vectors:
        """Return a copy of some vectors, which may from now on be overwritten in the model."""
        touched = self._touched.setdefault(cut, indices.new_zeros(cut.count, dtype=torch.bool))
        if len(fresh := indices[~touched[indices]]):
            self.originals.append(Vectors.read(self.lm, cut, fresh))
            touched[fresh] = True
        return Vectors.read(self.lm, cut, indices)

    def take_all(self, cuts: Iterable[ParameterPartition]) -> None:
        for cut in cuts:
            self.take(cut, torch.arange(cut.count))

    def add(
        self, cut: ParameterPartition, indices: Tensor, direction: Tensor, scale: float
    ) -> Tensor:
        """Add `direction * scale` to some vectors, and return their new values."""
        vectors = self.take(cut, indices)
        vectors.values.add_(direction * scale)
        vectors.write(self.lm)
        return vectors.values

    def changed(self) -> list[Vectors]:
        """Return a copy of the vectors that now differ from the original."""
        now = (Vectors.read(self.lm, old.cut, old.indices) for old in self.originals)
        return changed(now, self.originals)

    def state_dict(self) -> dict[str, Any]:
        return {"changed": [vectors.stored() for vectors in self.changed()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for vectors in map(Vectors.restored, state["changed"]):
            self.take(vectors.cut, vectors.indices)
            vectors.write(self.lm)


def lost_to_rounding(lm: LM, vectors: Iterable[Vectors], dtype: torch.dtype) -> float:
    """Return by what share of its size `dtype` moves an edit, or 0 if that is too little to matter.

    `lm` must hold the original values.
    """
    change = error = 0.0
    for new in vectors if dtype != torch.float32 else ():
        old = Vectors.read(lm, new.cut, new.indices).values.cpu()
        rounded = new.values.to(dtype).float() - old.to(dtype).float()
        change += float((new.values - old).square().sum())
        error += float((rounded - (new.values - old)).square().sum())
    return math.sqrt(error / change) if error > _ROUNDING_ALLOWED**2 * change else 0.0


def warn_of_rounding(lm: LM, vectors: Iterable[Vectors], dtype: torch.dtype) -> None:
    if share := lost_to_rounding(lm, vectors, dtype):
        log.warning(
            "Rounding to %s moves this edit by %.0f%% of its own size: measure the result, or use "
            "float32.",
            *(name_of(dtype), 100 * share),
        )
