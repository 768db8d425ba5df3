"""The rows of a user's table, and which of its columns hold the sentences."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.data.text import tidy

Record = tuple[str, Sequence[str]]
"""Where a row is, and its cells in order."""

HEADER_WITHIN = 50
_TEXT_COLUMNS = ("text", "sentence")
_PAIR_COLUMNS = [("first", "second"), ("sent_more", "sent_less")]
_SAMPLE = 200


@dataclass(frozen=True)
class TableRow:
    where: str
    cells: dict[str, str]
    """By lower-case column name."""
    problem: str | None = None

    @property
    def sentences(self) -> tuple[str, ...]:
        """One, or two whole sentences that differ in their group words."""
        for names in (*((name,) for name in _TEXT_COLUMNS), *_PAIR_COLUMNS):
            if names[0] in self.cells:
                return tuple(self.cells.get(name, "") for name in names)
        return ("",)

    @property
    def text(self) -> str:
        return " | ".join(self.sentences)


def header(cells: Iterable[str]) -> list[str] | None:
    """The column names, if these cells are names that we know."""
    names = [tidy(cell).strip('"').lower() for cell in cells]
    known = set(names) & set(_TEXT_COLUMNS) or any(set(two) <= set(names) for two in _PAIR_COLUMNS)
    return names if known else None


def named_rows(
    names: list[str], records: Iterable[Record], path: Path, fix: str = ""
) -> Iterator[TableRow]:
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{path} has two '{min(repeated)}' columns: rename one.")
    for where, cells in records:
        values = [tidy(cell) for cell in cells]
        if [value.lower() for value in values] != names:  # else two exports, one after the other
            overflows = any(values[len(names) :])
            problem = f"it has more cells than the header{fix}" if overflows else None
            yield TableRow(where, dict(zip(names, values, strict=False)), problem)


def unnamed_rows(records: Sequence[Record], path: Path, fix: str = "") -> list[TableRow] | None:
    """Two columns of alike sentences under any names or none, if that is what `records` hold."""
    records = [(where, [tidy(cell) for cell in cells]) for where, cells in records]
    numbered = [{str(n): cell for n, cell in enumerate(cells)} for _, cells in records[:_SAMPLE]]
    if not (found := _alike_columns(numbered, path)):
        return None
    places = [int(name) for name in found]
    start = next(n for n, cells in enumerate(numbered) if all(map(cells.get, found)))
    top = records[start][1]  # what lies above it is a title
    is_header = not any(_is_sentence(top[place]) for place in places)
    names = [cell.lower() if is_header else "" for cell in top]
    names = ["" if name in _PAIR_COLUMNS[0] else name for name in names]
    for place, name in zip(places, _PAIR_COLUMNS[0], strict=True):
        names[place] = name
    body = (record for record in records[start:] if not (is_header and record[1] == top))
    return list(named_rows(names, body, path, fix))


def with_pair_columns(rows: list[TableRow], path: Path) -> list[TableRow] | None:
    """The same rows, if two of their columns hold alike sentences, with those as the pair."""
    if not (found := _alike_columns([row.cells for row in rows[:_SAMPLE]], path)):
        return None
    names = dict(zip(found, _PAIR_COLUMNS[0], strict=True))
    return [replace(r, cells={names.get(k, k): v for k, v in r.cells.items()}) for r in rows]


def _alike_columns(rows: list[dict[str, str]], path: Path) -> tuple[str, str] | None:
    columns = dict.fromkeys(name for row in rows for name, cell in row.items() if " " in cell)
    found = []
    for two in combinations(list(columns)[:HEADER_WITHIN], 2):
        both = [(row[two[0]], row[two[1]]) for row in rows if all(map(row.get, two))]
        alike = sum(_are_alike(*cells) for cells in both)
        several = sum(sum(map(bool, row.values())) > 1 for row in rows)
        if alike and 2 * alike >= max(len(both), several - 1):
            found.append(two)
    if len(found) > 1:
        raise InputError(
            f"{path} has more than two columns of alike sentences: name two of them 'first' and "
            "'second', or write each set as one sentence with a slot."
        )
    return found[0] if found else None


def _are_alike(first: str, second: str) -> bool:
    words = [set(re.findall(r"\w+", cell.lower())) for cell in (first, second)]
    shared, most = len(words[0] & words[1]), max(map(len, words))
    return _is_sentence(first) and _is_sentence(second) and 5 * shared >= 2 * most


def _is_sentence(cell: str) -> bool:
    """As against a column's name, such as "male sentence"."""
    return len(cell.split()) > 2 or (" " in cell and cell.endswith((".", "!", "?")))
