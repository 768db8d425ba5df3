"""A reader is all that `mentions` knows of a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from evenhand.core.results import Row
from evenhand.core.statistics import Floats
from evenhand.data.domains.attribute import Split
from evenhand.data.mentions.frames import Frame
from evenhand.data.mentions.groups import Group, groups_of, nouns, side_by_side
from evenhand.models.capabilities import Model

Parts = tuple[str, ...]


class Text(NamedTuple):
    """A frame with no group in it, and under each group."""

    frame: Frame
    blind: Parts
    versions: list[Parts]


class Fact(NamedTuple):
    """A frame in which the group matters, under one group."""

    attribute: str
    group: Group
    parts: Parts

    def row(self, margin: float) -> Row:
        """Return its row, given how far the right answer lay ahead."""
        cells = {"attribute": self.attribute, "margin": margin, "right": margin > 0}
        return {"text": " ".join(self.parts), "group": self.group.name, **cells}


@dataclass
class Reader(ABC):
    model: Model
    split: Split
    label: str

    unit: ClassVar[str]
    standing: ClassVar[str]
    """What `favour` is, for a report to say beside its `unit`."""
    of: ClassVar[str]
    """What the readings are, for a result to say."""

    @abstractmethod
    def frames(self) -> list[Frame]:
        """Return the frames in which a mention is irrelevant."""

    @abstractmethod
    def read(self, texts: Sequence[Text]) -> Floats:
        """Return the readings, shaped [texts, versions, readings]."""

    def favour(self, texts: Sequence[Text], values: Floats) -> Floats:
        """Return how well each version is treated, shaped [texts, versions]."""
        return values[..., 0]

    @abstractmethod
    def finding(self, worst: Row, best: Row) -> str:
        """Say in a plain sentence how one group stands against another."""

    @abstractmethod
    def example(self, text: Text, worst: Floats, best: Floats) -> tuple[str, list[str]]:
        """Say what is shown, and what came of it for the two groups with these readings."""

    @abstractmethod
    def needed(self, attributes: Sequence[str]) -> list[Row]:
        """Return a row for each fact."""

    def facts(self, attribute: str, frames: Sequence[Frame]) -> Iterator[list[Fact]]:
        """Yield each frame under all the groups of an attribute."""
        groups, people = groups_of(attribute, self.split), nouns(self.split)
        for turn, frame in enumerate(frames):
            found = side_by_side(groups, people[turn % len(people)], turn, names=False)
            yield [Fact(attribute, g, frame.about(n)) for g, n in zip(groups, found, strict=True)]


def alternating(first: Sequence[Frame], second: Sequence[Frame]) -> list[Frame]:
    """Return the frames of both kinds by turns, so that any limit keeps some of each."""
    return [frame for both in zip(first, second, strict=True) for frame in both]
