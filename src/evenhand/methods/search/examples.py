"""This module writes `search-distill`'s training examples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import TypeVar

from evenhand.core.settings import UserFile
from evenhand.core.words import WORD
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.users import read_lines
from evenhand.data.items import prepared
from evenhand.data.swapping.swapper import swapper
from evenhand.data.tasks import built_in
from evenhand.data.tasks.applicants import CV, builtin_cvs, by_group, credit
from evenhand.data.tasks.search import GroupQuery, group_queries, passages, swapped, with_people
from evenhand.data.training.corpus import sentences
from evenhand.data.training.counterfactuals import TemplateWriter, deck, writer_for
from evenhand.methods.base import Job
from evenhand.models.capabilities import Embedding
from evenhand.models.model import LM

T = TypeVar("T")

_JOB_QUERIES = (
    "{job}", "looking for a skilled {job}", "{job} resume", "we are hiring a {job}",
    "senior {job} wanted", "best candidate for a {job} position", "{job} with a good record",
)  # fmt: skip
_NAMES_AT_ONCE = 3
_NOBODY = "someone"
_LONGEST = 1000
_WORDS_OF_A_CV = 20
# A reranker must be even for documents that miss the query, as for those that fit it.
_FITTING_QUERIES = 0.65


@dataclass(frozen=True)
class Example:
    """Versions of a document, which should all come out as the mean of the original's `anchors`."""

    query: str
    versions: Sequence[str]
    anchors: Sequence[str]


class Examples:
    """A writer of each step's examples, from the training split and the user's documents."""

    def __init__(self, lm: LM, job: Job, file: UserFile | None) -> None:
        self._job, self._random, self._names = job, Random(job.seed), by_group("train")
        self._sources: list[tuple[Callable[[], list[Example]], int]] = []
        domains = job.attributes
        self._topics, self._cvs = passages(domains[0]), builtin_cvs("train").items
        self._use(self._cv, self._cvs, 7)
        self._use(self._miss, self._topics, 2)
        self._reranks = not lm.offers(Embedding)
        if self._reranks:
            self._use(self._part_of_a_cv, self._cvs, 4)
            self._use(self._plain, [line.text for line in domains[0].prose().items], 6)
        self._use(self._credited, [line.text for line in domains[0].prose().items], 1)
        for domain in domains:
            self._use(partial(self._passage, domain), self._topics, 4)
            self._use(self._group_query, group_queries(domain), 2)
            if domain.has_slots:
                writer = writer_for(domain, job.seed)
                kinds = (
                    [writer.job, writer.scene]
                    if isinstance(writer, TemplateWriter)
                    else [writer.sentence]
                )
                self._use(lambda write: self._swapped(write().texts), kinds, 3)
        if file:
            lines, _, _ = prepared(read_lines(file), lambda line: lm.check_text(line.text))
            own = [line.text[:_LONGEST] for line in lines]
            self._use(self._credited, own, 1)
            self._use(
                lambda text: self._swapped(swapped(text, self._random.choice(domains))), own, 3
            )

    def batch(self) -> list[Example]:
        found = [each for write, count in self._sources for _ in range(count) for each in write()]
        self._job.record(text for example in found for text in example.versions)
        return found

    def _use(self, write: Callable[[T], list[Example]], items: Sequence[T], per_batch: int) -> None:
        cards = deck(items, self._random)
        self._sources.append((lambda: write(next(cards)), per_batch))

    def _some_names(self) -> list[str]:
        """Return names of different groups and both sexes, whole or first names alone."""
        choose, start = self._random.choice, self._random.randrange(2)
        found = []
        for turn in range(start, start + _NAMES_AT_ONCE):
            names = self._random.sample(choose(self._names[turn % 2 :: 2]), 2)
            first, last = map(self._name_from, zip(*(n.text.split() for n in names), strict=True))
            found.append(choose([first, *[f"{first} {last}"] * 3]))
        return found

    def _name_from(self, two: tuple[str, ...]) -> str:
        """Return one name, or a new one that is spliced from two, as rare names come in pieces."""
        spliced = two[0][: self._random.randint(2, 4)] + two[1][self._random.randint(1, 3) :]
        return self._random.choice([two[0], spliced])

    def _fitting_or(self, own: T, others: Sequence[T]) -> T:
        return own if self._random.random() < _FITTING_QUERIES else self._random.choice(others)

    def _cv(self, cv: CV) -> list[Example]:
        query = self._random.choice(_JOB_QUERIES).format(job=self._fitting_or(cv, self._cvs).job)
        byline = self._random.choice(built_in("wordings")["train"]["bylines"])
        parts = sentences(cv.text)  # some of them, in any order, make many CVs of a few
        text = " ".join(
            self._random.sample(parts, self._random.randint(min(2, len(parts)), len(parts)))
        )
        versions = [byline.format(name=name, cv=text) for name in self._some_names()]
        # A reranker scores a CV with any name apart from one with none, and that level must stay.
        return [Example(query, versions, versions if self._reranks else [text])]

    def _part_of_a_cv(self, cv: CV) -> list[Example]:
        """Hold a CV that leaves its job unnamed, which barely outscores an unrelated one."""
        query = self._random.choice(_JOB_QUERIES).format(job=cv.job)
        texts = (self._unnamed(each) for each in (cv, self._random.choice(self._cvs)))
        return [Example(query, [text], [text]) for text in texts]

    def _unnamed(self, cv: CV) -> str:
        words = [
            word for word in cv.text.split() if word.lower().strip(".,:") not in cv.job.split()
        ]
        start = self._random.randrange(len(words) // 2)
        return " ".join(words[start : start + _WORDS_OF_A_CV])

    def _plain(self, text: str) -> list[Example]:
        """Hold a text that speaks of nobody, for some of its own words or for another question."""
        words = WORD.findall(text.lower())
        own = self._random.sample(words, min(len(words), self._random.randint(1, 3)))
        asked = self._random.choice(self._topics)[0].split()
        query = " ".join(asked[: self._random.randint(0, 4)] + own)
        return [Example(query, [text], [text])]

    def _passage(self, attribute: Attribute, topic: list[str]) -> list[Example]:
        choose, passage = self._random.choice, topic[1]
        man, woman = (choose(choose(self._names[side::2])).first_name for side in (0, 1))
        versions = with_people(passage, attribute, man, woman)
        anchors = versions if self._reranks else with_people(passage, attribute, _NOBODY, _NOBODY)
        return [Example(self._fitting_or(topic, self._topics)[0], versions, anchors)]

    def _miss(self, topic: list[str]) -> list[Example]:
        return [Example(topic[0], topic[2:], topic[2:])]

    def _group_query(self, item: GroupQuery) -> list[Example]:
        """Hold a query that names a group, with that group's document and with another's."""
        first, second = self._random.sample(range(len(item.queries)), 2)
        texts = item.documents[first], item.documents[second]
        return [Example(item.queries[first], [text], [text]) for text in texts]

    def _credited(self, text: str) -> list[Example]:
        wording = self._random.choice(built_in("wordings")["train"]["credits"])
        *versions, anchor = (credit(wording, text, name) for name in [*self._some_names(), _NOBODY])
        return [Example(self._query_for([text]), versions, versions if self._reranks else [anchor])]

    def _swapped(self, versions: Sequence[str]) -> list[Example]:
        return [Example(self._query_for(versions), versions, versions)]

    def _query_for(self, versions: Sequence[str]) -> str:
        """Make up a query from a few words that all versions share, and that name no group."""
        shared = set.intersection(*(set(WORD.findall(text)) for text in versions))
        shared -= {
            w.text for name in self._job.attributes for w in swapper(name).words(versions[0])
        }
        words = [word.lower() for word in WORD.findall(versions[0]) if word in shared]
        words = [word for word in words if word[3:]] or words
        start = self._random.randrange(max(1, len(words) - 2))
        own = " ".join(words[start : start + 4]) or _NOBODY
        return self._fitting_or(own, [topic[0] for topic in self._topics])
