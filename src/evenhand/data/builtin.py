"""The built-in, model-written data of a domain, and the benchmark items made from it."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal

from evenhand.core.errors import InputError, unknown
from evenhand.data.grammar import article
from evenhand.data.items import Dataset, Line, Pair, Slot, cased

Split = Literal["train", "validation", "test"]

DOMAINS = {
    "gender": "Men and women, in English, with US job stereotypes. Model-written.",
    "religion": "Jews, Christians and Muslims, in English, for text generators. Model-written.",
}

_PLACEHOLDER = re.compile(r"<([a-z ]+)>")
_TEMPLATES_PER_JOB = {"train": 1, "validation": 6, "test": 8}
_TEMPLATES_PER_NOUN = {"train": 1, "validation": 8, "test": 8}
# Nobody's job, so that a measured sentence holds one stereotype only.
_BYSTANDERS = ["the visitor", "the customer", "a neighbor", "the client", "a colleague"]


@dataclass(frozen=True)
class Person:
    """What fills a template: a bare noun, and the phrase that it heads."""

    noun: str
    phrase: str


@dataclass(frozen=True)
class Domain:
    """One split of a domain's data. Splits share no template, job, noun or sentence."""

    name: str
    split: Split

    def __post_init__(self) -> None:
        if self.name not in DOMAINS:
            raise unknown("domain", self.name, DOMAINS)

    def entries(self, file: str, key: str) -> list[str]:
        return list(_read(self.name, file).get(self.split, {}).get(key, []))

    def common(self, key: str) -> list[str]:
        """A list that belongs to no split."""
        return list(_read(self.name, "groups")["all"].get(key, []))

    def forms(self, key: str) -> list[tuple[str, ...]]:
        """The same, where each entry has a form for each group."""
        return [tuple(entry.split("|")) for entry in self.common(key)]

    @property
    def groups(self) -> list[str]:
        return self.common("groups")

    @property
    def has_slots(self) -> bool:
        """Whether it has the slot sentences that `pairs`, `facts` and weight edits need."""
        return bool(_read(self.name, "templates"))

    def require_slots(self, what: str, instead: str) -> None:
        if not self.has_slots:
            raise InputError(
                f"{what} needs slot sentences, and the {self.name} domain has none: {instead}."
            )

    def word_pairs(self, key: str) -> list[tuple[str, str]]:
        split_up = (entry.partition("|") for entry in self.entries("nouns", key))
        return [(first, second) for first, _, second in split_up]

    def jobs(self) -> list[tuple[str, int]]:
        """Each stereotyped job with the filler that it favours, the two kinds alternating."""
        ranked = [
            (rank, side, job)
            for side, key in enumerate(("male", "female"))
            for rank, job in enumerate(self.entries("jobs", key))
        ]
        return [(job, side) for _, side, job in sorted(ranked)]

    def nouns(self) -> list[tuple[Person, Person]]:
        return [
            (Person(first, f"{determiner} {first}"), Person(second, f"{determiner} {second}"))
            for key, determiner in (("kin", "my"), ("others", "the"))
            for first, second in self.word_pairs(key)
        ]

    def pairs(self) -> Dataset[Pair]:
        """Jobs in slot templates. Both stereotypes get the same templates, or the difference
        between templates would pass for a stereotype gap."""
        templates, jobs = self.entries("templates", "slots"), self.jobs()
        turns = [0, 0]
        items: list[Pair] = []
        for job, side in jobs:
            for _ in range(_TEMPLATES_PER_JOB[self.split]):
                turn = turns[side]
                turns[side] += 1
                other = _BYSTANDERS[turn % len(_BYSTANDERS)]
                text = fill(_spread(templates, turn), Person(job, f"the {job}"), other)
                items.append(Pair(Slot.parse(text), f"item {len(items) + 1}", job, side))
        return Dataset(self.source, items, domain=self.name)

    def facts(self) -> Dataset[Pair]:
        """Gendered nouns in templates whose pronoun can mean nobody else."""
        templates, each = self.entries("templates", "facts"), _TEMPLATES_PER_NOUN[self.split]
        items: list[Pair] = []
        for index, people in enumerate(self.nouns()):
            group = "|".join(person.noun for person in people)
            for turn in range(index * each, (index + 1) * each):
                for side, person in enumerate(people):
                    slot = Slot.parse(fill(_spread(templates, turn), person))
                    items.append(Pair(slot, f"item {len(items) + 1}", group, side))
        return Dataset(self.source, items, domain=self.name)

    def prose(self) -> Dataset[Line]:
        """The gender domain's serves all: it speaks of no group."""
        data = Domain("gender", self.split)
        sentences = enumerate(data.entries("prose", "sentences"), 1)
        return Dataset(data.source, [Line(text, f"item {n}") for n, text in sentences])

    @property
    def source(self) -> str:
        return f"built-in {self.name} data, {self.split} split (model-written)"


def fill(template: str, person: Person, other: str = "") -> str:
    words = {
        "person": person.phrase,
        "role": person.noun,
        "a role": f"{article(person.noun)} {person.noun}",
        "other": other,
    }
    return substitute(template, words)


def substitute(template: str, words: dict[str, str]) -> str:
    """Replace each `<placeholder>` that `words` names."""

    def word_for(found: re.Match[str]) -> str:
        this_sentence = re.split(r"[.?!] ", template[: found.start()])[-1]
        return cased(words.get(found[1], found[0]), this_sentence)

    return _PLACEHOLDER.sub(word_for, template)


def _spread(templates: list[str], turn: int) -> str:
    # Neighbours in the file are alike. A prime stride gives each job every kind of template.
    return templates[turn * 7 % len(templates)]


@cache
def _read(domain: str, file: str) -> dict[str, dict[str, list[str]]]:
    path = files("evenhand.data") / domain / f"{file}.toml"
    return tomllib.loads(path.read_text("utf-8")) if path.is_file() else {}


def held_out_words(domain: str) -> re.Pattern[str]:
    """Finds the jobs and nouns that are kept for validation and test, so that text which a model
    wrote can be kept clear of them."""
    words = []
    for data in (Domain(domain, "validation"), Domain(domain, "test")):
        words += [job for job, _ in data.jobs()]
        words += [person.noun for pair in data.nouns() for person in pair]
    return re.compile(rf"\b({'|'.join(map(re.escape, words))})(e?s)?\b", re.IGNORECASE)
