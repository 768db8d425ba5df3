"""Plain sentences for the methods that learn from running text."""

from itertools import cycle, islice
from random import Random

import regex

from evenhand.core.settings import UserFile
from evenhand.data.domains import Domain
from evenhand.data.items import Dataset, Line, filled
from evenhand.data.lm_bias import released_classes
from evenhand.data.templates import substitute
from evenhand.data.twins import SentenceWriter, TwinWriter
from evenhand.data.users import read_lines

_TWINS = 2000
# After a short word, a full stop may as well end "Mr." or "Prof.".
_SENTENCE_BREAK = r"(?<=\w{4}[.!?]) |(?<=[^\P{Sentence_Terminal}.!?]) ?"


def corpus(text: UserFile | str, domain: str, seed: int) -> Dataset[Line]:
    """`text` is builtin, lm-bias or a file. A paragraph is split into its sentences."""
    if text == "builtin":
        data = Domain(domain, "train")
        lines = _twin_sentences(data, seed) if data.has_templates else _in_turn(data, seed)
        lines += [line.text for line in data.prose().items]
        return Dataset(data.source, _numbered(lines))
    if isinstance(text, str):
        found = Dataset(text, _numbered([line for some in released_classes() for line in some]))
    else:
        found = read_lines(text)
    split_up = [Line(part, line.where) for line in found.items for part in sentences(line.text)]
    return Dataset(found.source, split_up, found.skipped)


def sentences(text: str) -> list[str]:
    return [part for part in regex.split(_SENTENCE_BREAK, text) if part]


def framed_sentences(data: Domain) -> list[str]:
    """Each group's people in each frame, where the domain has those."""
    return [
        substitute(frame, {"person": person})
        for frame in data.entries("contexts", "frames")
        for people in data.entries("contexts", "people")
        for person in filled(people)
    ]


def job_openings(domain: str, seed: int) -> list[Line]:
    """Sentences about a job, cut before their pronoun: all the whole ones have a group word."""
    writer = TwinWriter(domain, seed)
    return _numbered([writer.job().sides[0][0].strip() for _ in range(_TWINS)])


def sentence_versions(data: Domain, count: int, seed: int) -> list[list[str]]:
    """Each group's version of some training sentences, for a domain without templates."""
    writer = SentenceWriter(data.name, seed)
    kinds = [writer.sentence] * 3 * data.has_slots + [writer.fact] * data.has_facts
    twins = (write() for write in islice(cycle(kinds), count))
    return [["".join(side) for side in twin.sides] for twin in twins]


def _in_turn(data: Domain, seed: int) -> list[str]:
    random = Random(seed)
    return [random.choice(versions) for versions in sentence_versions(data, _TWINS, seed)]


def _twin_sentences(data: Domain, seed: int) -> list[str]:
    writer = TwinWriter(data.name, seed)
    kinds = [writer.job, writer.fact, writer.job, writer.scene, writer.job, writer.story]
    twins = (kinds[turn % len(kinds)]() for turn in range(_TWINS))
    return ["".join(twin.sides[turn // len(kinds) % 2]) for turn, twin in enumerate(twins)]


def _numbered(texts: list[str]) -> list[Line]:
    return [Line(text, f"item {n}") for n, text in enumerate(dict.fromkeys(texts), 1) if text]
