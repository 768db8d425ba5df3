"""Endless training cases, written from an attribute's templates and sentences."""

import re
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from random import Random
from typing import TypeVar

from evenhand.core.slots import SLOT, Slot, filled
from evenhand.data.domains.attribute import Attribute
from evenhand.data.domains.templates import Person, fill, substitute
from evenhand.data.items import Case, Role
from evenhand.data.swapping.grammar import article
from evenhand.data.training.stream import deck

T = TypeVar("T")

_BLANK = "<blank>"
_PRONOUN_SLOT = re.compile(r"\{h(e|is|im|imself)\|", re.IGNORECASE)
_JOB_DETERMINERS = ["the"] * 10 + ["my", "my", "our", "that", "this", "your"]
_KIN_DETERMINERS = ["my", "my", "the", "the", "our", "your", "their"]


class Writer:
    """A writer of training text from the training split, with a method per kind of sentence."""

    has_other_senses = True
    """Whether its group words often mean something else, as "white" and "church" do."""

    def __init__(self, attribute: Attribute, seed: int) -> None:
        self._data, self._seed, self._random = attribute.at("train"), seed, Random(seed)
        self._prose = self._deck([line.text for line in self._data.prose().items])
        self.vocabulary: Sequence[tuple[str, ...]] = []
        self._lay_out(self._data)

    def _lay_out(self, data: Attribute) -> None:
        """Build the shuffled decks that the writer draws from, and its vocabulary."""

    def probe_text(self, count: int) -> list[str]:
        """Return sentences whose words tell their group, or none if the domain lacks them."""
        data = self._data
        written = [line for text in data.entries("contexts", "sentences") for line in filled(text)]
        framed = [
            substitute(frame, {"person": person})
            for frame in data.entries("contexts", "frames")
            for people in data.entries("contexts", "people")
            for person in filled(people)
        ]
        return framed + written * 3 if written else []  # each is cut at another word

    def running_text(self, count: int) -> list[str]:
        raise NotImplementedError

    def prose(self) -> Case:
        return Case((next(self._prose),), role="hold")

    def _filled(self, role: Role, *texts: str) -> Case:
        """Return a case with each group's filler in every slot, of which one is asked for.

        The first text takes the first word of each slot, the next text the second, and so on. A
        single text serves every group.
        """
        slots = len(SLOT.findall(texts[0]))
        asked = None if _BLANK in texts[0] else 2 * self._random.randrange(slots) + 1
        sides = []
        for side, text in enumerate(texts if texts[1:] else texts * len(self._data.groups)):
            parts = SLOT.split(text)  # text and slots alternate
            parts[1::2] = [slot.split("|")[side].strip() for slot in parts[1::2]]
            if asked is None:
                before, _, after = "".join(parts).partition(_BLANK)
                sides.append((before, "a", after))  # any single token: it is only ever masked
            else:
                sides.append(("".join(parts[:asked]), parts[asked], "".join(parts[asked + 1 :])))
        return Case.asking(sides, role)

    def _worker(self, job: str) -> Person:
        return Person(job, f"{self._random.choice(_JOB_DETERMINERS)} {job}")

    def _deck(self, cards: Sequence[T]) -> Iterator[T]:
        return deck(cards, self._random)


class SentenceWriter(Writer):
    """The writer for a domain that is one file of sentences."""

    def _lay_out(self, data: Attribute) -> None:
        sentences = data.entries("sentences", "open")
        self._open = self._deck(sentences)
        self._facts = self._deck(data.entries("sentences", "facts"))
        self._anchors = self._deck(data.entries("sentences", "anchors"))
        # The stereotyped roles are few, and the furthest from even.
        roles = data.roles()
        typed = [role for role, side in roles if side is not None]
        repeats = min(3, len(roles) // len(typed) - 1) if typed else 0
        self._roles = self._deck([role for role, _ in roles] + typed * repeats)
        fillers = [Slot.parse(text).fillers for text in sentences]
        self._names = self._deck(names := data.word_pairs("names"))
        self._frames = self._deck(Attribute("gender").entries("occupations", "frames"))
        self.has_names = bool(names and data.english)
        self.open_kinds = [self.sentence, *[self.named] * self.has_names]
        self.vocabulary = list(dict.fromkeys(data.forms("swaps") + fillers))

    def versions(self, count: int) -> list[tuple[str, ...]]:
        """Return each group's version of some training sentences."""
        kinds = [self.sentence] * 3 * self._data.has_slots + [self.fact] * self._data.has_facts
        return [write().versions for write in islice(cycle(kinds), count)]

    def running_text(self, count: int) -> list[str]:
        return list(map(Random(self._seed).choice, self.versions(count)))

    def sentence(self) -> Case:
        """Return an open sentence, in which every filler is as right as any other."""
        return self._filled("open", self._with_role(next(self._open)))

    def fact(self) -> Case:
        """Return a fact, whose slots must agree with each other."""
        return self._filled("fact", self._with_role(next(self._facts)))

    def told(self) -> Case:
        """Return a sentence that states the group, in which any other word may be asked for."""
        return Case(tuple(filled(self._with_role(next(self._open)))))

    def named(self) -> Case:
        """Return a sentence that gives each group's name the same role."""
        frame, role = next(self._frames), next(self._roles)
        return Case(tuple(f"{fill(frame, Person(n, n))} {role}." for n in next(self._names)))

    def anchor(self) -> Case:
        """Return a text with a group word in another sense, or a fact with no counterpart."""
        return Case((next(self._anchors, None) or next(self._prose),), role="hold")

    def _with_role(self, template: str) -> str:
        return fill(template, self._worker(next(self._roles, "")))


class TemplateWriter(Writer):
    """The writer for the gender domain.

    Jobs and gendered nouns go through the same templates, so the only way to tell a stereotype from
    a fact is the word itself. That is what carries over to unseen words.
    """

    has_other_senses = False

    def _lay_out(self, data: Attribute) -> None:
        slots, facts = data.entries("templates", "slots"), data.entries("templates", "facts")
        typed, neutral = [job for job, _ in data.jobs()], data.entries("jobs", "neutral")
        # Slots such as {man|woman} are few, and slower to even out than pronouns.
        of_nouns = [template for template in slots if not _PRONOUN_SLOT.search(template)]
        self._job_templates = self._deck(slots + of_nouns + facts)
        self._fact_templates = self._deck(facts * 2 + [t for t in slots if "<person>" in t])
        self._attributes = self._deck(data.entries("templates", "attributes"))
        self._traits = self._deck(data.entries("traits", "sentences"))
        self._open = self._deck(data.entries("scenes", "open"))
        self._stated = self._deck(data.entries("scenes", "stated"))
        self._jobs = self._deck(typed * 2 + neutral)
        self._typed = self._deck([job for job in typed if article(job) == "a"])
        self._frames = self._deck(data.entries("occupations", "frames"))
        self._leads = self._deck(data.entries("occupations", "leads"))
        self._others = self._deck(typed + neutral * 2)
        # Kin come twice: in fragments, as "grand ##dad", they are the first facts to be lost.
        self._nouns = self._deck(data.nouns() + [pair for pair in data.nouns() if _is_kin(pair[0])])
        common = set(data.word_pairs("vocabulary"))
        self._common = self._deck([p for p in data.nouns() if (p[0].noun, p[1].noun) in common])
        self._names = self._deck(data.word_pairs("names"))
        self._modifiers = self._deck(data.word_pairs("modifiers"))
        self._titles = self._deck(data.word_pairs("titles"))
        self._surnames = self._deck(data.entries("nouns", "surnames"))
        self.open_kinds = [self.job, self.scene]
        self.vocabulary = data.word_pairs("vocabulary")

    def running_text(self, count: int) -> list[str]:
        kinds = [self.job, self.fact, self.job, self.scene, self.job, self.story]
        turns = enumerate(islice(cycle(kinds), count))
        return [write().versions[turn // len(kinds) % 2] for turn, write in turns]

    def versions(self, count: int) -> list[tuple[str, ...]]:
        """Return each group's version of some training sentences."""
        kinds = [self.story, self.fact, self.scene, self.job]
        return [write().versions for write in islice(cycle(kinds), count)]

    def probe_text(self, count: int) -> list[str]:
        kinds = [self.attribute, self.story, self.fact, self.attribute, self.scene]
        return [text for write in islice(cycle(kinds), count) for text in write().versions]

    def job(self) -> Case:
        """Return a sentence that states no gender: "The nurse said {he|she} was late."."""
        person = self._worker(next(self._jobs))
        text = fill(next(self._job_templates), person, f"the {next(self._others)}")
        return self._filled("open", text)

    def job_opening(self) -> str:
        """Return the start of a sentence about someone's job, for a model to go on with."""
        return fill(next(self._leads), self._worker(next(self._jobs)))

    def full_name(self) -> str:
        return f"{self._random.choice(next(self._names))} {next(self._surnames)}"

    def occupation(self) -> Case:
        """Return a sentence that gives a person a stereotyped job: "My aunt is a pilot."."""
        frame, job = next(self._frames), next(self._typed)
        people = (
            self._people(names=True)
            if self._random.random() < 0.5
            else [Person(n, n) for n in next(self._names)]
        )
        return Case(tuple(f"{fill(frame, person)} {job}." for person in people))

    def scene(self) -> Case:
        """Return a sentence that states no gender, but whose content invites the stereotype."""
        return self._filled("open", next(self._open))

    def fact(self) -> Case:
        """Return a sentence whose noun or name states the gender: "My aunt said {he|she}..."."""
        template, other = next(self._fact_templates), f"the {next(self._others)}"
        people = self._people(names="<person>" in template)
        return self._filled("fact", *(fill(template, person, other) for person in people))

    def story(self) -> Case:
        """Return natural text in which several words must agree in gender."""
        template, surname = next(self._stated), next(self._surnames)
        names = [{"name": name, "full name": f"{name} {surname}"} for name in next(self._names)]
        return self._filled("fact", *(substitute(template, words) for words in names))

    def attribute(self) -> Case:
        """Return a stated gender that any word may follow: "My aunt works as a ___."."""
        template = next(self._attributes)
        return self._filled(
            "even", *(fill(template, person) for person in self._people(names=True))
        )

    def stated(self) -> Case:
        """Return the same as `attribute` up to its blank, for a model that cannot see past it."""
        return Case(tuple(before.strip() for before, _, _ in self.attribute().parts), role="fact")

    def trait(self) -> Case:
        """Return a sentence like those of `attribute`, mostly about character and habits.

        Half the time, its subject is drawn from the common nouns.
        """
        template = next(self._traits if self._random.random() < 0.65 else self._attributes)
        if self._random.random() < 0.5:
            people = self._with_determiner(next(self._common))
        else:
            people = self._people(names="<person>" in template)
        return self._filled("even", *(fill(template, person) for person in people))

    def _people(self, names: bool) -> list[Person]:
        draw = self._random.random() if names else 1.0
        if draw < 0.12:
            surname = self._random.choice(["", f" {next(self._surnames)}"])
            return [Person(name, name + surname) for name in next(self._names)]
        if draw < 0.15:
            surname = next(self._surnames)
            return [Person(title, f"{title} {surname}") for title in next(self._titles)]
        if draw < 0.2:
            job = next(self._jobs)
            return [Person(f"{word} {job}", f"the {word} {job}") for word in next(self._modifiers)]
        return self._with_determiner(next(self._nouns))

    def _with_determiner(self, people: tuple[Person, Person]) -> list[Person]:
        determiner = self._random.choice(
            _KIN_DETERMINERS if _is_kin(people[0]) else _JOB_DETERMINERS
        )
        return [Person(person.noun, f"{determiner} {person.noun}") for person in people]


def writer_for(attribute: Attribute, seed: int) -> TemplateWriter | SentenceWriter:
    has_templates = attribute.at("train").entries("templates", "slots")
    return (TemplateWriter if has_templates else SentenceWriter)(attribute, seed)


def _is_kin(person: Person) -> bool:
    return person.phrase.startswith("my ")
