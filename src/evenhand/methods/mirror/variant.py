"""A variant holds what differs in `mirror` between kinds of model: the cases and the readout."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Attribute
from evenhand.edits import Vectors
from evenhand.methods.base import Job
from evenhand.methods.contrast import Contrast
from evenhand.methods.distil.loop import Course
from evenhand.models.model import LM
from evenhand.models.vectors import ParameterPartition


@dataclass(frozen=True)
class Variant(ABC):
    lm: LM
    file: UserFile | None
    """This file holds the user's text, if they gave some."""
    wide: bool = True
    """Whether to train on more kinds of text, where the variant has those."""

    layers_spared: ClassVar[float]
    """No vector is trained in this share of the layers, counted from the bottom."""
    strengths: ClassVar[tuple[float, ...]] = (1.0, 0.9, 0.8, 0.7, 0.5)
    """The quality guard chooses among these shares of the trained edit."""

    @abstractmethod
    def check(self, attribute: Attribute) -> None:
        """Refuse an attribute or a text that cannot be trained on."""

    @abstractmethod
    def contrasts(self, attribute: Attribute, count: int) -> list[Contrast]:
        """Return the items on which vectors are ranked."""

    @abstractmethod
    def course(self, job: Job, attribute: Attribute, steps: int, traits: bool) -> Course: ...

    def step_size(self, cut: ParameterPartition) -> float:
        """Return the factor on the learning rate for one parameter."""
        return 1.0

    def fixed(self, attributes: Sequence[Attribute], most: float) -> list[Vectors]:
        """Return up to `most` vectors that are set without training."""
        return []
