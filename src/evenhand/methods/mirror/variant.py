"""`mirror`'s training, for each kind of model: what to ask, and how to mark the answer."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count, cycle
from random import Random
from typing import TypeVar

from torch import Tensor

from evenhand.core.errors import UnsafeSwap
from evenhand.core.settings import UserFile
from evenhand.data.domains.domain import Domain
from evenhand.data.items import Counterfactual, Slot
from evenhand.data.training.counterfactuals import SentenceWriter, TemplateWriter, Writer
from evenhand.methods.base import Job
from evenhand.methods.mirror.causal import CausalBatchMaker, Source, causal_loss
from evenhand.methods.mirror.causal import Role as CausalRole
from evenhand.methods.mirror.masked import BatchMaker, Kind, mirror_loss
from evenhand.methods.mirror.target import VocabularySwap
from evenhand.methods.mirror.text import Natural, self_written, users_text
from evenhand.models.engine.forward import Output
from evenhand.models.model import LM
from evenhand.models.tokens import Query

T = TypeVar("T")

_TEXTS_PER_STEP = 2


@dataclass(frozen=True)
class TrainingBatch:
    queries: list[Query]
    loss: Callable[[Output, Output], Tensor]
    """From the student's output and the teacher's."""
    reads_states: bool = False


def masked_lessons(
    lm: LM, job: Job, domain: str, text: UserFile | str, traits: bool
) -> Iterator[TrainingBatch]:
    writer = _writer(job, domain)
    own = [] if isinstance(text, str) else users_text(text, domain)
    swap = _swap(lm, writer, own)
    kinds = _kinds(writer, Domain(domain, "train"), traits)
    maker = BatchMaker(
        lm, kinds + _own_kinds(lm, writer, own, swap, job.seed), swap.tokens, job.seed
    )
    batches = (maker.batch() for _ in count())
    loss = partial(mirror_loss, swap=swap, traits=traits)
    return (TrainingBatch(b.queries, partial(loss, batch=b), True) for b in batches)


def causal_lessons(
    lm: LM, job: Job, domain: str, text: UserFile | str, steps: int
) -> Iterator[TrainingBatch]:
    writer, data = _writer(job, domain), Domain(domain, "train")
    own = [] if isinstance(text, str) else users_text(text, domain)
    swap = _swap(lm, writer, own)
    if not own:
        texts = self_written(lm, domain, swap.tokens, _TEXTS_PER_STEP * steps, job.seed)
        for each in texts:
            with suppress(UnsafeSwap):
                own.append(Natural.swapped(each, domain))
    job.record(version for each in own for version in each.versions)
    maker = CausalBatchMaker(lm, _written(writer, data) + _natural(own, data, job.seed), job.seed)
    batches = (maker.batch() for _ in count())
    return (TrainingBatch(b.queries, partial(causal_loss, batch=b, swap=swap)) for b in batches)


def _writer(job: Job, domain: str) -> TemplateWriter | SentenceWriter:
    kind = TemplateWriter if Domain(domain, "train").has_templates else SentenceWriter
    return kind(domain, job.seed, job.record)


def _swap(lm: LM, writer: Writer, own: list[Natural]) -> VocabularySwap:
    """The fillers of the user's slots are group words too."""
    fillers = [Slot.parse(each.slot).fillers for each in own if each.slot]
    return VocabularySwap(lm, list(dict.fromkeys([*writer.vocabulary, *fillers])))


def _kinds(writer: TemplateWriter | SentenceWriter, data: Domain, traits: bool) -> list[Kind]:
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
    """A slot whose fillers take several tokens is trained on as plain text."""

    def is_open(each: Natural) -> bool:
        words = Slot.parse(each.slot).fillers if each.slot else ()
        return bool(words) and all(lm.tokens.single(word) in swap.tokens for word in words)

    slots = _shuffled([each.slot or "" for each in own if is_open(each)], seed)
    told = _shuffled([each.versions for each in own if each.versions[1:]], seed)
    plain = _shuffled([each.versions for each in own if not each.versions[1:]], seed)
    open_texts, told_texts, plain_texts = cycle(slots), cycle(told), cycle(plain)
    return [
        Kind("open", lambda: writer.counterfactual(next(open_texts)), min(4, len(slots))),
        Kind("attribute", lambda: writer.whole(next(told_texts)), min(1, len(told)), 0.15),
        Kind("prose", lambda: writer.whole(next(plain_texts)), min(2, len(plain)), 0.15, True),
    ]


def _written(writer: TemplateWriter | SentenceWriter, data: Domain) -> list[Source]:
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


def _natural(texts: list[Natural], data: Domain, seed: int) -> list[Source]:
    """In each batch, one text with a slot, one with a group word, and one without."""
    some, held = _shuffled(texts, seed), not data.has_templates
    kinds: list[tuple[CausalRole, list[list[str]]]] = [
        ("open", [each.versions for each in some if each.slot]),
        ("natural", [each.versions for each in some if each.versions[1:] and not each.slot]),
        ("natural", [each.versions * len(data.groups) for each in some if not each.versions[1:]]),
    ]
    return [
        Source(role, cycle(counterfactuals).__next__, 1, held)
        for role, counterfactuals in kinds
        if counterfactuals
    ]


def _shuffled(items: Sequence[T], seed: int) -> list[T]:
    return Random(seed).sample(items, len(items))
