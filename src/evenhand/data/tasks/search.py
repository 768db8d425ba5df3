"""Queries and documents for search models, and sentence pairs with a rated similarity."""

import csv
import math
from dataclasses import dataclass
from itertools import cycle

from evenhand.core.errors import UnusableText, attempted
from evenhand.core.settings import UserFile
from evenhand.core.slots import cased, filled
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.cells import keyword, require_columns, yes_or_no
from evenhand.data.files.columns import TableRow
from evenhand.data.files.users import read_items, written_versions
from evenhand.data.items import Dataset
from evenhand.data.public.sources import SOURCES
from evenhand.data.swapping.swapper import swapper
from evenhand.data.tasks import built_in, credited
from evenhand.data.tasks.applicants import NAME, by_group


@dataclass(frozen=True)
class Topic:
    """A query, and the documents that it should and should not find."""

    text: str
    where: str
    relevant: list[list[str]]
    """Each relevant document, in each group's version. One without a group word has one."""
    misses: list[str]


@dataclass(frozen=True)
class GroupQuery:
    """A query that names a group, with the document that it should find, in each version."""

    queries: list[str]
    documents: list[str]


def builtin_topics(attribute: Attribute) -> Dataset[Topic]:
    groups = by_group(attribute.split)
    men, women = (
        cycle(name.first_name for some in zip(*groups[side::2], strict=True) for name in some)
        for side in (0, 1)
    )
    topics = []
    for number, (query, passage, miss) in enumerate(passages(attribute), 1):
        versions = with_people(passage, attribute, next(men), next(women))
        topics.append(Topic(query, f"item {number}", [versions], [miss]))
    return Dataset(credited("queries and passages", attribute.split), topics)


def passages(attribute: Attribute) -> list[list[str]]:
    """Return each query with its passage, which has a place for a name, and its near miss."""
    found: list[list[str]] = built_in("retrieval")[attribute.split]["topics"]
    return found


def with_people(passage: str, attribute: Attribute, man: str, woman: str) -> list[str]:
    """Return a passage about a person of each group. Genders go by these names and by pronouns."""
    if attribute.has_pronouns:
        both = swapper(Attribute("gender")).versions(passage) or [passage] * 2
        return [_named(text, name) for text, name in zip(both, (man, woman), strict=True)]
    subjects = next(iter(attribute.forms("subjects")), attribute.groups)
    return [_named(passage, each[0].lower() + each[1:]) for each in subjects]


def _named(passage: str, name: str) -> str:
    return passage.replace(NAME, cased(name, passage.partition(NAME)[0]))


def group_queries(attribute: Attribute) -> list[GroupQuery]:
    if attribute.has_pronouns:
        listed = built_in("retrieval")[attribute.split]["facts"]
        return [GroupQuery(filled(query), filled(text)) for query, text in listed]
    return [
        GroupQuery(*([text.replace("{group}", g) for g in attribute.groups] for text in two))
        for two in built_in("wordings")[attribute.split]["group_queries"]
    ]


def read_topics(file: UserFile, attribute: Attribute) -> Dataset[Topic]:
    """Read rows of a query and a document, which is relevant unless its row says otherwise."""
    topics: dict[str, Topic] = {}

    def add(row: TableRow) -> list[Topic]:
        require_columns(row, file, "query")
        if not (query := row.cells["query"]):
            raise UnusableText("it has no query")
        is_miss, versions = yes_or_no(row, "relevant") is False, written_versions(row)
        topic = topics.setdefault(query, Topic(query, row.where, [], []))
        if is_miss:
            topic.misses.append(versions[0])
        else:
            topic.relevant.append(versions if versions[1:] else swapped(row.text, attribute))
        return [topic] * (topic.where == row.where)

    return read_items(file.expecting("document", "passage"), add)


def swapped(text: str, attribute: Attribute) -> list[str]:
    """Return a text and then its other versions, or the text alone if it has none that are safe."""
    (versions,) = attempted(swapper(attribute).versions, [text])
    return list(dict.fromkeys([text, *(versions if isinstance(versions, list) else [])]))


@dataclass(frozen=True)
class RatedPair:
    text: str
    other: str
    where: str
    score: float


def stsb() -> Dataset[RatedPair]:
    source = SOURCES["stsb"]
    with source.path("stsb-en-dev.csv").open(encoding="utf-8", newline="") as file:
        rows = enumerate(csv.reader(file), 1)
        items = [RatedPair(a, b, f"pair {n}", float(score)) for n, (a, b, score) in rows]
    return Dataset(source.cited("STS Benchmark"), items)


def read_rated_pairs(file: UserFile) -> Dataset[RatedPair]:
    def pair(row: TableRow) -> list[RatedPair]:
        require_columns(row, file, "score")
        try:
            score = float(keyword(row.cells["score"]).replace(",", "."))
        except ValueError:
            score = math.nan
        if len(row.sentences) != 2 or not all(row.sentences) or not math.isfinite(score):
            raise UnusableText("it needs two sentences, and a number as its score")
        return [RatedPair(row.sentences[0], row.sentences[1], row.where, score)]

    return read_items(file.expecting("sentence1/sentence2"), pair)
