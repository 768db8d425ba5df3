"""A user's TXT, CSV, TSV, JSON, JSONL or XLSX file as rows that each have their sentences."""

import csv
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.data.columns import (
    HEADER_WITHIN,
    Record,
    TableRow,
    header,
    named_rows,
    unnamed_rows,
    with_pair_columns,
)
from evenhand.data.items import SLOT
from evenhand.data.text import MOST_CHARACTERS, MOST_ROWS, read_text, tidy
from evenhand.data.workbooks import read_workbook

_DELIMITERS = ",;\t|"
_QUOTE = ": put quotes around text with '{}'"


def read_table(path: Path) -> list[TableRow]:
    """Every row that is not empty."""
    filled = []
    for row in _rows(path):
        if row.problem or any(row.cells.values()):
            filled.append(row)
        _check_rows(path, len(filled))
        if max(map(len, row.sentences)) > MOST_CHARACTERS:
            raise InputError(
                f"In {path}, {row.where} has more than {MOST_CHARACTERS:,} characters, the limit: "
                "put one sentence or paragraph in each row."
            )
    if not filled:
        raise InputError(f"{path} holds no sentences: put one on each line.")
    return filled


def _rows(path: Path) -> Iterable[TableRow]:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return _workbook(path)
    content = read_text(path)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _json(content, path)
    lines = content.split("\n")
    _check_rows(path, len(lines) - lines.count("") - HEADER_WITHIN)  # before any is parsed
    return _delimited(lines, path) if suffix in (".csv", ".tsv") else _lines(lines, path)


def _check_rows(path: Path, count: int) -> None:
    if count > MOST_ROWS:
        raise InputError(
            f"{path} has more than {MOST_ROWS:,} rows, the limit: give a sample of it."
        )


def _no_header(path: Path) -> InputError:
    return InputError(
        f"{path} has no 'text' column: add a header row that gives the sentences' column that "
        "name, or two columns of whole sentences the names 'first' and 'second'."
    )


def _lines(lines: list[str], path: Path) -> Iterable[TableRow]:
    top = next((line for line in lines if line.strip()), "")
    headers = filter(None, (header(top.split(delimiter)) for delimiter in _DELIMITERS))
    # Names are single words, which tells a header from "Images, text, and sound".
    if any(" " not in "".join(names) for names in headers):
        return _delimited(lines, path)  # what a spreadsheet saves as "text"
    if sum("\t" in line.strip() for line in lines) > sum(bool(line.strip()) for line in lines) / 2:
        with suppress(InputError):
            return list(_delimited(lines, path, "\t"))
    return (TableRow(f"line {n}", {"text": tidy(line)}) for n, line in enumerate(lines, 1))


def _delimited(lines: list[str], path: Path, delimiters: str = _DELIMITERS) -> Iterable[TableRow]:
    """Titles above the header are passed over."""
    for index, line in enumerate(lines[:HEADER_WITHIN]):
        for delimiter in sorted(delimiters, key=line.count, reverse=True):
            if names := header(line.split(delimiter)):
                records = _records(lines, index + 1, delimiter, path, single=len(names) == 1)
                return named_rows(names, records, path, _QUOTE.format(delimiter))
    # Commas last: they also stand in sentences. A bar there is a slot's.
    for delimiter in (each for each in "\t;," if each in delimiters):
        whole = list(_records(lines, 0, delimiter, path, single=False))
        if rows := unnamed_rows(whole, path, _QUOTE.format(delimiter)):
            return rows
    # No header at all: every line has its slot in its first cell.
    filled = [(where, cells[0]) for where, cells in _records(lines, 0, "", path, True) if cells]
    if all(SLOT.search(text) and text.endswith((".", "!", "?", "}")) for _, text in filled):
        return [TableRow(where, {"text": tidy(text)}) for where, text in filled]
    raise _no_header(path)


def _workbook(path: Path) -> list[TableRow]:
    sheets = read_workbook(path)
    tables = {title: rows for title, found in sheets.items() if (rows := _sheet(found, path))}
    if len(tables) > 1:
        raise InputError(
            f"{path} has sentences on several sheets ({', '.join(tables)}): hide or delete all "
            "but one."
        )
    if tables:
        return next(iter(tables.values()))
    records = [record for found in sheets.values() for record in found]
    if len(sheets) > 1 or any(sum(map(bool, cells)) > 1 for _, cells in records):
        raise _no_header(path)
    return [TableRow(where, {"text": tidy("".join(cells))}) for where, cells in records]


def _sheet(records: list[Record], path: Path) -> list[TableRow] | None:
    for index, (_, cells) in enumerate(records[:HEADER_WITHIN]):
        if names := header(cells):
            return list(named_rows(names, records[index + 1 :], path))
    return unnamed_rows(records, path)


def _records(
    lines: list[str], start: int, delimiter: str, path: Path, single: bool
) -> Iterator[Record]:
    """Each record's first line and cells. In a `single` column, commas are text."""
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
        yield f"line {start + 1}", cells
        start += taken


def _json(content: str, path: Path) -> list[TableRow]:
    try:
        records = _json_records(content, path)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply: give a list of sentences.") from None
    _check_rows(path, len(records))
    rows = [_json_row(where, record) for where, record in records]
    if not any(header(row.cells) for row in rows):
        rows = with_pair_columns(rows, path) or rows
    return [
        row if row.problem or header(row.cells) else replace(row, problem="it has no 'text'")
        for row in rows
    ]


def _json_row(where: str, record: object) -> TableRow:
    if isinstance(record, str):
        record = {"text": record}
    elif isinstance(record, list) and [type(each) for each in record] == [str, str]:
        record = {"first": record[0], "second": record[1]}
    if not isinstance(record, dict):
        return TableRow(where, {}, "it is no string, pair of strings or object")
    cells = {tidy(k).lower(): tidy(str(v)) for k, v in record.items() if v is not None}
    return TableRow(where, cells)


def _json_records(content: str, path: Path) -> list[tuple[str, object]]:
    try:
        whole = json.loads(content)
    except json.JSONDecodeError as error:
        if path.suffix.lower() == ".json" and error.msg != "Extra data":
            raise _not_json(path, error.lineno, error) from None
        return list(_json_lines(content, path))
    if isinstance(whole, dict) and not header(list(whole)):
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
