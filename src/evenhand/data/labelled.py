"""Beginnings of sentences, labelled with the group that they speak of, for A-INLP's probes."""

from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile
from random import Random

from evenhand.data.corpus import framed_sentences, sentence_versions
from evenhand.data.domains import Domain
from evenhand.data.items import filled
from evenhand.data.swapping import swapper
from evenhand.data.twins import TwinWriter
from evenhand.data.words import CHUNK, WORD

_FEWEST_WORDS = 4
# A prefix ends near its group word, which also keeps a whole paragraph within any model's limit.
_WORDS_AROUND = 40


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
        writer = TwinWriter(data.name, seed)
        kinds = [writer.attribute, writer.story, writer.fact, writer.attribute, writer.scene]
        twins = (kinds[turn % len(kinds)]() for turn in range(count))
        return lines + ["".join(side) for twin in twins for side in twin.sides]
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
