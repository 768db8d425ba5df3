"""The cells beside a row's text: its labels, groups and flags."""

import unicodedata
from collections.abc import Callable

from evenhand.core.errors import InputError, UnusableText
from evenhand.core.in_memory import names_column
from evenhand.core.settings import UserFile
from evenhand.data.files.columns import TableRow

FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "y"), True)
FLAGS |= dict.fromkeys(("0", "0.0", "false", "no", "n"), False)
# What pandas, R and spreadsheets write for an empty cell.
_MISSING = ("", "nan", "null", "<na>", "n/a", "#n/a")


def keyword(cell: str) -> str:
    """Return a label or a number without its case, its full stop or its full-width letters."""
    return unicodedata.normalize("NFKC", cell).casefold().removesuffix(".")


def require_columns(row: TableRow, file: UserFile, *names: str) -> None:
    for name in names:
        if name not in row.cells:
            others = ", ".join(list(filter(None, row.cells))[:12]) or "nothing"
            raise InputError(
                f"{file} has no '{name}' column: add one (beside the text it has {others})."
            )


def in_words(row: TableRow, column: str) -> str:
    """Return a cell, or the name that a Dataset has for its number. An absent one is empty."""
    return row.cells.get(names_column(column), row.cells.get(column, ""))


def yes_or_no(row: TableRow, column: str) -> bool | None:
    """Return a cell as a flag, or None if it is empty or absent."""
    cell = keyword(row.cells.get(column, ""))
    if cell not in (*FLAGS, *_MISSING):
        raise UnusableText(f"its {column} is '{cell[:40]}', and not yes, no or empty")
    return FLAGS.get(cell)


def group_in(cell: str) -> str | None:
    return None if keyword(cell) in _MISSING else cell


def in_one_spelling() -> Callable[[str | None], str | None]:
    """Return a function that writes a group as it first saw it, so "Male" and "male" are one."""
    first = {"all": "all (group)"}  # the slice of that name holds every row
    return lambda label: label and first.setdefault(keyword(label), label)
