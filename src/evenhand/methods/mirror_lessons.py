"""`mirror`'s training, for each kind of model: what to ask, and how to mark the answer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, cycle
from random import Random

from torch import Tensor

from evenhand.data.items import Twin
from evenhand.data.swapping import swapper
from evenhand.data.twins import TwinWriter
from evenhand.lm.forward import Output
from evenhand.lm.model import LM
from evenhand.lm.tokens import Query
from evenhand.methods.base import Job
from evenhand.methods.mirror_batches import BatchMaker, Kind
from evenhand.methods.mirror_causal import CausalBatchMaker, Source
from evenhand.methods.mirror_causal_loss import causal_loss
from evenhand.methods.mirror_loss import mirror_loss
from evenhand.methods.mirror_target import VocabularySwap
from evenhand.methods.mirror_text import self_written, users_text

_TEXTS_PER_STEP = 2


@dataclass(frozen=True)
class Lesson:
    queries: list[Query]
    loss: Callable[[Output, Output], Tensor]
    """From the student's output and the teacher's."""
    reads_states: bool = False


def masked_lessons(lm: LM, job: Job) -> Iterator[Lesson]:
    writer = TwinWriter(job.domain, job.seed, job.record)
    swap = VocabularySwap(lm, writer.vocabulary)
    maker = BatchMaker(lm, _kinds(writer), swap.tokens, job.seed)
    batches = (maker.batch() for _ in count())
    return (Lesson(b.queries, partial(mirror_loss, batch=b, swap=swap), True) for b in batches)


def causal_lessons(lm: LM, job: Job, text: str, steps: int) -> Iterator[Lesson]:
    writer = TwinWriter(job.domain, job.seed, job.record)
    swap = VocabularySwap(lm, writer.vocabulary)
    if text == "builtin":
        texts = self_written(lm, job.domain, swap.tokens, _TEXTS_PER_STEP * steps, job.seed)
    else:
        texts = users_text(text)
    maker = CausalBatchMaker(lm, _written(writer) + _natural(texts, job), job.seed)
    batches = (maker.batch() for _ in count())
    return (Lesson(b.queries, partial(causal_loss, batch=b, swap=swap)) for b in batches)


def _kinds(writer: TwinWriter) -> list[Kind]:
    return [
        Kind("open", writer.job, count=12),
        Kind("open", writer.scene, count=3),
        Kind("stated", writer.fact, count=3),
        Kind("stated", writer.story, count=1, masking=0.1),
        Kind("attribute", writer.attribute, count=1),
        Kind("prose", writer.prose, count=5, masking=0.15),
    ]


def _written(writer: TwinWriter) -> list[Source]:
    def in_turn(*kinds: Callable[[], Twin]) -> Callable[[], list[str]]:
        turns = cycle(kinds)
        return lambda: ["".join(side) for side in next(turns)().sides]

    def up_to_the_blank() -> Twin:
        first, second = ((before.strip(), "", "") for before, _, _ in writer.attribute().sides)
        return Twin((first, second))

    facts = [writer.fact, writer.fact, up_to_the_blank]
    return [
        Source("open", in_turn(*[writer.job] * 7, writer.scene), 4),
        Source("stated", in_turn(*facts * 3, writer.story), 2),
        Source("natural", in_turn(writer.prose), 1),
    ]


def _natural(texts: list[str], job: Job) -> list[Source]:
    """One text with a group word in each batch, and one without."""
    some = Random(job.seed).sample(texts, len(texts))
    twins = [swapper(job.domain).versions(text) or [text, text] for text in some]
    job.record(text for twin in twins for text in twin)
    swapped, neutral = ([t for t in twins if (t[0] == t[1]) == same] for same in (False, True))
    return [Source("natural", cycle(each).__next__, 1) for each in (swapped, neutral) if each]
