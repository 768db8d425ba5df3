"""A readout is all that `distil` knows of a kind of output."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from torch import Tensor

from evenhand.core.errors import UnusableText
from evenhand.data.items import Case
from evenhand.models.engine.forward import Output
from evenhand.models.model import LM


@dataclass
class Batch:
    """One step's inputs. A row is one prediction, counted through the inputs in order."""

    inputs: list[Any] = field(default_factory=list)
    taught: list[Any] = field(default_factory=list)
    """The teacher's inputs, if they are not the student's. No layer may then be spared."""


B = TypeVar("B", bound=Batch)


class Readout(ABC, Generic[B]):
    """It turns cases into a model's inputs, and says how far the output is from its target."""

    lm: LM
    empty: type[B]

    def lay_out(self, cases: Iterable[Case]) -> B:
        """Return the batch of those cases that the model can read."""
        batch = self.empty()
        for case in cases:
            with suppress(UnusableText):
                self.add(case, batch)
        return batch

    @abstractmethod
    def add(self, case: Case, batch: B) -> None:
        """Add a case's inputs, and note what their rows are to do."""

    def read(self, inputs: Sequence[Any]) -> Output:
        return self.lm.forward(inputs)

    @abstractmethod
    def distance(self, student: Output, teacher: Output, batch: B) -> Tensor:
        """Return the loss. It may write over the teacher's output, which is large."""
