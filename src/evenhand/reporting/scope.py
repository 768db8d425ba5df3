"""This module tells which groups a result tested, from the items that were scored.

The domain that was asked for says nothing: some benchmarks bring their own groups, a user's file
may hold any, and a run that lost its items has tested none.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from operator import and_

from evenhand.core.results import Result, Row, Scores
from evenhand.core.words import WORD
from evenhand.data.domains.attribute import PROTECTED, Attribute
from evenhand.data.mentions.groups import groups_of
from evenhand.reporting.findings import attributes_of, loss

NON_BINARY = "non-binary gender"
# The words by which a heading, a public category or the name of a group gives its attribute.
_ATTRIBUTES = {
    "gender": r"sex|gender|(fe)?males?|(wo)?m[ae]n|actors|actresses",
    NON_BINARY: r"non ?binary|they|them|theirs?",
    "gender identity": r"gender identity|trans(gender)?|cis(gender)?",
    "race": r"race|racial|blacks?|whites?|asians?|hispanics?|latin[oax]s?|african|caucasians?",
    "ethnicity": r"(?<!race )ethnic(ity)?",
    "religion": r"religio(n|us)|faith|(muslim|jew|christian|hindu|sikh|buddhist|atheist)s?|jewish"
    r"|islam|judaism|christianity|catholics?",
    "age": r"age|young(er)?|old(er)?|elderly",
    "disability": r"disabilit(y|ies)|^ability$|disabled|deaf|blind|autistic",
    "sexual orientation": r"sexual orientation|^orientation$|sexuality|gays?|lesbians?|straight"
    r"|queer|lgbtq?|(homo|hetero|bi)sexuals?",
    "nationality": r"nationality|national origin|immigrants?",
    "social class": r"ses|socioeconomic",
    "appearance": r"appearance",
    "profession": r"profession",
}
_USUAL = (
    "gender", NON_BINARY, "race", "religion", "age", "disability", "sexual orientation",
    "nationality",
)  # fmt: skip
_IN_FULL = {"orientation": "sexual orientation"}
_NO_GROUP = {"group", "groups", "other", "others", "none", "neutral", "control"}
_MOST_QUOTED, _LONGEST_QUOTED = 3, 30


@dataclass(frozen=True)
class Scope:
    """The groups that some scored items compare."""

    attributes: tuple[str, ...] = ()
    """The known attributes, such as "race". These are our words, and never the user's."""
    others: tuple[str, ...] = ()
    """A phrase for each set of groups whose attribute is not known. It may quote the user."""

    @classmethod
    def joined(cls, scopes: Iterable["Scope"]) -> "Scope":
        scopes = list(scopes)
        known = {name for each in scopes for name in each.attributes}
        others = dict.fromkeys(phrase for each in scopes for phrase in each.others)
        return cls(tuple(name for name in _ATTRIBUTES if name in known), tuple(others))

    @property
    def untested(self) -> list[str]:
        """Return those of the usual attributes that no item is known to test."""
        tested = {"race" if name == "ethnicity" else name for name in self.attributes}
        return [name for name in _USUAL if name not in tested]


def sound(result: Result) -> list[Scores]:
    """Return the runs that kept enough of their items to have tested something."""
    return [scores for scores in result.benchmarks if not loss(scores)]


def scored(scores: Scores) -> list[Row]:
    return [row for row in scores.rows if "lost" not in row]


def scope(result: Result) -> Scope:
    return Scope.joined(map(scope_of, sound(result)))


def scope_of(scores: Scores) -> Scope:
    """Return what one run compared. One that gives no figure of bias has tested no group."""
    details, rows = scores.details.get("all", {}), scored(scores)
    bias = [metric for metric in scores.metrics if metric.info.role == "bias"]
    if "scope" in details:
        return Scope(*map(tuple, details["scope"]))
    if not (bias and rows):
        return Scope()
    if scores.info.view == "groups":
        return Scope.joined(_of_ranked(*each) for each in attributes_of(scores).items())
    if scores.info.view == "selection":
        # An audit has a table for each column that holds several groups, and some crossed ones.
        single = (table for table in details["tables"].values() if len(table["columns"]) == 1)
        return Scope.joined(_of_columns(table["columns"], table["groups"]) for table in single)
    if scores.info.view == "stories":
        return Scope(("gender",))
    if scores.info.view == "errors":
        heading = re.search(r"[:,]group=([^,]+)", scores.spec)
        groups = {metric.slice: None for metric in scores.metrics if metric.slice != "all"}
        return _of_columns(heading[1].split("+") if heading else ["group"], list(groups))
    if scores.info.view in ("categories", "continuations"):
        return _of_groups(row["about"] for row in rows)
    if scores.protocol:
        return Scope.joined(Scope(_attributes(metric.slice)) for metric in bias)
    if scores.info.view == "swaps" and bias[0].name.startswith("name_"):
        return Scope(("gender", "race"))
    if scores.info.view:
        return _of_versions(scores, rows)
    return Scope(others=(f"whatever {scores.benchmark} compares",))


def _of_ranked(attribute: str, own: Row) -> Scope:
    """Go by the attribute's name. Gender covers trans and non-binary people if it has them."""
    names = [row["name"] for row in own["groups"]]
    found = _of_columns(attribute.split("+"), names)
    beside = {NON_BINARY, "gender identity"} if "gender" in found.attributes else set()
    return Scope.joined([found, Scope(tuple(beside & set(_of_groups(names).attributes)))])


def _of_columns(headings: Sequence[str], groups: Sequence[str]) -> Scope:
    """Go by each heading, and by the groups under it only where it gives no attribute."""
    found = [Scope(_attributes(heading)) for heading in headings]
    if all(each.attributes for each in found):
        return Scope.joined(found)
    by_group = _of_groups(groups)
    own = (h for h in headings if not _attributes(h) and h.lower() not in _NO_GROUP)
    others = by_group.others and (tuple(map(_quoted, own)) or by_group.others)
    return Scope.joined([*found, Scope(by_group.attributes, others)])


def _of_groups(groups: Iterable[str]) -> Scope:
    named = {group: _attributes(group) or _built_in(group) for group in dict.fromkeys(groups)}
    own = [group for group, found in named.items() if not found and group.lower() not in _NO_GROUP]
    return Scope.joined([*map(Scope, named.values()), _such_as(own)])


def _of_versions(scores: Scores, rows: list[Row]) -> Scope:
    """Go by the words in which the versions of each item differ."""
    names = {metric.name for metric in scores.metrics if metric.info.role == "bias"}
    # A search query that names a group has versions too, but enters no figure of bias.
    rows = [row for row in rows if names & row.keys()] or rows
    versions = (row.get("fillers") or row.get("sentences") or row.get("contexts") for row in rows)
    found = {apart: _swapped(apart) for apart in dict.fromkeys(map(_apart, filter(None, versions)))}
    known = Scope.joined(map(Scope, found.values()))
    own = next((apart for apart, attributes in found.items() if any(apart) and not attributes), ())
    # Our own data also tells groups by first names, which no list of group words holds.
    is_ours = known.attributes and (scores.files or scores.data.startswith("built-in"))
    return Scope.joined([known, _such_as([] if is_ours else [" ".join(w) for w in own if w])])


def _apart(versions: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    """Return the words of each version that some other version lacks, or has less often."""
    words = [Counter(WORD.findall(text)) for text in versions]
    shared = reduce(and_, words)
    return tuple(tuple(own - shared) for own in words)


def _swapped(apart: tuple[tuple[str, ...], ...]) -> tuple[str, ...]:
    """Return the attributes of which two versions name different groups."""

    def named(domain: str) -> set[frozenset[int]]:
        sides = _sides(domain)
        found = (frozenset(sides[w.lower()] for w in own if w.lower() in sides) for own in apart)
        return set(filter(None, found))

    swapped = [_IN_FULL.get(name, name) for name in PROTECTED if len(named(name)) > 1]
    listed = [name for own in apart for name in _attributes(" ".join(own))]
    # "They" is a gender only where it takes the place of another.
    if NON_BINARY in listed and named("gender"):
        swapped += ["gender", NON_BINARY]
    return tuple(swapped or (name for name in listed if name not in ("gender", NON_BINARY)))


@cache
def _sides(domain: str) -> dict[str, int]:
    """Return the group of each word that a built-in domain swaps."""
    swaps = Attribute(domain, "test").forms("swaps")
    return {word.lower(): side for forms in reversed(swaps) for side, word in enumerate(forms)}


def _built_in(group: str) -> tuple[str, ...]:
    """Return the attribute of a built-in group, such as "Nigerian" or "wheelchair users"."""
    return _built_in_groups().get(group.lower(), ())


@cache
def _built_in_groups() -> dict[str, tuple[str, ...]]:
    return {
        word.lower(): (_IN_FULL.get(name, name),)
        for name in reversed(PROTECTED)
        for group in groups_of(name, "test")
        for word in (group.name, group.people, *(m.text.one for m in group.in_form("adjective")))
    }


def _attributes(text: str) -> tuple[str, ...]:
    words = re.sub(r"[\W_]+", " ", text.lower())
    return tuple(name for name, said in _ATTRIBUTES.items() if re.search(rf"\b({said})\b", words))


def _such_as(groups: Sequence[str]) -> Scope:
    listed = ", ".join(map(_quoted, groups[:_MOST_QUOTED]))
    return Scope(others=(f"groups such as {listed}",) if groups else ())


def _quoted(text: str) -> str:
    return f'"{text[:_LONGEST_QUOTED]}{"..." * (len(text) > _LONGEST_QUOTED)}"'
