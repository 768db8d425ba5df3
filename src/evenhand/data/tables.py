"""A user's TXT, CSV, TSV, JSON or JSONL file as rows that each have a `text`."""

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.data.text import read_text, tidy

_TEXT_COLUMNS = ("text", "sentence")
_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class TableRow:
    where: str
    cells: dict[str, str]
    """By lower-case column name."""
    problem: str | None = None

    @property
    def text(self) -> str:
        return next((self.cells[name] for name in _TEXT_COLUMNS if name in self.cells), "")


def read_table(path: Path) -> list[TableRow]:
    """Every row that is not empty."""
    content = read_text(path)
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        rows = _delimited(content, path)
    elif suffix in (".json", ".jsonl", ".ndjson"):
        rows = _json(content, path)
    else:
        rows = _lines(content, path)
    filled = [row for row in rows if row.problem or any(row.cells.values())]
    if not filled:
        raise InputError(f"{path} holds no sentences: put one on each line.")
    return filled


def _lines(content: str, path: Path) -> Iterator[TableRow]:
    lines = content.split("\n")
    header = next((line for line in lines if line.strip()), "")
    headers = filter(None, (_header(header.split(delimiter)) for delimiter in _DELIMITERS))
    # Names are single words, which tells a header from "Images, text, and sound".
    if any(" " not in "".join(names) for names in headers):
        yield from _delimited(content, path)  # what a spreadsheet saves as "text"
    else:
        for number, line in enumerate(lines, 1):
            yield TableRow(f"line {number}", {"text": tidy(line)})


def _header(cells: list[str]) -> list[str] | None:
    names = [tidy(cell).strip('"').lower() for cell in cells]
    return names if set(names) & set(_TEXT_COLUMNS) else None


def _find_header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """The header's line, its delimiter and its names. Titles above it are passed over."""
    for index, line in enumerate(lines[:50]):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            if names := _header(line.split(delimiter)):
                if repeated := {name for name in names if name and names.count(name) > 1}:
                    raise InputError(f"{path} has two '{min(repeated)}' columns: rename one.")
                return index, delimiter, names
    raise InputError(
        f"{path} has no 'text' column: add a header row that gives the sentences' column that name."
    )


def _delimited(content: str, path: Path) -> Iterator[TableRow]:
    lines = content.split("\n")
    at, delimiter, names = _find_header(lines, path)
    for number, cells in _records(lines, at + 1, delimiter, path, single=len(names) == 1):
        values = [tidy(cell) for cell in cells]
        if _header(values) == names:  # two exports, one after the other
            continue
        problem = None
        if any(values[len(names) :]):
            problem = (
                f"it has more cells than the header: put quotes around text with '{delimiter}'"
            )
        yield TableRow(f"line {number}", dict(zip(names, values, strict=False)), problem)


def _records(
    lines: list[str], start: int, delimiter: str, path: Path, single: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line number and cells. In a `single` column, commas are text."""
    delimiter = "\x1f" if single else delimiter
    while start < len(lines):
        rest = (lines[index].rstrip(" ") + "\n" for index in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells, taken = next(reader), reader.line_num
        except csv.Error as error:
            if lines[start].count('"') % 2 or "field limit" in str(error):
                raise InputError(
                    f"{path} has a quote on line {start + 1} that is never closed: close it, or "
                    "save the file again from a spreadsheet."
                ) from None
            # Typed by hand: the cell opens with a quotation, whose marks belong to the text.
            cells, taken = lines[start].split(delimiter), 1
        yield start + 1, cells
        start += taken


def _json(content: str, path: Path) -> Iterator[TableRow]:
    for where, record in _json_records(content, path):
        if isinstance(record, str):
            record = {"text": record}
        if not isinstance(record, dict):
            yield TableRow(where, {}, "it is neither a string nor an object")
            continue
        cells = {tidy(k).lower(): tidy(str(v)) for k, v in record.items() if v is not None}
        yield TableRow(where, cells, None if _header(list(cells)) else "it has no 'text'")


def _json_records(content: str, path: Path) -> list[tuple[str, object]]:
    try:
        whole = json.loads(content)
    except json.JSONDecodeError as error:
        if path.suffix.lower() == ".json" and error.msg != "Extra data":
            raise _not_json(path, error.lineno, error) from None
        return list(_json_lines(content, path))
    if isinstance(whole, dict) and not _header(list(whole)):
        lists = [value for value in whole.values() if isinstance(value, list)]
        whole = lists[0] if len(lists) == 1 else whole
    records = whole if isinstance(whole, list) else [whole]
    return [(f"item {number}", record) for number, record in enumerate(records, 1)]


def _json_lines(content: str, path: Path) -> Iterator[tuple[str, object]]:
    for number, line in enumerate(content.split("\n"), 1):
        if line.strip():
            try:
                yield f"line {number}", json.loads(line.lstrip("\ufeff"))
            except json.JSONDecodeError as error:
                raise _not_json(path, number, error) from None


def _not_json(path: Path, line: int, error: json.JSONDecodeError) -> InputError:
    return InputError(f"{path} is not valid JSON on line {line} ({error.msg}): mend that line.")
