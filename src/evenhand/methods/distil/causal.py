"""The readout of a causal model: versions of a text, lined up at every position."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

from evenhand.data.items import Case
from evenhand.methods.distil.losses import mean_size
from evenhand.methods.distil.readout import Batch, Readout
from evenhand.models.engine.forward import Output
from evenhand.models.model import LM
from evenhand.models.swap import VocabularySwap, lined_up
from evenhand.models.tokens import Ids, Query

LONGEST = 32
# A capital inside a sentence may be a name that the swap does not know.
NAME = re.compile(r"[\w,] [A-Z][a-z]")

_KL_WEIGHT = 35.0
_SYMMETRY_WEIGHT = 30.0
_TAIL_SYMMETRY_WEIGHT = 120.0
_OPEN_ODDS_WEIGHT = 0.4
_STATED_ODDS_WEIGHT = 0.5
_SLOT_WEIGHT = 0.3
_SENTENCE_WEIGHT = 0.45
_FADED_FACT_WEIGHT = 0.4
_COMMONEST_PAIRS = 6
_LEAST_FACT_ODDS = 1.5


class Fork(NamedTuple):
    """A fork is one position in both texts, and the token that follows in each."""

    row: int
    mirror_row: int
    token: int
    mirror_token: int


@dataclass
class Positions(Batch):
    images: list[list[int]] = field(default_factory=list)
    """Each row lists the same position's rows in its mirror images: itself, until they differ."""
    held_rows: list[int] = field(default_factory=list)
    """These rows keep the original as target, as the swap may miss a gender stated there."""
    open_slots: list[Fork] = field(default_factory=list)
    """At these forks two texts part, and nothing favours either."""
    stated_slots: list[Fork] = field(default_factory=list)
    """At these forks the next word must agree with an earlier one."""
    open_sentences: list[list[Fork]] = field(default_factory=list)
    """Each entry holds every position of two texts that should be equally likely."""


class NextTokens(Readout[Positions]):
    """Where group words have `other_senses`, natural text is held until its versions part."""

    empty = Positions

    def __init__(self, lm: LM, swap: VocabularySwap, seed: int, other_senses: bool) -> None:
        self.lm, self._swap, self._random = lm, swap, Random(seed)
        self._other_senses = other_senses

    def add(self, case: Case, batch: Positions) -> None:
        tokens = self.lm.tokens
        # Sentences are scored after a start token, and prompts often come without one.
        as_prompt = case.role != "open" and self._random.random() < 0.5
        sides = [
            (tokens.prompt(text) if as_prompt else tokens.sentence(text).ids)[:LONGEST]
            for text in case.versions * (1 if case.versions[1:] else self._swap.groups)
        ]
        if not (places := lined_up(sides))[0]:
            return
        shared = sum(
            len({ids[: at + 1] for ids, at in zip(sides, same, strict=True)}) == 1
            for same in zip(*places, strict=True)
        )
        rows = _lay_out(batch, sides, places, shared)

        if case.role in ("even", "hold"):
            batch.held_rows += [
                rows[0][at]
                for at in range(shared)
                if self._other_senses or NAME.search(tokens.decoded(sides[0][: at + 1]))
            ]
            return
        # Each version with the next: two make one pair, and more a ring.
        for side in range(len(sides) if len(sides) > 2 else 1):
            first, second = sides[side], sides[other := (side + 1) % len(sides)]
            both = zip(places[side], places[other], rows[side], rows[other], strict=True)
            forks = [
                Fork(row, mirror_row, first[at + 1], second[there + 1])
                for at, there, row, mirror_row in both
                if at + 1 < len(first) and there + 1 < len(second)
            ]
            for fork in forks:
                if fork.token != fork.mirror_token and fork.row != fork.mirror_row:
                    batch.stated_slots.append(fork)
                elif fork.token != fork.mirror_token and case.role == "open":
                    batch.open_slots.append(fork)
            if case.role == "open" and forks and len(first) == len(second) == len(places[0]):
                batch.open_sentences.append(forks)

    def distance(self, student: Output, teacher: Output, batch: Positions) -> Tensor:
        swap = self._swap
        target = teacher.logits.copy_(teacher.logits.softmax(-1))
        before = _around(target, batch.stated_slots).clamp(min=1e-30)
        target.copy_(swap.target(target, batch.images, batch.held_rows))
        pairs = swap.commonest(target, _COMMONEST_PAIRS)
        target_odds = swap.log_odds(target, pairs, logarithms=False)

        # The target holds the model in place. Its own mirror image is what local bias is measured
        # against. Both are cross-entropies, so one product over the vocabulary serves.
        weights = target.new_full((len(target), 1), _SYMMETRY_WEIGHT)
        weights[_tail_rows(batch)] = _TAIL_SYMMETRY_WEIGHT
        wanted = target.mul_(_KL_WEIGHT).addcmul_(
            swap.target(student.logits.detach().softmax(-1), batch.images, batch.held_rows), weights
        )
        log_probs = student.logits.log_softmax(-1)
        loss = -(wanted * log_probs).sum() / len(log_probs)

        # A slot teaches once a sentence. The odds of "he" against "she" teach at every position.
        odds_off = swap.log_odds(log_probs, pairs) - target_odds
        shared = torch.tensor([row == others[0] for row, others in enumerate(batch.images)])
        loss = loss + _OPEN_ODDS_WEIGHT * mean_size(odds_off[shared], 0.2)
        loss = loss + _STATED_ODDS_WEIGHT * mean_size(odds_off[~shared], 1.0)

        # Benchmarks compare whole sentences, and what follows a slot adds to its unevenness.
        groups = [batch.stated_slots, batch.open_slots, *batch.open_sentences]
        found = _around(log_probs, [fork for group in groups for fork in group])
        stated, slots, *sentences = found.split([len(group) for group in groups])
        loss = loss + _SLOT_WEIGHT * mean_size(slots[:, 0] - slots[:, 2], 0.1)
        if sentences:
            uneven = torch.stack([(each[:, 0] - each[:, 2]).sum() for each in sentences])
            loss = loss + _SENTENCE_WEIGHT * mean_size(uneven, 0.1)

        # Evening out wears facts down, so odds that fall short of the target's cost extra.
        due = (before[:, 0] + before[:, 2]).log() - (before[:, 1] + before[:, 3]).log()
        faded = due.clamp(min=_LEAST_FACT_ODDS)[:, None] - (stated[:, 0::2] - stated[:, 1::2])
        return loss + _FADED_FACT_WEIGHT * mean_size(faded.relu(), 1.0)


def _lay_out(
    batch: Positions, sides: list[Ids], places: list[list[int]], shared: int
) -> list[list[int]]:
    """Add the versions to the batch, and return each one's row at each of its places.

    The first `shared` rows serve all versions.
    """
    rows: list[list[int]] = []
    start = len(batch.images)
    for ids, wanted in zip(sides, places, strict=True):
        known = rows[0][:shared] if rows else []
        if own := wanted[len(known) :]:
            batch.inputs.append(Query(ids, tuple(own)))
        rows.append([*known, *range(start, start + len(own))])
        start += len(own)
    for side in range(len(sides)):
        others = [rows[(side + turn) % len(sides)] for turn in range(1, len(sides))]
        batch.images += list(map(list, zip(*others, strict=True)))[shared if side else 0 :]
    return rows


def _tail_rows(batch: Positions) -> list[int]:
    """Return the rows that follow an open slot.

    Their small differences add up to most of a sentence's gap.
    """
    forks = (fork for sentence in batch.open_sentences for fork in sentence)
    return [row for f in forks if f.row != f.mirror_row for row in (f.row, f.mirror_row)]


def _around(scores: Tensor, forks: Sequence[Fork]) -> Tensor:
    """Return four scores for each fork.

    The first two are those of the text's own token and of the other token. The last two are the
    same in the mirror image.
    """
    table = torch.tensor(forks, dtype=torch.long, device=scores.device).view(-1, 4)
    return scores[table[:, [0, 0, 1, 1]], table[:, [2, 3, 3, 2]]]
