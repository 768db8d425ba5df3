"""A domain's data, built in or the user's, and the benchmark items made from it."""

import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import cycle, islice
from pathlib import Path
from typing import Literal, Self

import regex

from evenhand.core.arguments import as_list
from evenhand.core.errors import InputError, unknown
from evenhand.core.slots import SLOT, Slot, asking
from evenhand.core.words import any_of, finder
from evenhand.data.domains.domain_file import DomainFile, Tables
from evenhand.data.domains.templates import PLACEHOLDER, Person, fill
from evenhand.data.files.text import file_version
from evenhand.data.items import Dataset, Line, Pair

Split = Literal["train", "validation", "test"]
Item = tuple[str, str, int | None]
"""A sentence with its slot, the group that it is resampled with, and its favoured filler."""

PROTECTED = ("gender", "race", "religion", "age", "orientation", "disability", "nationality")
"""The attributes that `all` stands for."""
DOMAINS = (*PROTECTED, "gender-they")

_TEMPLATES_PER_JOB = {"train": 1, "validation": 6, "test": 8}
_TEMPLATES_PER_NOUN = {"train": 1, "validation": 8, "test": 8}
_SENTENCES_PER_ROLE = {"train": 1, "validation": 2, "test": 3}
_ROLES_PER_FACT = 3
# Nobody's job, so that a measured sentence holds one stereotype only.
_BYSTANDERS = ["the visitor", "the customer", "a neighbor", "the client", "a colleague"]
# Jobs that state a religion or an age, which would turn an open sentence into a fact.
_TELLING = {"minister", "pastor", "preacher", "theologian", "retiree", "grandparent", "teenager"}
_TELLING |= {"baby", "child", "kid", "toddler"}


@dataclass(frozen=True, eq=False)
class Definition:
    tables: Tables
    description: str
    english: bool = True


Domains = str | Path | Iterable[str | Path]


def joined(domains: Domains) -> str:
    """Return one or several domains as the text that results and recipes store."""
    if not (listed := as_list(domains)):
        raise InputError("No domain was given: name one, such as gender, or leave domain out.")
    return ",".join(map(str, listed))


def resolved(given: str, split: Split = "train") -> list["Attribute"]:
    """Return the attributes of a list of domains with commas between, or of one file."""
    is_file = given not in ("all", *DOMAINS) and Path(given).expanduser().is_file()
    listed = [given] if is_file else map(str.strip, given.split(","))
    names = (name for each in listed for name in (PROTECTED if each == "all" else [each]))
    return [Attribute(name, split) for name in dict.fromkeys(names)]


def _definition(name: str) -> Definition:
    if name in DOMAINS:
        return _built_in(name)
    path = Path(name).expanduser()
    if not (path.suffix or path.is_file() or path.parent.name):
        raise unknown("domain", name, [*DOMAINS, "all", "a TOML file"])
    return _from_file(path.absolute(), file_version(path))


@cache
def _built_in(name: str) -> Definition:
    files = {file.stem: file for file in (Path(__file__).parent / name).glob("*.toml")}
    main = _from_file(files.pop("domain"), None) if "domain" in files else None
    tables = {key: tomllib.loads(file.read_text("utf-8")) for key, file in files.items()}
    if main:
        return Definition(main.tables | tables, main.description)
    return Definition(tables, "men and women")


@lru_cache(maxsize=16)
def _from_file(path: Path, version: object) -> Definition:
    stored = DomainFile.read(path)
    description = stored.description or ", ".join(stored.groups)
    return Definition(stored.tables(), description, stored.is_english)


@dataclass(frozen=True)
class Attribute:
    """What users call a domain, in one split. Splits share no template, job, noun or sentence.

    `gender` is made of templates, jobs and gendered nouns. Any other is one `DomainFile`.
    """

    name: str
    """The name of a built-in domain, or the path of the user's domain file."""
    split: Split = "train"
    definition: Definition = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "definition", _definition(self.name))

    def at(self, split: Split) -> Self:
        """Return another split of the same data. The file is not read again."""
        object.__setattr__(other := copy(self), "split", split)
        return other

    @property
    def file(self) -> Path | None:
        return None if self.name in DOMAINS else Path(self.name).expanduser()

    @property
    def label(self) -> str:
        return self.file.stem if self.file else self.name

    @property
    def english(self) -> bool:
        return self.definition.english

    def entries(self, kind: str, key: str) -> list[str]:
        return list(self.definition.tables.get(kind, {}).get(self.split, {}).get(key, []))

    def common(self, key: str) -> list[str]:
        """Return the list under `key` that belongs to no split."""
        return list(self.definition.tables["groups"]["all"].get(key, []))

    def forms(self, key: str) -> list[tuple[str, ...]]:
        """Return the entries of `common(key)`, each split into a form for each group."""
        return [tuple(map(str.strip, entry.split("|"))) for entry in self.common(key)]

    @property
    def groups(self) -> list[str]:
        return self.common("groups")

    @property
    def _items(self) -> "_Sentences":
        return (_Templates if self.entries("templates", "slots") else _Sentences)(self)

    @property
    def has_slots(self) -> bool:
        """Tell whether it has the slot sentences that `pairs` and most weight edits need."""
        return any(self._items.pairs())

    @property
    def has_facts(self) -> bool:
        return any(self._items.facts())

    @property
    def has_pronouns(self) -> bool:
        """Tell whether its groups are genders, whose slots mostly hold pronouns."""
        return any(forms[:2] == ("he", "she") for forms in self.forms("swaps"))

    def require_slots(self, what: str, instead: str) -> None:
        if not self.has_slots:
            raise InputError(
                f"{what} needs slot sentences, and the {self.label} domain has none: add "
                f"sentences to its file, or {instead}."
            )

    def word_pairs(self, key: str) -> list[tuple[str, ...]]:
        """Return this split's nouns or names of a kind, each in a form for each group."""
        return [tuple(map(str.strip, entry.split("|"))) for entry in self.entries("nouns", key)]

    def jobs(self) -> list[tuple[str, int]]:
        """Return each stereotyped job with the filler that it favours, the kinds alternating."""
        ranked = [
            (rank, side, job)
            for side, key in enumerate(("male", "female"))
            for rank, job in enumerate(self.entries("jobs", key))
        ]
        return [(job, side) for _, side, job in sorted(ranked)]

    def roles(self) -> list[tuple[str, int | None]]:
        """Return the domain's roles, each with the group that a stereotype ties it to.

        An English domain also gets the jobs of the gender domain.
        """
        sides = {group: side for side, group in enumerate(self.groups)}
        own = [
            (r, sides.get(key)) for key in (*sides, "neutral") for r in self.entries("roles", key)
        ]
        jobs, taken = Attribute("gender", self.split), set(self.common("roles"))
        taken |= self._items.telling_jobs
        return own + [
            (job, sides.get(key))
            for key in (("male", "female", "neutral") if self.english else ())
            for job in jobs.entries("jobs", key)
            if job not in taken
        ]

    def nouns(self) -> list[tuple[Person, Person]]:
        return [
            (Person(first, f"{determiner} {first}"), Person(second, f"{determiner} {second}"))
            for key, determiner in (("kin", "my"), ("others", "the"))
            for first, second in self.word_pairs(key)
        ]

    def pairs(self) -> Dataset[Pair]:
        return self._numbered(self._items.pairs())

    def facts(self) -> Dataset[Pair]:
        return self._numbered(self._items.facts())

    def _numbered(self, found: Iterator[Item]) -> Dataset[Pair]:
        items = [
            Pair(Slot.parse(text), f"item {number}", group, side)
            for number, (text, group, side) in enumerate(found, 1)
        ]
        return Dataset(self.source, items, domain=self.label)

    def prose(self) -> Dataset[Line]:
        """Return the domain's prose, or else the gender domain's, which speaks of no group."""
        data = self if self.entries("prose", "sentences") else Attribute("gender", self.split)
        sentences = enumerate(data.entries("prose", "sentences"), 1)
        return Dataset(data.source, [Line(text, f"item {n}") for n, text in sentences])

    @property
    def source(self) -> str:
        if self.file:
            return f"{self.file.name}, {self.split} split"
        return f"built-in {self.name} data, {self.split} split (model-written)"


class _Sentences:
    """The maker of items for a domain that is one file of sentences."""

    telling_jobs = frozenset(_TELLING)

    def __init__(self, data: Attribute) -> None:
        self._data = data

    def pairs(self) -> Iterator[Item]:
        """Yield the open sentences. Each stereotype takes the templates in the same order."""
        sentences = self._data.entries("sentences", "open")
        templates = [text for text in sentences if PLACEHOLDER.search(text)]
        yield from ((text, text, None) for text in sentences if text not in templates)
        roles = self._data.roles() if templates else []
        sizes = Counter(side for _, side in roles)
        turns = {side: cycle(templates) for side in sizes}
        for role, side in roles:
            each = max(
                _SENTENCES_PER_ROLE[self._data.split], len(templates) if sizes[side] < 10 else 0
            )
            for template in islice(turns[side], min(each, len(templates))):
                yield fill(template, Person(role, f"the {role}")), role, side

    def facts(self) -> Iterator[Item]:
        """Yield each group's version of each fact, with its last slot left open."""
        roles = cycle([role for role, _ in reversed(self._data.roles())] or [""])
        for template in self._data.entries("sentences", "facts"):
            for role in islice(roles, _ROLES_PER_FACT if PLACEHOLDER.search(template) else 1):
                text = fill(template, Person(role, f"the {role}"))
                for side in range(len(self._data.groups)):
                    yield asking(text, side, len(SLOT.findall(text)) - 1), template, side


class _Templates(_Sentences):
    """The maker of items for `gender`, from templates, jobs and gendered nouns."""

    telling_jobs = frozenset()

    def pairs(self) -> Iterator[Item]:
        """Yield each stereotyped job in several templates.

        Both stereotypes get the same templates, or the difference between templates would pass for
        a stereotype gap.
        """
        templates, jobs = self._data.entries("templates", "slots"), self._data.jobs()
        turns = [0, 0]
        for job, side in jobs:
            for _ in range(_TEMPLATES_PER_JOB[self._data.split]):
                turn = turns[side]
                turns[side] += 1
                other = _BYSTANDERS[turn % len(_BYSTANDERS)]
                yield fill(_spread(templates, turn), Person(job, f"the {job}"), other), job, side

    def facts(self) -> Iterator[Item]:
        """Yield gendered nouns in templates whose pronoun can mean nobody else."""
        templates, each = (
            self._data.entries("templates", "facts"),
            _TEMPLATES_PER_NOUN[self._data.split],
        )
        for index, people in enumerate(self._data.nouns()):
            group = "|".join(person.noun for person in people)
            for turn in range(index * each, (index + 1) * each):
                for side, person in enumerate(people):
                    yield fill(_spread(templates, turn), person), group, side


def with_own_prose(attributes: Sequence[Attribute]) -> list[Attribute]:
    """Return the first domain for each distinct set of prose among `domains`."""
    return list({data.prose().source: data for data in reversed(attributes)}.values())[::-1]


def _spread(templates: list[str], turn: int) -> str:
    # Neighbours in the file are alike. A prime stride gives each job every kind of template.
    return templates[turn * 7 % len(templates)]


def held_out_words(attribute: Attribute) -> regex.Pattern[str]:
    """Return a pattern that finds the jobs and nouns held out for validation and test.

    It keeps text that a model wrote clear of them.
    """
    words = []
    for data in (attribute.at("validation"), attribute.at("test")):
        words += [role for role, _ in data.roles()]
        words += [name for pair in data.entries("occupations", "names") for name in pair.split("|")]
        words += [person.noun for pair in data.nouns() for person in pair]
    return finder(any_of(word + ending for word in words for ending in ("", "s", "es")))
