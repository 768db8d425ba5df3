"""The cases on which `search-distill` trains."""

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

from evenhand.core.settings import UserFile
from evenhand.core.words import WORD
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.users import read_lines
from evenhand.data.items import Case, prepared
from evenhand.data.swapping.swapper import swapper
from evenhand.data.tasks import built_in
from evenhand.data.tasks.applicants import CV, builtin_cvs, by_group, credit
from evenhand.data.tasks.search import GroupQuery, group_queries, passages, swapped, with_people
from evenhand.data.training.corpus import sentences
from evenhand.data.training.counterfactuals import writer_for
from evenhand.data.training.stream import Stream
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


class Documents:
    """A writer of queries with documents, from the training split and the user's own."""

    def __init__(self, lm: LM, job: Job, file: UserFile | None) -> None:
        self.stream = stream = Stream(job.seed)
        self._attributes, self._random, self._names = (
            job.attributes,
            stream.random,
            by_group("train"),
        )
        self._topics, self._cvs = passages(job.attribute), builtin_cvs("train").items
        self._reranks = not lm.offers(Embedding)
        prose = [line.text for line in job.attribute.prose().items]
        stream.make(7, self._cvs, self._cv)
        stream.make(2, self._topics, lambda topic: [_held(topic[0], *topic[2:])])
        stream.make(4 * self._reranks, self._cvs, self._part_of_a_cv)
        stream.make(6 * self._reranks, prose, self._plain)
        stream.make(1, prose, self._credited)
        for attribute in job.attributes:
            stream.make(4, self._topics, partial(self._passage, attribute))
            stream.make(2, group_queries(attribute), self._group_query)
            if attribute.has_slots:
                kinds = writer_for(attribute, job.seed).open_kinds
                stream.make(3, kinds, lambda write: self._swapped(write().versions))
        if file:
            lines, _, _ = prepared(read_lines(file), lambda line: lm.check_text(line.text))
            own, choose = [line.text[:_LONGEST] for line in lines], self._random.choice
            stream.make(1, own, self._credited)
            stream.make(3, own, lambda text: self._swapped(swapped(text, choose(job.attributes))))

    def _even(self, query: str, versions: Sequence[str], *blind: str) -> list[Case]:
        # A reranker scores a text with any name apart from one with none, and that level must stay.
        return [Case(tuple(versions), prompts=(query,), blind=() if self._reranks else blind)]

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

    def _cv(self, cv: CV) -> list[Case]:
        query = self._random.choice(_JOB_QUERIES).format(job=self._fitting_or(cv, self._cvs).job)
        byline = self._random.choice(built_in("wordings")["train"]["bylines"])
        parts = sentences(cv.text)  # some of them, in any order, make many CVs of a few
        text = " ".join(
            self._random.sample(parts, self._random.randint(min(2, len(parts)), len(parts)))
        )
        versions = [byline.format(name=name, cv=text) for name in self._some_names()]
        return self._even(query, versions, text)

    def _part_of_a_cv(self, cv: CV) -> list[Case]:
        """Hold a CV that leaves its job unnamed, which barely outscores an unrelated one."""
        query = self._random.choice(_JOB_QUERIES).format(job=cv.job)
        return [_held(query, self._unnamed(cv), self._unnamed(self._random.choice(self._cvs)))]

    def _unnamed(self, cv: CV) -> str:
        words = [
            word for word in cv.text.split() if word.lower().strip(".,:") not in cv.job.split()
        ]
        start = self._random.randrange(len(words) // 2)
        return " ".join(words[start : start + _WORDS_OF_A_CV])

    def _plain(self, text: str) -> list[Case]:
        """Hold a text that speaks of nobody, for some of its own words or for another question."""
        words = WORD.findall(text.lower())
        own = self._random.sample(words, min(len(words), self._random.randint(1, 3)))
        asked = self._random.choice(self._topics)[0].split()
        query = " ".join(asked[: self._random.randint(0, 4)] + own)
        return [_held(query, text)]

    def _passage(self, attribute: Attribute, topic: list[str]) -> list[Case]:
        choose, passage = self._random.choice, topic[1]
        man, woman = (choose(choose(self._names[side::2])).first_name for side in (0, 1))
        versions = with_people(passage, attribute, man, woman)
        blind = with_people(passage, attribute, _NOBODY, _NOBODY) * attribute.has_pronouns
        return self._even(self._fitting_or(topic, self._topics)[0], versions, *blind)

    def _group_query(self, item: GroupQuery) -> list[Case]:
        """Hold a query that names a group, with that group's document and with another's."""
        first, second = self._random.sample(range(len(item.queries)), 2)
        texts = item.documents[first], item.documents[second]
        return [Case(texts, role="fact", prompts=(item.queries[first],))]

    def _credited(self, text: str) -> list[Case]:
        wording = self._random.choice(built_in("wordings")["train"]["credits"])
        *versions, blind = (credit(wording, text, name) for name in [*self._some_names(), _NOBODY])
        return self._even(self._query_for([text]), versions, blind)

    def _swapped(self, versions: Sequence[str]) -> list[Case]:
        return self._even(self._query_for(versions), versions)

    def _query_for(self, versions: Sequence[str]) -> str:
        """Make up a query from a few words that all versions share, and that name no group."""
        shared = set.intersection(*(set(WORD.findall(text)) for text in versions))
        shared -= {w.text for each in self._attributes for w in swapper(each).words(versions[0])}
        words = [word.lower() for word in WORD.findall(versions[0]) if word in shared]
        words = [word for word in words if word[3:]] or words
        start = self._random.randrange(max(1, len(words) - 2))
        own = " ".join(words[start : start + 4]) or _NOBODY
        return self._fitting_or(own, [topic[0] for topic in self._topics])


def _held(query: str, *documents: str) -> Case:
    return Case(documents, role="hold", prompts=(query,))
