"""A stream deals cases from several sources into batches, without end."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from random import Random
from typing import TypeVar

from evenhand.data.items import Case

T = TypeVar("T")


class Stream:
    """Each batch takes a fixed number of draws from every source. A draw gives some cases."""

    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self._sources: list[tuple[Iterator[Iterable[Case]], int]] = []

    def add(self, per_batch: int, *writers: Callable[[], Case]) -> None:
        """Take so many cases from these writers, in turn."""
        turns = ([write()] for write in cycle(writers))
        self._sources.append((turns, per_batch))

    def deal(self, per_batch: int, cases: Sequence[Case]) -> None:
        """Take so many of these cases, each once before any comes again."""
        self.make(min(per_batch, len(cases)), cases, lambda case: [case])

    def deal_in_turn(self, *decks: Sequence[Case]) -> None:
        """Take one case a batch, from each of these in turn."""
        self.add(1, *(partial(next, deck(each, self.random)) for each in decks))

    def make(self, per_batch: int, items: Sequence[T], make: Callable[[T], Iterable[Case]]) -> None:
        """Deal so many of these items, and take the cases that are made of each."""
        self._sources.append((map(make, deck(items, self.random)), per_batch))

    def batch(self) -> list[Case]:
        draws = (draw for source, count in self._sources for draw in islice(source, count))
        return [case for draw in draws for case in draw]


def deck(cards: Sequence[T], random: Random) -> Iterator[T]:
    """Yield the entries without end, each once in random order before any comes again."""
    while cards:
        yield from random.sample(cards, len(cards))
