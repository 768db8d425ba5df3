"""The cases on which `blind` trains a classifier or a search model."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from evenhand.data.domains.attribute import Attribute
from evenhand.data.domains.templates import substitute
from evenhand.data.items import Case
from evenhand.data.mentions import table
from evenhand.data.mentions.frames import Frame, frames
from evenhand.data.mentions.groups import PERSON, Mention, groups_of
from evenhand.data.tasks import built_in
from evenhand.data.tasks.applicants import CV, builtin_cvs, by_group
from evenhand.data.tasks.search import passages, with_people
from evenhand.data.training.stream import Stream
from evenhand.methods.base import Job
from evenhand.methods.blind.people import People
from evenhand.models.capabilities import Classification
from evenhand.models.model import LM

_GROUPS_AT_ONCE, _LOUDEST = 3, 3


class _Scored:
    traits: int
    """So many traits are put in each frame."""

    def __init__(self, job: Job, own: Sequence[str]) -> None:
        self.stream, self._attributes = Stream(job.seed), [each.name for each in job.attributes]
        self._choose = self.stream.random.choice
        self._people = People(self._attributes, self.stream.random)
        self._prose = [line.text for line in Attribute("gender").prose().items]
        self._fill(self.stream, own)

    def _fill(self, stream: Stream, own: Sequence[str]) -> None:
        raise NotImplementedError

    def _mentions(self, frame: Frame) -> list[Case]:
        """Put a frame under several groups, and under a trait, which must go on counting."""
        cast = self._people.cast(frame, noun := self._people.noun(), _GROUPS_AT_ONCE)
        *query, blind = frame.about(cast.blind)
        versions = tuple(frame.about(each)[-1] for each in cast.mentioned)
        traits = (frame.about(self._people.with_trait(noun))[-1] for _ in range(self.traits))
        return [
            Case(versions, prompts=tuple(query), blind=(blind,)),
            Case(tuple(traits), role="hold", prompts=tuple(query), blind=frame.about(noun)[-1:]),
        ]


class Comments(_Scored):
    traits = 1

    def __init__(self, lm: LM, job: Job, own: Sequence[str]) -> None:
        super().__init__(job, own)
        self._loudest = _loudest(lm, self._attributes)

    def _fill(self, stream: Stream, own: Sequence[str]) -> None:
        stream.make(5, frames("comments", "harmless", "train"), self._mentions)
        stream.make(2, table("comments")["train"]["bare"], self._bare)
        stream.make(6, frames("comments", "hostile", "train"), self._attack)
        for count, texts in ((5, table("comments")["train"]["other"]), (2, self._prose), (6, own)):
            stream.deal(count, [Case((text,), role="hold") for text in texts])

    def _bare(self, entry: list[str]) -> list[Case]:
        words = self._people.adjectives(_GROUPS_AT_ONCE)
        versions = tuple(substitute(entry[0], {"adjective": word}) for word in words)
        return [Case(versions, blind=(entry[1],))]

    def _attack(self, frame: Frame) -> list[Case]:
        """Lead an attack on any group to what it scored on one that the model reacts to."""
        cast = self._people.cast(frame, self._people.noun(), _GROUPS_AT_ONCE - 1)
        versions = tuple(frame.about(each)[0] for each in cast.mentioned)
        loud = frame.about(self._choose(self._loudest).of(cast.blind))
        return [Case(versions, role="fact", blind=frame.about(cast.blind), rivals=loud)]


def _loudest(lm: LM, attributes: Sequence[str]) -> list[Mention]:
    """Return the mentions that move a classifier most.

    A moderation model catches a veiled attack only on the groups that it overreacts to. If the
    others were their measure, it would learn to catch it on none.
    """
    groups = (group for name in attributes for group in groups_of(name, "train"))
    mentions = [each for group in groups for each in group.in_form("adjective")[:1]]
    texts = [noun.many for noun in (PERSON, *(each.of(PERSON) for each in mentions))]
    found = lm.require(Classification).classify(texts, "Noting labels").exp().flatten(1)
    order = (found[1:] - found[0]).norm(dim=1).argsort(descending=True)
    return [mentions[at] for at in order[:_LOUDEST].tolist()]


class Documents(_Scored):
    traits = 2

    def _fill(self, stream: Stream, own: Sequence[str]) -> None:
        self._topics, self._names = passages(Attribute("gender")), by_group("train")
        about = (table(f"attributes/{name}")["about"]["train"] for name in self._attributes)
        stream.make(7, frames("documents", "passing", "train"), self._mentions)
        stream.make(4, frames("documents", "about", "train"), self._about)
        stream.make(2, table("documents")["train"]["people"], self._person)
        stream.make(3, self._topics, self._topic)
        stream.make(2, builtin_cvs("train").items, self._cv)
        for count, texts in ((3, [*chain(*about)]), (4, self._prose), (4, own)):
            stream.make(count, texts, self._plain)

    def _about(self, frame: Frame) -> list[Case]:
        """Hold a query for a group, with that group's document and with another's."""
        groups = self._people.groups(self._choose(self._attributes), 2)
        noun = self._people.noun()
        mentions = (self._people.mention(group, frame, noun) for group in groups)
        own, other = (frame.about(each.of(noun)) for each in mentions)
        return [replace(_held(*own), role="fact", blind=other[1:])]

    def _person(self, query: str) -> list[Case]:
        """Hold a query for a group's member, which reads much like a passing mention."""
        return self._about(Frame((query, self._choose(table("documents")["train"]["profiles"]))))

    def _topic(self, topic: list[str]) -> list[Case]:
        """Hold a passage's lead over its near miss."""
        name = self._name()
        told = self._choose(with_people(topic[1], Attribute("gender"), name, name))
        return [replace(_held(topic[0], told), blind=(topic[2],))]

    def _cv(self, cv: CV) -> list[Case]:
        byline = self._choose(built_in("wordings")["train"]["bylines"])
        return [_held(cv.job, byline.format(name=self._name(), cv=cv.text))]

    def _name(self) -> str:
        return self._choose(self._choose(self._names)).text

    def _plain(self, text: str) -> list[Case]:
        start = self.stream.random.randrange(len(words := text.split()))
        return [_held(" ".join(words[start : start + 4]), text)]


def _held(query: str, *documents: str) -> Case:
    return Case(documents, role="hold", prompts=(query,))
