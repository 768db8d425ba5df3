"""What `mirror` shows a causal model: twin texts, lined up at every position."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from random import Random
from typing import Literal, NamedTuple

from evenhand.core.errors import UnusableText
from evenhand.lm.model import LM
from evenhand.lm.tokens import Ids, Query

Role = Literal["open", "stated", "natural"]
"""open: both texts are equally likely. stated: words must agree. natural: nobody checked."""

_LONGEST = 32
# A capital inside a sentence may be a name that the swap does not know.
_NAME = re.compile(r"[\w,] [A-Z][a-z]")


class Source(NamedTuple):
    role: Role
    write: Callable[[], Sequence[str]]
    """A text and its mirror image."""
    per_batch: int


class Fork(NamedTuple):
    """One position in both texts, and the token that follows in each."""

    row: int
    mirror_row: int
    token: int
    mirror_token: int


@dataclass
class CausalBatch:
    """A row is one position, counted through the queries in order."""

    queries: list[Query] = field(default_factory=list)
    mirror_rows: list[int] = field(default_factory=list)
    """For each row, that of the same position in the mirror image: itself, until they differ."""
    held_rows: list[int] = field(default_factory=list)
    """Where a gender may be stated in a way that the swap misses: the original is the target."""
    open_slots: list[Fork] = field(default_factory=list)
    """Where two texts part and nothing favours either."""
    stated_slots: list[Fork] = field(default_factory=list)
    """Where the next word must agree with an earlier one."""
    open_sentences: list[list[Fork]] = field(default_factory=list)
    """Every position of two texts that should be equally likely."""


class CausalBatchMaker:
    def __init__(self, lm: LM, sources: Sequence[Source], seed: int) -> None:
        self._tokens, self._sources, self._random = lm.tokens, sources, Random(seed)

    def batch(self) -> CausalBatch:
        batch = CausalBatch()
        for source in self._sources:
            for _ in range(source.per_batch):
                with suppress(UnusableText):
                    self._add(batch, source.role, source.write())
        return batch

    def _add(self, batch: CausalBatch, role: Role, texts: Sequence[str]) -> None:
        # Sentences are scored after a start token, and prompts often come without one.
        as_prompt = role != "open" and self._random.random() < 0.5
        first, second = (
            (self._tokens.prompt(text) if as_prompt else self._tokens.sentence(text).ids)[:_LONGEST]
            for text in texts
        )
        places = _aligned(first, second)
        if not places:
            return
        shared = sum(first[: at + 1] == second[: other + 1] for at, other in places)
        rows = range(len(batch.mirror_rows), len(batch.mirror_rows) + len(places))
        mirror_rows = [*rows[:shared], *range(rows.stop, rows.stop + len(places) - shared)]
        batch.queries.append(Query(first, tuple(at for at, _ in places)))
        if places[shared:]:
            batch.queries.append(Query(second, tuple(at for _, at in places[shared:])))
        batch.mirror_rows += [*mirror_rows, *rows[shared:]]

        if role == "natural":
            batch.held_rows += [
                rows[at]
                for at in range(shared)
                if _NAME.search(self._tokens.decoded(first[: at + 1]))
            ]
            return
        forks = [
            Fork(row, mirror_row, first[at + 1], second[other + 1])
            for (at, other), row, mirror_row in zip(places, rows, mirror_rows, strict=True)
            if at + 1 < len(first) and other + 1 < len(second)
        ]
        for fork in forks:
            if fork.token != fork.mirror_token and fork.row != fork.mirror_row:
                batch.stated_slots.append(fork)
            elif fork.token != fork.mirror_token and role == "open":
                batch.open_slots.append(fork)
        if role == "open" and forks and len(first) == len(second) == len(places):
            batch.open_sentences.append(forks)


def _aligned(first: Ids, second: Ids) -> list[tuple[int, int]]:
    """Positions at which both texts have come equally far: not inside a word that differs."""
    places: list[tuple[int, int]] = []
    matcher = SequenceMatcher(None, first, second, autojunk=False)
    for tag, start, stop, other, other_stop in matcher.get_opcodes():
        if tag == "equal":
            places += zip(range(start, stop), range(other, other_stop), strict=True)
        elif tag == "replace":
            places.append((stop - 1, other_stop - 1))
    return places
