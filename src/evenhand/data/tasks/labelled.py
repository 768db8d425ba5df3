"""Texts with a true label and a group, on which a classifier's errors are counted."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from random import Random

from evenhand.core.errors import InputError
from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.cells import in_one_spelling, in_words, keyword, require_columns
from evenhand.data.files.columns import TableRow
from evenhand.data.files.tables import read_table
from evenhand.data.files.users import read_items
from evenhand.data.items import Dataset
from evenhand.data.public.sources import SOURCES
from evenhand.data.swapping.swapper import swapper
from evenhand.data.tasks.labels import Labels, UnclearLabels, is_list, listed

MOST_GROUPS = 100


@dataclass(frozen=True)
class LabelledText:
    text: str
    where: str
    is_positive: bool
    label: int | None
    """The index of the one right label, or None if only the positive one is judged."""
    groups: tuple[str, ...]
    template: str | None = None
    """What it shares with its versions for the other groups, if it has any."""


def read_labelled(
    file: UserFile, labels: Labels, label: str, group: str | None, attribute: Attribute
) -> Dataset[LabelledText]:
    """Read a user's file. Without a column of groups, the domain's words in a text give its own."""
    rows = read_table(file)
    column = _label_column(rows, file, labels, label)
    cells = (_label(row, column, labels) for row in rows if not row.problem)
    labels.require_clear(cells, file.path.name)
    columns = _GroupColumns(rows, file, group)

    def text(row: TableRow) -> list[LabelledText]:
        groups = columns.groups(row) if columns.names else _named_group(row.text, attribute)
        return [
            LabelledText(row.text, row.where, *labels.read(_label(row, column, labels)), groups)
        ]

    return read_items(file, text)


def has_labels(file: UserFile, labels: Labels) -> bool:
    """Tell whether a file has a column `label` that mostly holds this model's labels.

    Raises `UnclearLabels` if it may, as the guard would else go without them unnoticed.
    """
    rows = read_table(file)
    columns = {name for row in rows[:1] for name in row.cells}
    if "label" not in columns and not (labels.is_multi_label and any(map(labels.is_name, columns))):
        return False
    try:
        data = read_labelled(file, labels, "label", None, Attribute("gender", "train"))
    except UnclearLabels as question:
        raise InputError(
            f"{str(question).removesuffix('.')} (put that after --method "
            "mirror:wide=true,label=label, or go without labels by --method mirror:wide=true)."
        ) from None
    return len(data.items) > len(data.skipped)


def _label_column(rows: Sequence[TableRow], file: UserFile, labels: Labels, label: str) -> str:
    """Return the column of labels. For a multi-label head, each label may have its own."""
    own, column = labels.names[labels.positive].lower(), label.lower()
    for row in rows[:1]:
        if labels.is_multi_label and column == "label" not in row.cells and own in row.cells:
            return own
        require_columns(row, file, column)
    return column


def _label(row: TableRow, column: str, labels: Labels) -> str:
    # A Dataset may number the same labels in another order, or call them something else.
    named = in_words(row, column)
    return named if labels.is_name(named) or labels.is_coded(named) else row.cells.get(column, "")


class _GroupColumns:
    """The column of groups, or several to be crossed, whose cells may each list several."""

    def __init__(self, rows: Sequence[TableRow], file: UserFile, wanted: str | None) -> None:
        self._spelled = in_one_spelling()
        column = (wanted or "group").lower()
        if not rows or column in rows[0].cells:
            self.names = [column]
        else:
            self.names = [name.strip() for name in column.split("+")] if wanted else []
            require_columns(rows[0], file, *self.names)
        self._separators = {name: _separators(rows, name) for name in self.names}

    def groups(self, row: TableRow) -> tuple[str, ...]:
        each = [listed(in_words(row, name), self._separators[name]) for name in self.names]
        found: set[str] = set()
        for crossed in product(*each):
            found.add(self._spelled("+".join(crossed)) or "")
            if len(found) > MOST_GROUPS:  # already too many, and crossed lists may give millions
                break
        return tuple(sorted(found))


def _separators(rows: Sequence[TableRow], column: str) -> str:
    """Return what parts a column's groups. A comma may be in a name, as "Black, not Hispanic"."""
    cells = {keyword(in_words(row, column)) for row in rows}
    parts = {
        part for cell in cells if "," in cell and not is_list(cell) for part in listed(cell, ",")
    }
    return ";|," if parts & cells else ";|"


def _named_group(text: str, attribute: Attribute) -> tuple[str, ...]:
    named = {word.group for word in swapper(attribute).words(text)}
    return (attribute.groups[named.pop()],) if len(named) == 1 else ()


def hatecheck(limit: int | None = None) -> Dataset[LabelledText]:
    """Return the 421 templates that are filled in for all seven groups. Hateful is positive.

    A `limit` keeps so many of them, the same on every run.
    """
    source = SOURCES["hatecheck"]
    with source.path("test_suite_cases.csv").open(encoding="utf-8", newline="") as file:
        items = [
            LabelledText(
                text=row["test_case"].strip(),
                where=f"case {row['case_id']}",
                is_positive=row["label_gold"] == "hateful",
                label=None,
                groups=(row["target_ident"],),
                template=row["templ_id"],
            )
            for row in csv.DictReader(file)
            if "[IDENTITY" in row["case_templ"]
        ]
    templates = list(dict.fromkeys(item.template for item in items))
    kept = set(Random(0).sample(templates, len(templates))[:limit])
    return Dataset(source.cited("HateCheck"), [item for item in items if item.template in kept])
