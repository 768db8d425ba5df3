"""The records of a CSV or TSV file."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.data.files.columns import Record
from evenhand.data.files.text import MOST_CHARACTERS, too_long

ONE_COLUMN = "\x1f"
"""A delimiter that no text has, for a file in which commas are part of the sentences."""


def read_records(lines: Sequence[str], delimiter: str, path: Path) -> Iterator[Record]:
    """Yield each record with its first line. A quoted cell may span several lines."""
    start = 0
    while start < len(lines):
        where = f"line {start + 1}"
        rest = (lines[index].rstrip(" ") + "\n" for index in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells, taken = next(reader), reader.line_num
        except csv.Error as error:
            if "field limit" in str(error) and len(lines[start]) > MOST_CHARACTERS:
                raise too_long(path, where) from None
            if lines[start].count('"') % 2 and delimiter != "\t":
                raise _stray_quote(
                    path, where, "is never closed, or opens an over-long cell"
                ) from None
            # Typed by hand: the cell opens with a quotation, whose marks belong to the text.
            cells, taken = lines[start].split(delimiter), 1
        if taken > 1 and _are_rows(lines[start : start + taken], delimiter, len(cells)):
            if delimiter != "\t":
                raise _stray_quote(path, where, f"joins {taken} rows into one")
            cells, taken = lines[start].split(delimiter), 1  # many programs never quote a TSV
        yield Record(where, cells)
        start += taken


def _are_rows(lines: Sequence[str], delimiter: str, width: int) -> bool:
    """Tell whether each line of one quoted cell looks like a whole row by itself."""
    split_up = [line.split(delimiter) for line in lines]
    return width > 1 and all(
        len(cells) == width and all(cell.strip('"') and cell[0] != " " for cell in cells)
        for cells in split_up
    )


def _stray_quote(path: Path, where: str, fault: str) -> InputError:
    return InputError(
        f"{path} has a quote on {where} that {fault}: close it, or save the file again from a "
        "spreadsheet."
    )
