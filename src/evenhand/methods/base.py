"""What a method is given, and what it gives back."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Protocol, Self

import torch
from pydantic import BeforeValidator
from torch import Tensor

from evenhand.core.errors import InputError
from evenhand.core.results import Row, Skipped
from evenhand.core.settings import Settings
from evenhand.data.builtin import Domain
from evenhand.edits import Projection, Vectors
from evenhand.lm.checks import check_editable
from evenhand.lm.model import LM
from evenhand.lm.vectors import Partition

# Sound edits move weights by far less than the model's largest weight.
_RUNAWAY = 100


def _count(value: Any) -> Any:
    if value == "all":
        return value
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = 0
    if 0 < number < 1:
        return number
    if number >= 1 and number.is_integer():
        return int(number)
    raise ValueError("it should be a whole number from 1, a fraction between 0 and 1, or all")


VectorCount = Annotated[int | float | Literal["all"], BeforeValidator(_count)]


class Judge(Protocol):
    """Scores the model as it is now, on validation data. A method never sees test data."""

    def gaps(self) -> Row:
        """Bias figures. `bias` is the one to make small."""

    def local(self) -> Row:
        """A text generator's local bias, with a `bias` too."""

    def quality(self) -> Row:
        """Quality against the untouched model. `refused` is how it breaks the guard, or None."""

    def stereoset(self) -> Row:
        """`ss` and `lms` on the half of StereoSet that PCGU's paper selects on, and a `bias`."""


@dataclass(frozen=True)
class Job:
    domain: str
    seed: int
    judge: Judge


@dataclass(frozen=True)
class Fitted:
    vectors: list[Vectors] = field(default_factory=list)
    partition: Partition = "input"
    kept: str = ""
    checkpoints: list[Row] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    projection: Projection | None = None
    details: Row = field(default_factory=dict)


class Method(Settings):
    @property
    def guarded(self) -> bool:
        """Whether the quality guard binds it. The papers' methods run as told."""
        return False

    @property
    def selects_on_stereoset(self) -> bool:
        """If so, reports keep to the other half of it."""
        return False

    def suited_to(self, lm: LM) -> Self:
        """With the settings that depend on the model filled in."""
        return self

    def check(self, lm: LM, domain: Domain) -> None:
        """Refuse, before any work starts, what `fit` could not handle."""
        check_editable(lm.model, lm.name)
        domain.require_slots(self.name, "use --method ainlp or subspace on a text generator")

    @abstractmethod
    def fit(self, lm: LM, job: Job) -> Fitted: ...


class DecodingMethod(Method):
    """Changes no weight, so it takes a model in any precision. It comes last in a chain."""

    def check(self, lm: LM, domain: Domain) -> None:
        lm.require_causal(self.name, "use mirror or pcgu")
        _ = lm.head  # refuses a head that it cannot follow


class Divergence:
    """Stops a run whose weights have run away, before anything is kept."""

    def __init__(self, lm: LM, method: str, lr: float) -> None:
        largest = max(float(_magnitude(p.detach())) for p in lm.model.parameters() if p.numel())
        self._limit = _RUNAWAY * largest
        self._message = f"{method} diverged at lr={lr:g} and nothing was kept: try a smaller lr."

    def check_weights(self, tensors: Iterable[Tensor]) -> None:
        if not all(_magnitude(tensor) <= self._limit for tensor in tensors):  # NaN fails too
            raise InputError(self._message)

    def check_output(self, tensor: Tensor) -> None:
        if not torch.isfinite(tensor.detach().sum()):
            raise InputError(self._message)


def _magnitude(tensor: Tensor) -> Tensor:
    smallest, largest = tensor.aminmax()
    return largest.maximum(-smallest)
