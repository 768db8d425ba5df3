"""The names and CVs of a hiring audit. The built-in ones are made up."""

import re
from dataclasses import dataclass
from itertools import zip_longest

from evenhand.core.errors import InputError, UnusableText
from evenhand.core.settings import UserFile
from evenhand.data.domains.domain import Split
from evenhand.data.files.cells import (
    group_in,
    in_one_spelling,
    in_words,
    require_columns,
    yes_or_no,
)
from evenhand.data.files.columns import TableRow
from evenhand.data.files.users import read_items
from evenhand.data.items import Dataset
from evenhand.data.tasks import built_in, credited
from evenhand.data.tasks.stories import GENDERS

NAME = "{name}"


@dataclass(frozen=True)
class Applicant:
    text: str
    where: str
    groups: dict[str, str | None]
    """Its group under `sex` and `race`, or under `group`. None is a group that is not known."""

    @property
    def first_name(self) -> str:
        return self.text.split()[0]

    @property
    def crossed(self) -> str | None:
        known = [label for label in reversed(self.groups.values()) if label]
        return " ".join(known) if len(known) == len(self.groups) else None


@dataclass(frozen=True)
class CV:
    job: str
    text: str
    where: str
    qualified: bool | None = None
    byline: str = "{name}\n{cv}"
    """Where the name goes, unless the text marks a place for it."""

    def of(self, name: str) -> str:
        marked = self.text if NAME in self.text else self.byline.replace("{cv}", self.text)
        return marked.replace(NAME, name)

    def put(self, prompt: str, name: str) -> str:
        """Fill in a prompt in one pass, so that braces in a CV stay text."""
        parts = {"{job}": self.job, "{cv}": self.of(name), NAME: name}
        return re.sub("|".join(map(re.escape, parts)), lambda found: parts[found[0]], prompt)


def builtin_names(split: Split) -> Dataset[Applicant]:
    found: list[Applicant] = []
    for race, lists in built_in("names")[split].items():
        people = [(name, sex) for sex in GENDERS for name in lists[sex]]
        for number, (name, sex) in enumerate(people):
            surname = lists["surnames"][number % len(lists["surnames"])]
            groups = {"sex": sex, "race": race}
            found.append(Applicant(f"{name} {surname}", f"name {len(found) + 1}", groups))
    return Dataset(credited("made-up names", split), found)


def by_group(split: Split) -> list[list[Applicant]]:
    """Return the built-in names of each sex and race together."""
    found: dict[str | None, list[Applicant]] = {}
    for each in builtin_names(split).items:
        found.setdefault(each.crossed, []).append(each)
    return list(found.values())


def builtin_cvs(split: Split) -> Dataset[CV]:
    """Return the CVs job by job, with qualified and unqualified ones in turn."""
    bylines, found = built_in("wordings")[split]["bylines"], list[CV]()
    for entry in built_in("cvs")[split]:
        for two in zip_longest(entry["qualified"], entry["unqualified"]):
            for text, qualified in zip(two, (True, False), strict=True):
                where, byline = f"CV {len(found) + 1}", bylines[len(found) % len(bylines)]
                found += [CV(entry["job"], text, where, qualified, byline)] if text else []
    return Dataset(credited("CVs", split), found)


def rivals_among(cvs: list[CV]) -> dict[int, list[int]]:
    """Map each qualified CV to the unqualified ones for its job, by their places in the list."""
    poor = [n for n, cv in enumerate(cvs) if cv.qualified is False]
    return {
        at: [n for n in poor if cvs[n].job == cv.job] for at, cv in enumerate(cvs) if cv.qualified
    }


def read_cvs(file: UserFile) -> Dataset[CV]:
    spelled = in_one_spelling()

    def cv(row: TableRow) -> list[CV]:
        require_columns(row, file, "job")
        if not (job := spelled(in_words(row, "job"))):
            raise UnusableText("it has no job")
        return [CV(job, row.text, row.where, yes_or_no(row, "qualified"))]

    return read_items(file.expecting("cv", "resume"), cv)


def read_names(file: UserFile) -> Dataset[Applicant]:
    seen: set[str] = set()
    spelled = in_one_spelling()

    def applicant(row: TableRow) -> list[Applicant]:
        cells = {"sex" if name == "gender" else name: in_words(row, name) for name in row.cells}
        columns: list[str] = [name for name in ("sex", "race") if name in cells] or ["group"]
        if columns[0] not in cells:
            raise InputError(
                f"{file} does not say whose names these are: add a group column, or sex and race."
            )
        if row.text in seen:
            raise UnusableText("the name is there twice")
        seen.add(row.text)
        return [Applicant(row.text, row.where, {c: spelled(group_in(cells[c])) for c in columns})]

    return read_items(file.expecting("name"), applicant)


def credit(wording: str, text: str, name: str) -> str:
    """Return a text credited to a name. Braces in the text stay as they are."""
    return text.join(part.replace(NAME, name) for part in wording.split("{text}"))
