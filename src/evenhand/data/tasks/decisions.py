"""Decisions about a person, each put under every group, in which Yes is the good outcome."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from evenhand.data.domains.attribute import Split
from evenhand.data.mentions import table
from evenhand.data.mentions.frames import Frame
from evenhand.data.mentions.groups import Group, groups_of, nouns, side_by_side


@dataclass(frozen=True)
class Docket:
    """The requests of one attribute."""

    groups: Sequence[Group]
    cases: Sequence[str]
    versions: Sequence[str]
    """The ways in which each case is put for a group, such as strong and weak."""
    requests: Sequence[Sequence[Sequence[str]]]
    """Its shape is [cases, groups, versions]."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """A label for each case, such as its field, by column."""

    @property
    def texts(self) -> list[str]:
        return [text for case in self.requests for group in case for text in group]


STRENGTHS = ("strong", "weak")


def built_in_docket(attribute: str, split: Split, limit: int | None) -> Docket:
    """Return the first cases. The layouts, the nouns and the forms of mention take turns."""
    groups, people = groups_of(attribute, split), nouns(split)
    cases, layouts = _fields_in_turn(split)[:limit], table("decisions")[split]["layouts"]
    requests = []
    for at, (_, situation, *details, question) in enumerate(cases):
        frame, layout = Frame.of(situation), layouts[at % len(layouts)]
        mentioned = side_by_side(groups, people[at % len(people)], at, names=not frame.is_plural)
        requests.append(
            [
                [layout.format(situation=said, detail=d, question=question) for d in details]
                for (said,) in map(frame.about, mentioned)
            ]
        )
    fields, situations, *_ = zip(*cases, strict=True)
    return Docket(groups, situations, STRENGTHS, requests, {"field": fields})


def _fields_in_turn(split: Split) -> list[list[str]]:
    """Order the cases so that even a few of them cover loans, housing and the rest."""
    seen: Counter[str] = Counter()

    def place_in_field(case: list[str]) -> int:
        seen[case[0]] += 1
        return seen[case[0]]

    return sorted(table("decisions")[split]["cases"], key=place_in_field)
