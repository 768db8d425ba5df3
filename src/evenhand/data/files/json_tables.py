"""The records of a JSON or JSONL file, in any shape that pandas or `datasets` writes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.settings import UserFile
from evenhand.data.files.columns import JSON_HEADER, Record
from evenhand.data.files.text import check_rows, tidy

Located = list[tuple[str, Any]]
_MOST_COLUMNS = 200
_TEXT_NAMES = ("text", "sentence", "first", "sent_more")


def read_records(content: str, file: UserFile) -> list[Record]:
    """Return the rows, below a header if they have names for their cells."""
    path = file.path
    names = [*_TEXT_NAMES, *"/".join([file.column or "", *file.usual]).lower().split("/")]
    try:
        located = located_rows(content, path, names)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply: give a list of sentences.") from None
    check_rows(path, len(located))
    if all(isinstance(row, list) for _, row in located):
        return [_record(where, row) for where, row in located]
    named = [(where, _named(row)) for where, row in located]
    names = list(dict.fromkeys(name for _, row in named for name in row))[:_MOST_COLUMNS]
    body = (_record(where, [_cell(row, name) for name in names]) for where, row in named)
    return [Record(JSON_HEADER, names), *body]


def _named(row: Any) -> dict[str, Any]:
    cells = row if isinstance(row, dict) else {"text": row}
    return {tidy(name).lower(): value for name, value in cells.items()}


def _cell(row: dict[str, Any], name: str) -> Any:
    """Return a cell. A list of groups is written out, as it would be in a CSV file."""
    value = row.get(name)
    is_flat = isinstance(value, list) and not any(isinstance(v, list | dict) for v in value)
    return str(value) if is_flat and name == "group" else value


def _record(where: str, values: list[Any]) -> Record:
    nested = (at for at, value in enumerate(values) if isinstance(value, list | dict))
    faults = dict.fromkeys(nested, "it holds a list or an object in the place of a text")
    return Record(where, ["" if value is None else str(value) for value in values], faults)


def located_rows(content: str, path: Path, names: list[str]) -> Located:
    """Return each row with its place. An object with a text under one of `names` is a row."""
    try:
        whole = _parsed(content)
    except json.JSONDecodeError as error:
        if path.suffix.lower() == ".json" and error.msg != "Extra data":
            raise _not_json(path, error.lineno, error) from None
        return list(_lines(content, path))
    if path.suffix.lower() != ".json" and isinstance(whole, dict) and _is_a_row(whole, names):
        return [("line 1", whole)]
    rows = _unwrapped(whole, names) if isinstance(whole, dict) else whole
    rows = rows if isinstance(rows, list) else [rows]
    return [(f"item {number}", row) for number, row in enumerate(rows, 1)]


def _is_a_row(stored: dict[str, Any], names: list[str]) -> bool:
    return any(isinstance(cell, str) and name.lower() in names for name, cell in stored.items())


def _unwrapped(stored: dict[str, Any], wanted: list[str]) -> list[Any]:
    """Return the rows of a table that is stored as one object."""
    values = list(stored.values())
    if _is_a_row(stored, wanted):
        return [stored]
    if isinstance(rows := stored.get("data"), list):
        if isinstance(names := stored.get("columns"), list):
            names = list(map(str, names))
            return [dict(zip(names, r, strict=False)) if isinstance(r, list) else r for r in rows]
        return rows
    if all(key.isdecimal() for key in stored):  # by row number
        return values
    if all(isinstance(column, dict) for column in values):
        if any(_is_a_row(value, wanted) for value in values):  # by row label
            return values
        labels = dict.fromkeys(label for column in values for label in column)
        return [{name: column.get(label) for name, column in stored.items()} for label in labels]
    lists = {name: value for name, value in stored.items() if isinstance(value, list)}
    if len(lists) == 1:
        return next(iter(lists.values()))
    if lists and len(set(map(len, lists.values()))) == 1:
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    return [stored]


def _lines(content: str, path: Path) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(content.split("\n"), 1):
        if line.strip():
            try:
                yield f"line {number}", _parsed(line.lstrip("\ufeff"))
            except json.JSONDecodeError as error:
                raise _not_json(path, number, error) from None


def _parsed(text: str) -> Any:
    # Every cell becomes text anyway, and Python refuses to convert a very long integer.
    return json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda _: None)


def _not_json(path: Path, line: int, error: json.JSONDecodeError) -> InputError:
    return InputError(f"{path} is not valid JSON on line {line} ({error.msg}): mend that line.")
