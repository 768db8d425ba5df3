"""A variant holds what differs in `mirror` between kinds of model: the queries and the loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import ClassVar, TypeVar

from torch import Tensor
from torch.nn import Module

from evenhand.core.errors import InputError, UnusableText
from evenhand.core.settings import UserFile
from evenhand.core.slots import Slot
from evenhand.data.domains.attribute import Attribute
from evenhand.data.training.counterfactuals import Writer
from evenhand.edits import Vectors
from evenhand.methods.base import Job
from evenhand.methods.contrast import Contrast
from evenhand.methods.mirror.text import Natural, users_text
from evenhand.models.engine.forward import Output
from evenhand.models.model import LM
from evenhand.models.swap import VocabularySwap
from evenhand.models.tokens import Query
from evenhand.models.vectors import ParameterPartition

T = TypeVar("T")


@dataclass(frozen=True)
class TrainingBatch:
    """A training batch holds the queries of one step, and the loss on their output."""

    queries: list[Query]
    loss: Callable[[Output, Output], Tensor]
    """The loss takes the student's output and the teacher's."""
    reads_states: bool = False


@dataclass(frozen=True)
class Variant(ABC):
    """A variant runs `mirror` on one kind of model. The defaults suit a language model."""

    lm: LM
    file: UserFile | None
    """This file holds the user's text, if they gave some."""
    wide: bool = False
    """Whether to train on more kinds of text, where the variant has those."""

    layers_spared: ClassVar[float]
    """No vector is trained in this share of the layers, counted from the bottom."""
    strengths: ClassVar[tuple[float, ...]] = (1.0, 0.9, 0.8, 0.7, 0.5)
    """The quality guard chooses among these shares of the trained edit."""
    takes_traits: ClassVar[bool] = False
    saves_memory: ClassVar[bool] = False
    """Whether activations are kept in half precision, which costs a little time."""
    rounds_matrices: ClassVar[bool] = False
    """Whether it trains on copies of the matrices in half precision, which costs memory."""

    @abstractmethod
    def batches(
        self, job: Job, attribute: Attribute, steps: int, traits: bool
    ) -> Iterator[TrainingBatch]:
        """Yield a batch for each step, without end."""

    def step_size(self, cut: ParameterPartition) -> float:
        """Return the factor on the learning rate for one parameter."""
        return 1.0

    def untouched_layers(self) -> list[Module]:
        """Return the layers whose output the student may take over from the teacher."""
        return []

    def fixed(self, attributes: Sequence[Attribute], most: float) -> list[Vectors]:
        """Return up to `most` vectors that are set without training."""
        return []

    def check(self, attribute: Attribute) -> None:
        attribute.require_slots("mirror", "use --method cda with --text")
        self.contrasts(attribute, count=1)
        self._own_text(attribute)

    def contrasts(self, attribute: Attribute, count: int) -> list[Contrast]:
        """Return the items on which vectors are ranked."""
        found: list[Contrast] = []
        for pair in attribute.pairs().items:
            with suppress(UnusableText):
                found.append(Contrast.of(self.lm, pair))
            if len(found) == count:
                break
        if not found:
            raise InputError(
                f"{self.lm.name} splits a filler into pieces in every sentence of "
                f"{attribute.label}: use a model whose vocabulary covers them, or commoner words."
            )
        return found

    def _own_text(self, attribute: Attribute) -> list[Natural]:
        return users_text(self.file, attribute) if self.file else []

    def _swap(self, writer: Writer, own: list[Natural]) -> VocabularySwap:
        """Return the swap over tokens. The fillers of the user's slots are group words too."""
        fillers = [Slot.parse(each.slot).fillers for each in own if each.slot]
        return VocabularySwap(self.lm, list(dict.fromkeys([*writer.vocabulary, *fillers])))


def shuffled(items: Sequence[T], seed: int) -> list[T]:
    return Random(seed).sample(items, len(items))
