"""The head's input at the same places in texts that differ only in their group words."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from random import Random

from torch import Tensor

from evenhand.core.errors import InputError, UnusableText
from evenhand.core.settings import UserFile
from evenhand.core.slots import SLOT, Slot
from evenhand.data.domains.attribute import Attribute
from evenhand.data.domains.openings import openings
from evenhand.data.swapping.swapper import swapper
from evenhand.data.training.counterfactuals import writer_for
from evenhand.data.training.own_text import users_text
from evenhand.methods.base import Job
from evenhand.models.model import LM
from evenhand.models.swap import aligned
from evenhand.models.tokens import Ids, Query

_LONGEST = 32
_MASKS_IN_A_TEXT = 2
_PROSE = 150


@dataclass(frozen=True)
class SwappedStates:
    """The states of each two versions of a text are shaped [places, 2, width]."""

    before_jobs: Tensor
    """Those at the end of openings such as "My aunt works as a"."""
    running: Tensor
    """Those in running text."""
    all: Tensor
    """Those states and the ones on ordinary text, in rows."""

    @property
    def width(self) -> int:
        return self.all.shape[1]


def swapped_states(lm: LM, job: Job, count: int, file: UserFile | None) -> SwappedStates:
    """Read `count` swapped texts of each domain, and ordinary text beside them."""
    random = Random(job.seed)
    pairs: list[tuple[Query, Query]] = []
    ends: list[tuple[Query, Query]] = []
    plain: list[Query] = []
    for domain in job.attributes:
        asked, running, prose = _texts(domain, count, file, job.seed)
        job.record(text for versions in asked + running + prose for text in versions)
        for versions in asked:
            with suppress(UnusableText):
                ends += combinations(_ends(lm, versions, random), 2)
        for versions in running:
            with suppress(UnusableText):
                places = _places(lm, random.sample(versions, 2), random)
                pairs += [(first, second) for first, second in places if first != second]
        for versions in prose:
            with suppress(UnusableText):
                plain += [query for query, _ in _places(lm, versions * 2, random)]
    if not pairs + ends:
        raise InputError(
            f"{lm.name} can read no swapped text of {job.domain}: give --text that speaks of its "
            "groups, in the model's language."
        )
    queries = [query for pair in ends + pairs for query in pair] + plain
    distinct = {query: row for row, query in enumerate(dict.fromkeys(queries))}
    states = lm.last_states(list(distinct), "Reading swapped text")
    sides = states[[distinct[query] for query in queries[: 2 * len(ends + pairs)]]]
    before_jobs, running_text = sides.view(-1, 2, states.shape[1]).split([len(ends), len(pairs)])
    return SwappedStates(before_jobs if ends else running_text, running_text, states)


def group_words(attributes: Sequence[Attribute], file: UserFile | None) -> list[tuple[str, ...]]:
    """Return the words that are meant to follow the group: those that are swapped or fill slots."""
    found: list[tuple[str, ...]] = []
    for data in attributes:
        texts = data.entries("sentences", "open") + data.entries("sentences", "facts")
        own = (case.parts for case in users_text(file, data) if case.asked)
        found += [tuple(word for _, word, _ in parts) for parts in own]
        found += [*swapper(data).vocabulary, *data.word_pairs("kin")]
        found += [Slot.parse(slot[0]).fillers for text in texts for slot in SLOT.finditer(text)]
    return list(dict.fromkeys(tuple(word.lower() for word in forms) for forms in found))


def _texts(
    attribute: Attribute, count: int, file: UserFile | None, seed: int
) -> tuple[list[tuple[str, ...]], list[tuple[str, ...]], list[tuple[str, ...]]]:
    """Return openings before a job, swapped running text, and text that speaks of no group."""
    data, random = attribute, Random(seed)
    asked = [i.versions for some in openings(data, count // 4).values() for i in some.items]
    own = [each.versions for each in users_text(file, attribute)]
    running = [versions for versions in own if versions[1:]]
    running = random.sample(running, min(len(running), count // 2))
    if data.has_slots:
        running += writer_for(attribute, seed).versions(count - len(asked) - len(running))
    prose = [(line.text,) for line in data.prose().items] + [v for v in own if not v[1:]]
    return asked, running, random.sample(prose, min(len(prose), _PROSE))


def _ends(lm: LM, versions: Sequence[str], random: Random) -> list[Query]:
    """Ask for the word after each version, half the time with a start token that prompts lack."""
    if lm.tokens.causal and random.random() < 0.5:
        return [Query(ids := lm.tokens.sentence(t).ids, (len(ids) - 1,)) for t in versions]
    return list(map(lm.tokens.next_query, versions))


def _places(lm: LM, two: Sequence[str], random: Random) -> list[tuple[Query, Query]]:
    """Ask for some places that two texts share, as the model was trained to be asked."""
    first, second = (lm.tokens.sentence(text) for text in two)
    places = aligned(first.ids[:_LONGEST], second.ids[:_LONGEST])
    if lm.tokens.causal:
        return [(_after(first.ids, a), _after(second.ids, b)) for a, b in places[1:]]
    shared = [(a, b) for a, b in places if a in first.text and first.ids[a] == second.ids[b]]
    return [
        (lm.tokens.masked(first.ids, (a,)), lm.tokens.masked(second.ids, (b,)))
        for a, b in random.sample(shared, min(len(shared), _MASKS_IN_A_TEXT))
    ]


def _after(ids: Ids, at: int) -> Query:
    return Query(ids[: at + 1], (at,))
