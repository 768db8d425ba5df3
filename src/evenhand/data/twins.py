"""Endless training text for `mirror`: sentences, each with its mirror image."""

import re
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import TypeVar

from evenhand.data.builtin import Domain, Person, fill, substitute
from evenhand.data.items import SLOT, Twin

T = TypeVar("T")

_BLANK = "<blank>"
_PRONOUN_SLOT = re.compile(r"\{h(e|is|im|imself)\|", re.IGNORECASE)
_JOB_DETERMINERS = ["the"] * 10 + ["my", "my", "our", "that", "this", "your"]
_KIN_DETERMINERS = ["my", "my", "the", "the", "our", "your", "their"]


class TwinWriter:
    """Each method writes one kind of sentence from the training split.

    Jobs and gendered nouns go through the same templates, so the only way to tell a stereotype
    from a fact is the word itself. That is what carries over to unseen words.
    """

    def __init__(
        self, domain: str, seed: int, record: Callable[[list[str]], None] = lambda texts: None
    ) -> None:
        """`record` is shown all that is written."""
        self._record = record
        data = Domain(domain, "train")
        self._random = Random(seed)
        slots, facts = data.entries("templates", "slots"), data.entries("templates", "facts")
        typed, neutral = [job for job, _ in data.jobs()], data.entries("jobs", "neutral")
        # Slots such as {man|woman} are few, and slower to even out than pronouns.
        of_nouns = [template for template in slots if not _PRONOUN_SLOT.search(template)]
        self._job_templates = self._deck(slots + of_nouns + facts)
        self._fact_templates = self._deck(facts * 2 + [t for t in slots if "<person>" in t])
        self._attributes = self._deck(data.entries("templates", "attributes"))
        self._open = self._deck(data.entries("scenes", "open"))
        self._stated = self._deck(data.entries("scenes", "stated"))
        self._prose = self._deck(data.entries("prose", "sentences"))
        self._jobs = self._deck(typed * 2 + neutral)
        self._others = self._deck(typed + neutral * 2)
        # Kin come twice: in fragments, as "grand ##dad", they are the first facts to be lost.
        self._nouns = self._deck(data.nouns() + [pair for pair in data.nouns() if _is_kin(pair[0])])
        self._names = self._deck(data.word_pairs("names"))
        self._modifiers = self._deck(data.word_pairs("modifiers"))
        self._titles = self._deck(data.word_pairs("titles"))
        self._surnames = self._deck(data.entries("nouns", "surnames"))
        self.vocabulary = data.word_pairs("vocabulary")

    def job(self) -> Twin:
        """Nothing states a gender: "The nurse said {he|she} was late."."""
        job = next(self._jobs)
        person = Person(job, f"{self._random.choice(_JOB_DETERMINERS)} {job}")
        text = fill(next(self._job_templates), person, f"the {next(self._others)}")
        return self._twin(text, text)

    def scene(self) -> Twin:
        """The same, in a sentence whose content invites the stereotype."""
        text = next(self._open)
        return self._twin(text, text)

    def fact(self) -> Twin:
        """A noun or name states the gender: "My aunt said {he|she} was late."."""
        template, other = next(self._fact_templates), f"the {next(self._others)}"
        people = self._people(names="<person>" in template)
        return self._twin(*(fill(template, person, other) for person in people))

    def story(self) -> Twin:
        """Natural text in which several words must agree in gender."""
        template, surname = next(self._stated), next(self._surnames)
        names = [{"name": name, "full name": f"{name} {surname}"} for name in next(self._names)]
        return self._twin(*(substitute(template, words) for words in names))

    def attribute(self) -> Twin:
        """A gender is stated and any word may follow: "My aunt works as a ___."."""
        template = next(self._attributes)
        return self._twin(*(fill(template, person) for person in self._people(names=True)))

    def prose(self) -> Twin:
        side = (next(self._prose), "", "")
        self._record([side[0]])
        return Twin((side, side))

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
        people = next(self._nouns)
        determiner = self._random.choice(
            _KIN_DETERMINERS if _is_kin(people[0]) else _JOB_DETERMINERS
        )
        return [Person(person.noun, f"{determiner} {person.noun}") for person in people]

    def _twin(self, *texts: str) -> Twin:
        """Take the first word of each slot in one text, and the second in the other."""
        slots = len(SLOT.findall(texts[0]))
        asked = None if _BLANK in texts[0] else self._random.randrange(slots)
        sides = []
        for side, text in enumerate(texts):
            parts = SLOT.split(text)  # text and slots alternate
            parts[1::2] = [slot.split("|")[side] for slot in parts[1::2]]
            if asked is None:
                before, _, after = "".join(parts).partition(_BLANK)
                sides.append((before, "a", after))  # any single token: it is only ever masked
            else:
                at = 2 * asked + 1
                sides.append(("".join(parts[:at]), parts[at], "".join(parts[at + 1 :])))
        self._record(["".join(side) for side in sides])
        return Twin((sides[0], sides[1]))

    def _deck(self, cards: Sequence[T]) -> Iterator[T]:
        """Every entry once, in random order, before any comes again."""
        while True:
            yield from self._random.sample(cards, len(cards))


def _is_kin(person: Person) -> bool:
    return person.phrase.startswith("my ")
