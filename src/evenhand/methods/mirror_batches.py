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
    held: bool = False
    """Its target is the original, also at its group words: there they may mean something else."""

    @property
    def has_fillers(self) -> bool:
        return self.role in ("open", "stated")


@dataclass
class Batch:
    """A row is one masked position, counted through the queries in order."""

    queries: list[Query] = field(default_factory=list)
    roles: list[Role] = field(default_factory=list)
    """One for each query."""
    images: list[list[int]] = field(default_factory=list)
    """For each row, the rows of the same position in its mirror images."""
    held_rows: list[int] = field(default_factory=list)
    slots: dict[Role, list[tuple[int, ...]]] = field(default_factory=dict)
    """For each slot: its row, and its fillers' tokens."""
    attribute_rows: list[int] = field(default_factory=list)
    """Where any word may describe a person of a stated group."""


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
        sentences = self._usable(kind)
        first, groups = sentences[0], len(sentences)
        places = [tuple(each.word.start for each in sentences)] if first.word else []
        if kind.held:
            places += [(at,) * groups for at in first.text if first.ids[at] in self._group_tokens]
        shared = self._shared_places(sentences)
        wanted = int(kind.masking * len(shared) + self._random.random())
        places += self._random.sample(shared, min(len(shared), max(wanted, not places)))
        if not places:
            return

        queries = [
            self._lm.tokens.masked(sentence.ids, tuple(place[side] for place in places))
            for side, sentence in enumerate(sentences)
        ]
        if len({query.ids for query in queries}) == 1:  # its own mirror image
            del queries[1:]
        starts = [len(batch.images) + side * len(places) for side in range(len(queries))]
        for side, (query, start) in enumerate(zip(queries, starts, strict=True)):
            batch.queries.append(query)
            batch.roles.append(kind.role)
            others = [starts[(side + turn) % len(starts)] for turn in range(1, groups)]
            batch.images += [[other + n for other in others] for n in range(len(places))]
            rows = range(start, start + len(places))
            batch.held_rows += rows if kind.held else ()
            batch.attribute_rows += rows if kind.role == "attribute" else ()
            if kind.has_fillers:
                slot = (start, *(each.word_ids[0] for each in sentences))
                batch.slots.setdefault(kind.role, []).append(slot)

    def _usable(self, kind: Kind) -> list[Sentence]:
        """The next twin that this model's tokenizer can ask about with one mask."""
        tokens = self._lm.tokens
        for _ in range(_ATTEMPTS):
            try:
                sentences = [
                    tokens.locate(before, word, after) if word else tokens.sentence(before)
                    for before, word, after in kind.write().sides
                ]
            except UnusableText:
                continue
            fillers = {each.word_ids for each in sentences}
            if not kind.has_fillers:
                return sentences
            if len(fillers) == len(sentences) and all(
                len(ids) == 1 and ids[0] in self._group_tokens for ids in fillers
            ):
                return sentences
        raise InputError(
            f"{self._lm.name} cannot read the training sentences with one token for each group "
            "word: use a model whose vocabulary covers them, or commoner words in the slots."
        )

    def _shared_places(self, sentences: list[Sentence]) -> list[tuple[int, ...]]:
        """Where all sides hold the same token, one that is no group word."""
        first = sentences[0]
        matches = [_matching(first, each) for each in sentences]
        return [
            tuple(match[at] for match in matches)
            for at in first.text
            if all(at in match for match in matches) and first.ids[at] not in self._group_tokens
        ]


def _matching(first: Sentence, second: Sentence) -> dict[int, int]:
    """Each position of `first` that has its like in `second`, outside the asked word."""
    blocks = SequenceMatcher(None, first.ids, second.ids, autojunk=False).get_matching_blocks()
    pairs = ((start + n, other + n) for start, other, size in blocks for n in range(size))
    return {at: other for at, other in pairs if other not in second.word}
