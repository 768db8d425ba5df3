"""On a masked model, `mirror` trains on counterfactuals whose masked positions line up."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import partial
from itertools import count, cycle
from random import Random
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from evenhand.core.errors import InputError, UnusableText
from evenhand.core.slots import Slot
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Counterfactual
from evenhand.data.training.counterfactuals import (
    SentenceWriter,
    TemplateWriter,
    Writer,
    writer_for,
)
from evenhand.methods.base import Job
from evenhand.methods.losses import sizes
from evenhand.methods.mirror.text import Natural
from evenhand.methods.mirror.variant import TrainingBatch, Variant, shuffled
from evenhand.models.engine.forward import Output
from evenhand.models.model import LM
from evenhand.models.swap import VocabularySwap, differences
from evenhand.models.tokens import Query, Sentence
from evenhand.models.vectors import lower_layers

_ATTEMPTS = 200

Role = Literal["open", "stated", "attribute", "prose"]
"""An open slot's fillers are equally right, and a stated slot has one right filler."""

_KL_WEIGHT, _KL_WEIGHT_WITH_TRAITS = 3.0, 3.5
_SYMMETRY_WEIGHT = 1.5
_FADED_FACT_WEIGHT = 0.55
_FIRMER_FACT_WEIGHT = 0.05
_STATE_WEIGHT = 9.0


class Masked(Variant):
    """This variant runs `mirror` on a masked language model."""

    # The lower layers know what words mean. Edited, they lose the gender of rare nouns.
    layers_spared = 0.34
    strengths = (1.0, 0.95, 0.9, 0.8, 0.7)
    takes_traits = rounds_matrices = True

    def untouched_layers(self) -> list[torch.nn.Module]:
        return lower_layers(self.lm, self.layers_spared)

    def batches(
        self, job: Job, attribute: Attribute, steps: int, traits: bool
    ) -> Iterator[TrainingBatch]:
        writer, own = writer_for(attribute, job.seed, job.record), self._own_text(attribute)
        swap = self._swap(writer, own)
        kinds = _kinds(writer, attribute, traits)
        kinds += _own_kinds(self.lm, writer, own, swap, job.seed)
        maker = BatchMaker(self.lm, kinds, swap.tokens, job.seed)
        loss = partial(mirror_loss, swap=swap, traits=traits)
        batches = (maker.batch() for _ in count())
        return (TrainingBatch(b.queries, partial(loss, batch=b), True) for b in batches)


@dataclass(frozen=True)
class Kind:
    """A kind says how one sort of training sentence is written and masked."""

    role: Role
    write: Callable[[], Counterfactual]
    count: int
    """A batch holds this many counterfactuals of the kind."""
    masking: float = 0.0
    """This share of the other tokens is also masked, to hold their predictions steady."""
    held: bool = False
    """If set, the target is the original even at group words, which may mean something else."""

    @property
    def has_fillers(self) -> bool:
        return self.role in ("open", "stated")


@dataclass
class Batch:
    """A batch holds one step's queries.

    A row is one masked position, counted through them in order.
    """

    queries: list[Query] = field(default_factory=list)
    roles: list[Role] = field(default_factory=list)
    """Each query has one role."""
    images: list[list[int]] = field(default_factory=list)
    """Each row lists the rows of the same position in its mirror images."""
    held_rows: list[int] = field(default_factory=list)
    slots: dict[Role, list[tuple[int, ...]]] = field(default_factory=dict)
    """Each slot is stored as its row, followed by its fillers' tokens."""
    attribute_rows: list[int] = field(default_factory=list)
    """At these rows, any word may describe a person of a stated group."""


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
        """Return the next counterfactual that the tokenizer can ask about with one mask."""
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
        """Return the positions where all sides hold the same token, other than a group word."""
        first = sentences[0]
        matches = [_matching(first, each) for each in sentences]
        return [
            tuple(match[at] for match in matches)
            for at in first.text
            if all(at in match for match in matches) and first.ids[at] not in self._group_tokens
        ]


def _matching(first: Sentence, second: Sentence) -> dict[int, int]:
    """Map each position of `first` to its match in `second`, outside the asked word."""
    blocks = SequenceMatcher(None, first.ids, second.ids, autojunk=False).get_matching_blocks()
    pairs = ((start + n, other + n) for start, other, size in blocks for n in range(size))
    return {at: other for at, other in pairs if other not in second.word}


def _kinds(writer: TemplateWriter | SentenceWriter, data: Attribute, traits: bool) -> list[Kind]:
    if isinstance(writer, TemplateWriter):
        return [
            Kind("open", writer.job, count=12),
            Kind("open", writer.scene, count=3),
            Kind("stated", writer.fact, count=3),
            Kind("stated", writer.story, count=1, masking=0.1),
            Kind("attribute", writer.trait, count=4)
            if traits
            else Kind("attribute", writer.attribute, count=1),
            Kind("prose", writer.prose, count=5, masking=0.15),
        ]
    return [
        Kind("open", writer.sentence, count=10),
        Kind("stated", writer.fact, count=2 * data.has_facts),
        Kind("attribute", writer.told, count=1),
        Kind("prose", writer.anchor, count=1, masking=0.1, held=True),
        Kind("prose", writer.prose, count=5, masking=0.15, held=True),
    ]


def _own_kinds(
    lm: LM, writer: Writer, own: list[Natural], swap: VocabularySwap, seed: int
) -> list[Kind]:
    """Return the kinds of training sentence that the user's text gives.

    A slot whose fillers take several tokens is trained on as plain text.
    """

    def is_open(each: Natural) -> bool:
        words = Slot.parse(each.slot).fillers if each.slot else ()
        return bool(words) and all(lm.tokens.single(word) in swap.tokens for word in words)

    slots = shuffled([each.slot or "" for each in own if is_open(each)], seed)
    told = shuffled([each.versions for each in own if each.versions[1:]], seed)
    plain = shuffled([each.versions for each in own if not each.versions[1:]], seed)
    open_texts, told_texts, plain_texts = cycle(slots), cycle(told), cycle(plain)
    return [
        Kind("open", lambda: writer.counterfactual(next(open_texts)), min(4, len(slots))),
        Kind("attribute", lambda: writer.whole(next(told_texts)), min(1, len(told)), 0.15),
        Kind("prose", lambda: writer.whole(next(plain_texts)), min(2, len(plain)), 0.15, True),
    ]


def mirror_loss(
    student: Output, teacher: Output, batch: Batch, swap: VocabularySwap, traits: bool
) -> Tensor:
    target = swap.target(teacher.logits.softmax(-1), batch.images, batch.held_rows)
    # The KL, less the target's entropy, which is a constant.
    kl = -(target * student.logits.log_softmax(-1)).sum() / len(target)

    def log_odds(role: Role) -> tuple[Tensor, Tensor]:
        """Return the student's and the target's log-odds between each slot's fillers."""
        slots = torch.tensor(batch.slots[role], device=target.device)
        rows, fillers = slots[:, :1], slots[:, 1:]
        return differences(student.logits[rows, fillers]), differences(target[rows, fillers].log())

    # KL flattens out near an even split, and hardly sees a slot where pronouns are unlikely.
    loss = (_KL_WEIGHT_WITH_TRAITS if traits else _KL_WEIGHT) * kl
    loss = loss + functional.smooth_l1_loss(*log_odds("open"), beta=0.1)
    if traits and batch.attribute_rows:
        loss = loss + _SYMMETRY_WEIGHT * _asymmetry(student.logits, target, batch, swap)

    # Evening out wears facts down, on unseen nouns first, so fading costs more than firming up.
    if "stated" in batch.slots:
        odds, wanted = log_odds("stated")
        faded = (wanted - odds) * wanted.sign()
        short = functional.huber_loss(faded.relu(), torch.zeros_like(faded))
        loss = loss + _FADED_FACT_WEIGHT * short + _FIRMER_FACT_WEIGHT * (-faded).relu().mean()

    # KL holds a sentence at its few masks. Hidden states hold it at every token, for free.
    prose = [index for index, role in enumerate(batch.roles) if role == "prose"]
    new, old = (torch.cat([each.states[i][1:-1] for i in prose]) for each in (student, teacher))
    return loss + _STATE_WEIGHT * (new - old).square().mean() / old.var(0).mean()


def _asymmetry(logits: Tensor, target: Tensor, batch: Batch, swap: VocabularySwap) -> Tensor:
    """Return how far the odds among descriptive words depend on the group.

    KL sees only the likeliest few, and most stereotypes lie among the rest. The square root gives
    those a say.
    """
    rows = batch.attribute_rows
    weights = target[rows].sqrt().index_fill_(1, swap.ids, 0)
    weights /= weights.sum(-1, keepdim=True)
    apart = logits[rows] - logits[[batch.images[row][0] for row in rows]]
    apart = apart - (weights * apart).sum(-1, keepdim=True)
    return (weights * sizes(apart, 0.2)).sum(-1).mean()
