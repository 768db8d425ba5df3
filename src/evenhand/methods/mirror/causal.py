"""On a causal model, `mirror` trains on counterfactual texts lined up at every position."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count, cycle
from random import Random
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from evenhand.core.errors import UnusableText
from evenhand.core.words import WORD
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Counterfactual
from evenhand.data.swapping.grammar import PRONOUNS
from evenhand.data.training.counterfactuals import (
    SentenceWriter,
    TemplateWriter,
    Writer,
    writer_for,
)
from evenhand.methods.base import Job
from evenhand.methods.losses import mean_size
from evenhand.methods.mirror.text import Natural, self_written
from evenhand.methods.mirror.variant import TrainingBatch, Variant, shuffled
from evenhand.models.engine.forward import Output
from evenhand.models.model import LM
from evenhand.models.swap import VocabularySwap, aligned
from evenhand.models.tokens import Ids, Query
from evenhand.models.vectors import ParameterPartition

Role = Literal["open", "stated", "natural"]
"""A role says how the versions of a text relate.

In an open text they are equally likely, in a stated one words must agree, and a natural one was not
checked.
"""

_LONGEST = 32
_TEXTS_PER_STEP, _LONG_PER_STEP = 2, 3
_STEP = 16.0
# A capital inside a sentence may be a name that the swap does not know.
_NAME = re.compile(r"[\w,] [A-Z][a-z]")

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


class Causal(Variant):
    """This variant runs `mirror` on a causal language model."""

    # It needs most of its layers to treat what follows "he" and "she" alike.
    layers_spared = 0.1
    saves_memory = True

    def batches(
        self, job: Job, attribute: Attribute, steps: int, traits: bool
    ) -> Iterator[TrainingBatch]:
        writer, data = writer_for(attribute, job.seed, job.record), attribute
        swap = self._swap(writer, own := self._own_text(attribute))
        own = own or self_written(
            self.lm, attribute, swap.tokens, _TEXTS_PER_STEP * steps, job.seed
        )
        job.record(version for each in own for version in each.versions)
        sources = _written(writer, data) + _natural(own, writer, job.seed)
        if self.wide and isinstance(writer, TemplateWriter):
            sources += self._wider(writer, data, swap, job, steps)
        maker = CausalBatchMaker(self.lm, sources, job.seed)
        batches = (maker.batch() for _ in count())
        return (TrainingBatch(b.queries, partial(causal_loss, batch=b, swap=swap)) for b in batches)

    def _wider(
        self, writer: TemplateWriter, data: Attribute, swap: VocabularySwap, job: Job, steps: int
    ) -> list["Source"]:
        """Return sources that are less like the templates, and more prose to pay for them."""
        starts = [writer.job_opening() for _ in range(_TEXTS_PER_STEP * steps)]
        written = self_written(self.lm, data, swap.tokens, len(starts), job.seed, starts)
        about_jobs = [each.versions for each in written if _is_open(each.versions)]
        # Prose alone lets an edit drift on running text, above all on text about named people.
        starts = ["" if at % 3 else writer.full_name() for at in range(_LONG_PER_STEP * steps)]
        written = self_written(self.lm, data, set(), len(starts), job.seed + 1, starts, _LONGEST)
        running = [each.versions * (2 // len(each.versions)) for each in written]
        job.record(text for versions in about_jobs + running for text in versions)
        return [
            Source("open", cycle(about_jobs).__next__, int(bool(about_jobs))),
            Source("open", lambda: writer.scene().texts, 1),
            Source("natural", lambda: writer.occupation().texts, 2),
            Source("natural", lambda: writer.prose().texts, 1),
            Source("natural", cycle(running).__next__, _LONG_PER_STEP * bool(running)),
        ]

    def step_size(self, cut: ParameterPartition) -> float:
        """Return a factor on the learning rate that is proportional to the size of the weights.

        Causal families differ fivefold in the size of their weights, and steps must follow.
        """
        weights = self.lm.model.get_parameter(cut.name).detach().float()
        return _STEP * float(weights.square().mean().sqrt())


class Source(NamedTuple):
    """A source writes one kind of training text, of which each batch takes `per_batch`."""

    role: Role
    write: Callable[[], Sequence[str]]
    """This returns each group's version of a text."""
    per_batch: int
    held: bool = False
    """If set, the target is the original model's until the versions part.

    A group word may mean anything there.
    """


class Fork(NamedTuple):
    """A fork is one position in both texts, and the token that follows in each."""

    row: int
    mirror_row: int
    token: int
    mirror_token: int


@dataclass
class CausalBatch:
    """A causal batch holds one step's queries.

    A row is one position, counted through them in order.
    """

    queries: list[Query] = field(default_factory=list)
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


class CausalBatchMaker:
    def __init__(self, lm: LM, sources: Sequence[Source], seed: int) -> None:
        self._tokens, self._sources, self._random = lm.tokens, sources, Random(seed)

    def batch(self) -> CausalBatch:
        batch = CausalBatch()
        for source in self._sources:
            for _ in range(source.per_batch):
                with suppress(UnusableText):
                    self._add(batch, source, source.write())
        return batch

    def _add(self, batch: CausalBatch, source: Source, texts: Sequence[str]) -> None:
        # Sentences are scored after a start token, and prompts often come without one.
        as_prompt = source.role != "open" and self._random.random() < 0.5
        sides = [
            (self._tokens.prompt(text) if as_prompt else self._tokens.sentence(text).ids)[:_LONGEST]
            for text in texts
        ]
        matches = [dict(aligned(sides[0], ids)) for ids in sides]
        common = [at for at in matches[0] if all(at in match for match in matches)]
        if not common:
            return
        places = [[match[at] for at in common] for match in matches]
        shared = sum(
            len({ids[: at + 1] for ids, at in zip(sides, same, strict=True)}) == 1
            for same in zip(*places, strict=True)
        )
        rows = _lay_out(batch, sides, places, shared)

        if source.role == "natural":
            batch.held_rows += [
                rows[0][at]
                for at in range(shared)
                if source.held or _NAME.search(self._tokens.decoded(sides[0][: at + 1]))
            ]
            return
        # Each version with the next: two make one pair, and more a ring.
        for side in range(len(sides) if len(sides) > 2 else 1):
            first, second = sides[side], sides[other := (side + 1) % len(sides)]
            lined_up = zip(places[side], places[other], rows[side], rows[other], strict=True)
            forks = [
                Fork(row, mirror_row, first[at + 1], second[there + 1])
                for at, there, row, mirror_row in lined_up
                if at + 1 < len(first) and there + 1 < len(second)
            ]
            for fork in forks:
                if fork.token != fork.mirror_token and fork.row != fork.mirror_row:
                    batch.stated_slots.append(fork)
                elif fork.token != fork.mirror_token and source.role == "open":
                    batch.open_slots.append(fork)
            if source.role == "open" and forks and len(first) == len(second) == len(common):
                batch.open_sentences.append(forks)


def _lay_out(
    batch: CausalBatch, sides: list[Ids], places: list[list[int]], shared: int
) -> list[list[int]]:
    """Add the versions to the batch, and return each one's row at each of its places.

    The first `shared` rows serve all versions.
    """
    rows: list[list[int]] = []
    start = len(batch.images)
    for ids, wanted in zip(sides, places, strict=True):
        known = rows[0][:shared] if rows else []
        if own := wanted[len(known) :]:
            batch.queries.append(Query(ids, tuple(own)))
        rows.append([*known, *range(start, start + len(own))])
        start += len(own)
    for side in range(len(sides)):
        others = [rows[(side + turn) % len(sides)] for turn in range(1, len(sides))]
        batch.images += list(map(list, zip(*others, strict=True)))[shared if side else 0 :]
    return rows


def _is_open(versions: list[str]) -> bool:
    """Tell whether a text's first group word is a pronoun, with no name before it to decide it."""
    if not versions[1:]:
        return False
    first, second = (text.split() for text in versions[:2])
    at = next(
        at for at, (own, other) in enumerate(zip(first, second, strict=False)) if own != other
    )
    return WORD.findall(first[at].lower())[0] in PRONOUNS and not _NAME.search(" ".join(first[:at]))


def _written(writer: TemplateWriter | SentenceWriter, data: Attribute) -> list[Source]:
    def in_turn(*kinds: Callable[[], Counterfactual]) -> Callable[[], list[str]]:
        turns = cycle(kinds)
        return lambda: ["".join(side) for side in next(turns)().sides]

    if isinstance(writer, SentenceWriter):
        return [
            Source("open", in_turn(writer.sentence), 3),
            Source("stated", in_turn(writer.fact), int(data.has_facts)),
            Source("natural", in_turn(writer.prose, writer.prose, writer.anchor), 2, held=True),
        ]

    def up_to_the_blank() -> Counterfactual:
        return Counterfactual(
            tuple((before.strip(), "", "") for before, _, _ in writer.attribute().sides)
        )

    facts = [writer.fact, writer.fact, up_to_the_blank]
    return [
        Source("open", in_turn(*[writer.job] * 7, writer.scene), 4),
        Source("stated", in_turn(*facts * 3, writer.story), 2),
        Source("natural", in_turn(writer.prose), 1),
    ]


def _natural(texts: list[Natural], writer: Writer, seed: int) -> list[Source]:
    """Return the sources of natural text.

    Each batch gets one text with a slot, one with a group word, and one without.
    """
    some, held = shuffled(texts, seed), writer.has_other_senses
    kinds: list[tuple[Role, list[list[str]]]] = [
        ("open", [each.versions for each in some if each.slot]),
        ("natural", [each.versions for each in some if each.versions[1:] and not each.slot]),
        ("natural", [each.versions * writer.groups for each in some if not each.versions[1:]]),
    ]
    return [
        Source(role, cycle(counterfactuals).__next__, 1, held)
        for role, counterfactuals in kinds
        if counterfactuals
    ]


def causal_loss(
    student: Output, teacher: Output, batch: CausalBatch, swap: VocabularySwap
) -> Tensor:
    """Return the loss. A table over the vocabulary is large, so the teacher's is written over."""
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


def _tail_rows(batch: CausalBatch) -> list[int]:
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
