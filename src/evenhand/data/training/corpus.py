"""Plain sentences for the methods that learn from running text."""

from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile
from random import Random

import regex

from evenhand.core.settings import UserFile
from evenhand.core.words import CHUNK, WORD
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.users import read_lines
from evenhand.data.items import Dataset, Line
from evenhand.data.public.lm_bias import released_classes
from evenhand.data.swapping.swapper import swapper
from evenhand.data.training.counterfactuals import SentenceWriter, TemplateWriter, writer_for

_COUNTERFACTUALS = 2000
# After a short word, a full stop may as well end "Mr." or "Prof.".
_SENTENCE_BREAK = r"(?<=\w{4}[.!?]) |(?<=[^\P{Sentence_Terminal}.!?]) ?"

_FEWEST_WORDS = 4
# A prefix ends near its group word, which also keeps a whole paragraph within any model's limit.
_WORDS_AROUND = 40


def corpus(text: UserFile | str, attribute: Attribute, seed: int) -> Dataset[Line]:
    """Return the sentences of `text`, which is "builtin", "lm-bias" or a user's file.

    A paragraph is split into its sentences.
    """
    if text == "builtin":
        data = attribute
        lines = writer_for(attribute, seed).running_text(_COUNTERFACTUALS)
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


def job_openings(attribute: Attribute, seed: int) -> list[Line]:
    """Return sentences about a job, cut before their pronoun, as whole ones have a group word."""
    writer = TemplateWriter(attribute, seed)
    return _numbered([writer.job().parts[0][0].strip() for _ in range(_COUNTERFACTUALS)])


def _numbered(texts: list[str]) -> list[Line]:
    return [Line(text, f"item {n}") for n, text in enumerate(dict.fromkeys(texts), 1) if text]


def builtin_prefixes(attribute: Attribute, count: int, seed: int) -> list[list[str]]:
    """Return `labelled_prefixes` of the training split, up to about `count` for each group."""
    data = attribute
    if not (lines := writer_for(attribute, seed).probe_text(2 * count)):
        return _by_construction(data, count, seed)
    lines = [line.text for line in data.prose().items] + lines
    nouns = [[pair[side].noun for pair in data.nouns()] for side in (0, 1)]
    return labelled_prefixes(lines, attribute, nouns, seed)


def _by_construction(data: Attribute, count: int, seed: int) -> list[list[str]]:
    """Return prefixes for each group, then neutral prose, without using a word list.

    Each version of a sentence belongs to its own group, and is cut after the words differ.
    """
    random = Random(seed)
    classes: list[dict[str, None]] = [{} for _ in data.groups]
    for versions in SentenceWriter(data, seed).versions(count):
        words = [text.split() for text in versions]
        endings = zip(*(each[::-1] for each in words), strict=False)
        shared = sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, endings))
        for prefixes, each in zip(classes, words, strict=True):
            prefixes[" ".join(each[: len(each) - random.randint(0, shared)])] = None
    return [*map(list, classes), [line.text for line in data.prose().items]]


def labelled_prefixes(
    lines: Iterable[str], attribute: Attribute, sensitive: Sequence[Collection[str]], seed: int
) -> list[list[str]]:
    """Return a list of prefixes for each group, and then a list of neutral ones.

    A line with two groups' words is in none of them. A group's prefix runs through its last word of
    that group, and some way on.
    """
    random, swap = Random(seed), swapper(attribute)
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
