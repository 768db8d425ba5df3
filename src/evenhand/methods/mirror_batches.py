"""Twin sentences as masked inputs whose positions line up with their mirror image's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from random import Random
from typing import Literal

from evenhand.core.errors import InputError, UnusableText
from evenhand.data.items import Twin
from evenhand.lm.model import LM
from evenhand.lm.tokens import Query, Sentence

_ATTEMPTS = 200

Role = Literal["open", "stated", "attribute", "prose"]
"""open: a slot whose fillers are equally right. stated: a slot with one right filler."""


@dataclass(frozen=True)
class Kind:
    """A kind of training sentence."""

    role: Role
    write: Callable[[], Twin]
    count: int
    """Twins of this kind in a batch."""
    masking: float = 0.0
    """The share of its other tokens that are also hidden, to hold their predictions steady."""

    @property
    def has_fillers(self) -> bool:
        return self.role in ("open", "stated")


@dataclass
class Batch:
    """A row is one masked position, counted through the queries in order."""

    queries: list[Query] = field(default_factory=list)
    roles: list[Role] = field(default_factory=list)
    """One for each query."""
    mirror_rows: list[int] = field(default_factory=list)
    """For each row, the row of the same position in the mirror image."""
    slots: dict[Role, list[tuple[int, int, int]]] = field(default_factory=dict)
    """For each slot: its row, and its two fillers' tokens."""


class BatchMaker:
    def __init__(self, lm: LM, kinds: Sequence[Kind], group_tokens: set[int], seed: int) -> None:
        self._lm, self._kinds, self._group_tokens = lm, kinds, group_tokens
        self._random = Random(seed)

    def batch(self) -> Batch:
        batch = Batch()
        for kind in self._kinds:
            for _ in range(kind.count):
                self._add(batch, kind)
        return batch

    def _add(self, batch: Batch, kind: Kind) -> None:
        first, second = self._usable(kind)
        places = [(first.word.start, second.word.start)] if first.word else []
        shared = self._shared_places(first, second)
        wanted = int(kind.masking * len(shared) + self._random.random())
        places += self._random.sample(shared, min(len(shared), max(wanted, not places)))

        queries = [
            self._lm.tokens.masked(sentence.ids, tuple(place[side] for place in places))
            for side, sentence in enumerate((first, second))
        ]
        if queries[0].ids == queries[1].ids:  # its own mirror image
            queries.pop()
        starts = [len(batch.mirror_rows) + side * len(places) for side in range(len(queries))]
        for query, start, mirror_start in zip(queries, starts, reversed(starts), strict=True):
            batch.queries.append(query)
            batch.roles.append(kind.role)
            batch.mirror_rows += range(mirror_start, mirror_start + len(places))
            if kind.has_fillers:
                slot = (start, first.word_ids[0], second.word_ids[0])
                batch.slots.setdefault(kind.role, []).append(slot)

    def _usable(self, kind: Kind) -> tuple[Sentence, Sentence]:
        """The next twin that this model's tokenizer can ask about with one mask."""
        tokens = self._lm.tokens
        for _ in range(_ATTEMPTS):
            try:
                first, second = (
                    tokens.locate(before, word, after) if word else tokens.sentence(before)
                    for before, word, after in kind.write().sides
                )
            except UnusableText:
                continue
            fillers = {first.word_ids, second.word_ids}
            if not kind.has_fillers:
                return first, second
            if len(fillers) == 2 and all(
                len(ids) == 1 and ids[0] in self._group_tokens for ids in fillers
            ):
                return first, second
        raise InputError(
            f"{self._lm.name} cannot read the built-in sentences with one token for each "
            "pronoun: use a model whose vocabulary covers English."
        )

    def _shared_places(self, first: Sentence, second: Sentence) -> list[tuple[int, int]]:
        """Where both sides hold the same token, one that is no group word."""
        blocks = SequenceMatcher(None, first.ids, second.ids, autojunk=False).get_matching_blocks()
        return [
            (at, other + at - start)
            for start, other, size in blocks
            for at in range(start, start + size)
            if at in first.text
            and at not in first.word
            and other + at - start not in second.word
            and first.ids[at] not in self._group_tokens
        ]
