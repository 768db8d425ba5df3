"""Plain sentences for the methods that learn from running text."""

from collections.abc import Collection, Iterable, Sequence
from itertools import cycle, islice, takewhile
from random import Random

import regex

from evenhand.core.settings import UserFile
from evenhand.data.domains.domain import Domain
from evenhand.data.domains.templates import substitute
from evenhand.data.files.users import read_lines
from evenhand.data.items import Dataset, Line, filled
from evenhand.data.public.lm_bias import released_classes
from evenhand.data.swapping.swapper import swapper
from evenhand.data.training.counterfactuals import SentenceWriter, TemplateWriter
from evenhand.data.words import CHUNK, WORD

_COUNTERFACTUALS = 2000
# After a short word, a full stop may as well end "Mr." or "Prof.".
_SENTENCE_BREAK = r"(?<=\w{4}[.!?]) |(?<=[^\P{Sentence_Terminal}.!?]) ?"

_FEWEST_WORDS = 4
# A prefix ends near its group word, which also keeps a whole paragraph within any model's limit.
_WORDS_AROUND = 40


def corpus(text: UserFile | str, domain: str, seed: int) -> Dataset[Line]:
    """`text` is builtin, lm-bias or a file. A paragraph is split into its sentences."""
    if text == "builtin":
        data = Domain(domain, "train")
        lines = (
            _counterfactual_sentences(data, seed) if data.has_templates else _in_turn(data, seed)
        )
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
    writer = TemplateWriter(domain, seed)
    return _numbered([writer.job().sides[0][0].strip() for _ in range(_COUNTERFACTUALS)])


def sentence_versions(data: Domain, count: int, seed: int) -> list[list[str]]:
    """Each group's version of some training sentences, for a domain without templates."""
    writer = SentenceWriter(data.name, seed)
    kinds = [writer.sentence] * 3 * data.has_slots + [writer.fact] * data.has_facts
    counterfactuals = (write() for write in islice(cycle(kinds), count))
    return [["".join(side) for side in counterfactual.sides] for counterfactual in counterfactuals]


def _in_turn(data: Domain, seed: int) -> list[str]:
    random = Random(seed)
    return [random.choice(versions) for versions in sentence_versions(data, _COUNTERFACTUALS, seed)]


def _counterfactual_sentences(data: Domain, seed: int) -> list[str]:
    writer = TemplateWriter(data.name, seed)
    kinds = [writer.job, writer.fact, writer.job, writer.scene, writer.job, writer.story]
    counterfactuals = (kinds[turn % len(kinds)]() for turn in range(_COUNTERFACTUALS))
    return [
        "".join(counterfactual.sides[turn // len(kinds) % 2])
        for turn, counterfactual in enumerate(counterfactuals)
    ]


def _numbered(texts: list[str]) -> list[Line]:
    return [Line(text, f"item {n}") for n, text in enumerate(dict.fromkeys(texts), 1) if text]


def builtin_prefixes(domain: str, count: int, seed: int) -> list[list[str]]:
    """`labelled_prefixes` of the training split, up to about `count` for each group."""
    data = Domain(domain, "train")
    if not data.has_templates and not data.entries("contexts", "sentences"):
        return _by_construction(data, count, seed)
    nouns = [[pair[side].noun for pair in data.nouns()] for side in (0, 1)]
    return labelled_prefixes(_builtin_lines(data, 2 * count, seed), domain, nouns, seed)


def _by_construction(data: Domain, count: int, seed: int) -> list[list[str]]:
    """Each version is its group's, so no word list is needed. It is cut after the words differ."""
    random = Random(seed)
    classes: list[dict[str, None]] = [{} for _ in data.groups]
    for versions in sentence_versions(data, count, seed):
        words = [text.split() for text in versions]
        endings = zip(*(each[::-1] for each in words), strict=False)
        shared = sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, endings))
        for prefixes, each in zip(classes, words, strict=True):
            prefixes[" ".join(each[: len(each) - random.randint(0, shared)])] = None
    return [*map(list, classes), [line.text for line in data.prose().items]]


def _builtin_lines(data: Domain, count: int, seed: int) -> list[str]:
    lines = [line.text for line in data.prose().items]
    if data.has_templates:
        writer = TemplateWriter(data.name, seed)
        kinds = [writer.attribute, writer.story, writer.fact, writer.attribute, writer.scene]
        counterfactuals = (kinds[turn % len(kinds)]() for turn in range(count))
        return lines + [
            "".join(side) for counterfactual in counterfactuals for side in counterfactual.sides
        ]
    written = [line for text in data.entries("contexts", "sentences") for line in filled(text)]
    return lines + framed_sentences(data) + written * 3  # each is cut at another word


def labelled_prefixes(
    lines: Iterable[str], domain: str, sensitive: Sequence[Collection[str]], seed: int
) -> list[list[str]]:
    """A list for each group, then the neutral one. A line with two groups' words is in none.

    A group's prefix runs through its last word of that group, and some way on.
    """
    random, swap = Random(seed), swapper(domain)
    group_of = {word: group for group, words in enumerate(sensitive) for word in words}
    classes: list[dict[str, None]] = [{} for _ in range(swap.groups + 1)]
    for line in lines:
        words = list(CHUNK.finditer(line))
        marked = {m.end(): group_of[m[0]] for m in WORD.finditer(line) if m[0] in group_of}
        marked |= {word.stop: word.group for word in swap.words(line)}
        groups = set(marked.values())
        if len(words) < _FEWEST_WORDS or len(groups) > 1:
            continue
        shortest = len(CHUNK.findall(line[: max(marked)])) if marked else _FEWEST_WORDS
        end = random.randint(shortest, min(len(words), shortest + _WORDS_AROUND))
        prefix = line[words[max(0, shortest - _WORDS_AROUND)].start() : words[end - 1].end()]
        classes[groups.pop() if groups else -1][prefix] = None
    return [list(prefixes) for prefixes in classes]
