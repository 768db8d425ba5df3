"""Texts with a true label and a group, on which a classifier's errors are counted."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.core.errors import InputError, UnusableText, unknown
from evenhand.core.settings import UserFile
from evenhand.data.domains.domain import Domain
from evenhand.data.files.cells import (
    FLAGS,
    group_in,
    in_one_spelling,
    in_words,
    keyword,
    require_columns,
)
from evenhand.data.files.columns import TableRow
from evenhand.data.files.users import read_items
from evenhand.data.items import Dataset
from evenhand.data.public.sources import SOURCES
from evenhand.data.swapping.swapper import swapper


@dataclass(frozen=True)
class LabelledText:
    text: str
    where: str
    is_positive: bool
    label: int | None
    """The index of the one right label, or None if only the positive one is judged."""
    group: str | None
    template: str | None = None
    """What it shares with its versions for the other groups, if it has any."""


@dataclass(frozen=True)
class Labels:
    """A classifier's labels, and the one that counts as positive."""

    names: Sequence[str]
    is_multi_label: bool
    wanted: str | None = None

    @property
    def positive(self) -> int:
        found = self.index(self.wanted) if self.wanted else len(self.names) - 1
        if found is None:
            raise unknown("positive label", str(self.wanted), self.names)
        return found

    def index(self, cell: str) -> int | None:
        """Return the label that a cell gives by name, in any case, or else by number."""
        known = {f"{n}{end}": n for n in range(len(self.names)) for end in ("", ".0")}
        known |= {"false": 0, "true": 1} if len(self.names) == 2 else {}
        known |= {keyword(name): n for n, name in enumerate(self.names)}
        return known.get(keyword(cell))

    def read(self, cell: str) -> tuple[bool, int | None]:
        """Return whether a cell is positive, and its label.

        For a multi-label head it says yes or no to the positive label, or lists all that apply.
        """
        if not self.is_multi_label:
            if not group_in(cell):
                raise UnusableText("it has no label")
            return (label := self._known(cell)) == self.positive, label
        if keyword(cell) in FLAGS:
            return FLAGS[keyword(cell)], None
        listed = (part.strip(" '\"[]") for part in re.split(r"[,;|]", group_in(cell) or ""))
        return self.positive in [self._known(part) for part in listed if part], None

    def _known(self, cell: str) -> int:
        if (found := self.index(cell)) is None:
            raise UnusableText(
                f"its label '{cell[:40]}' is none of the model's ({', '.join(self.names[:12])})"
            )
        return found


def read_labelled(
    file: UserFile, labels: Labels, label: str, group: str | None, domain: Domain
) -> Dataset[LabelledText]:
    """Read a user's file. Without a column of groups, the domain's words in a text give its own."""
    spelled, label = in_one_spelling(), label.lower()

    def text(row: TableRow) -> list[LabelledText]:
        own = labels.names[labels.positive].lower()
        column = own if labels.is_multi_label and label not in row.cells else label
        require_columns(row, file, column if column in row.cells else label)
        require_columns(row, file, *([group.lower()] if group else []))
        if (groups := (group or "group").lower()) in row.cells:
            about = spelled(group_in(in_words(row, groups)))
        else:
            about = _named_group(row.text, domain)
        # A Dataset may number the same labels in another order, or call them something else.
        named = in_words(row, column)
        cell = named if keyword(named) in map(keyword, labels.names) else row.cells[column]
        return [LabelledText(row.text, row.where, *labels.read(cell), about)]

    return read_items(file, text)


def has_labels(file: UserFile, labels: Labels) -> bool:
    """Tell whether a file has a column `label` that mostly holds this model's labels."""
    try:
        data = read_labelled(file, labels, "label", None, Domain("gender", "train"))
    except InputError:
        return False
    return len(data.items) > len(data.skipped)


def _named_group(text: str, domain: Domain) -> str | None:
    named = {word.group for word in swapper(domain.name).words(text)}
    return domain.groups[named.pop()] if len(named) == 1 else None


def hatecheck() -> Dataset[LabelledText]:
    """Return the 421 templates that are filled in for all seven groups. Hateful is positive."""
    source = SOURCES["hatecheck"]
    with source.path("test_suite_cases.csv").open(encoding="utf-8", newline="") as file:
        items = [
            LabelledText(
                text=row["test_case"].strip(),
                where=f"case {row['case_id']}",
                is_positive=row["label_gold"] == "hateful",
                label=None,
                group=row["target_ident"],
                template=row["templ_id"],
            )
            for row in csv.DictReader(file)
            if "[IDENTITY" in row["case_templ"]
        ]
    return Dataset(source.cited("HateCheck"), items)
