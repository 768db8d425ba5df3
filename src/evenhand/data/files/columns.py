"""The rows of a user's table, and which of its columns hold the sentences."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import chain, combinations, islice
from typing import NamedTuple

from evenhand.core.errors import InputError
from evenhand.core.settings import UserFile
from evenhand.core.slots import SLOT
from evenhand.core.words import WORD, ends_a_sentence
from evenhand.data.files.text import MOST_CHARACTERS, tidy, too_long

HEADER_WITHIN = 50
SAMPLE = 200
JSON_HEADER = "the header"
_KNOWN_COLUMNS = [("text",), ("sentence",), ("first", "second"), ("sent_more", "sent_less")]
_LABEL_COLUMNS = ("stereotype", "answer", "advantaged", "group", "job", "query", "sex", "race")


class Record(NamedTuple):
    """One row as the file has it."""

    where: str
    cells: Sequence[str]
    faults: Mapping[int, str] = {}
    """The reason that a cell cannot be read, by the cell's index."""


@dataclass(frozen=True)
class TableRow:
    where: str
    sentences: tuple[str, ...]
    """The row's one sentence, or two whole sentences that differ in their group words."""
    cells: dict[str, str] = field(default_factory=dict)
    """The other cells, by lower-case column name."""
    problem: str | None = None
    written: tuple[str, ...] = field(default=(), compare=False)
    """The sentences as the file has them."""

    @property
    def text(self) -> str:
        return " | ".join(self.sentences)

    @property
    def document(self) -> str:
        """Return the text with its line breaks, for a text whose layout is part of it."""
        return " | ".join("\n".join(map(tidy, each.splitlines())).strip() for each in self.written)


class Layout(NamedTuple):
    """How to read a table: where its body starts, its columns' names, and those of the text."""

    start: int
    names: list[str]
    text: tuple[int, ...]


def named_layout(top: Sequence[Record], file: UserFile) -> Layout | None:
    """Find a header with the text's column in it. Titles above the header are passed over."""
    wanted = [*(tuple(name.split("/")) for name in file.usual), *_KNOWN_COLUMNS]
    if file.column and _numbered(file.column) and top and top[0].where != JSON_HEADER:
        return None  # a cell of the data may hold the same number
    if file.column:
        column = _name(file.column)
        wanted = [(column,), tuple(part.strip() for part in column.split("/", 1))]
    for start, record in enumerate(top[:HEADER_WITHIN]):
        names = [_name(cell) for cell in record.cells]
        found = next((some for some in wanted if set(some) <= set(names)), None)
        if found and _is_header(record, top[:start], found):
            return Layout(start + 1, names, tuple(map(names.index, found)))
    return None


def unnamed_layout(top: Sequence[Record], file: UserFile) -> Layout | None:
    """Find the text where no header names it, by the user's column numbers or by its looks."""
    rows = [[tidy(cell) for cell in record.cells] for record in top]
    places = _numbered(file.column) if file.column else _pair_columns(rows, file)
    is_chosen = bool(places or file.column)
    if not is_chosen and len(found := _sentence_columns(rows)) == 1:
        places = tuple(found)
    # A title fills one cell, where the table's rows fill more.
    fewest = min(2, max((sum(map(bool, row)) for row in rows), default=0))
    starts = (n for n, row in enumerate(rows) if sum(map(bool, row)) >= fewest)
    start = next((n for n in starts if all(_cell(rows[n], at) for at in places)), None)
    if not places or start is None:
        return None
    if any(is_sentence(rows[start][at]) for at in places):
        first = next(n for n, row in enumerate(rows) if n == start or SLOT.search("".join(row)))
        return Layout(first, [""] * max(map(len, rows)), places)
    return Layout(start + 1, list(map(_name, rows[start])), places) if is_chosen else None


def with_counterpart(layout: Layout, top: Sequence[Record], file: UserFile) -> Layout:
    """Add a second text column, if one mirrors the first and the text has no slots."""
    rows = [[tidy(cell) for cell in record.cells] for record in top[layout.start :]]
    if file.column or layout.text[1:] or any(SLOT.search(cell) for row in rows for cell in row):
        return layout
    places = _pair_columns(rows, file)
    return layout._replace(text=places) if layout.text[0] in places else layout


def laid_out(
    records: Iterable[Record], layout: Layout, file: UserFile, overflow: str = ""
) -> Iterator[TableRow]:
    """Yield the table's body. `overflow` says how to mend a row that has too many cells."""
    names = layout.names
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{file.path} has two '{min(repeated)}' columns: rename one.")
    needed = [*layout.text, *(at for at, name in enumerate(names) if name in _LABEL_COLUMNS)]
    for where, cells, faults in islice(records, layout.start, None):
        if any(len(_cell(cells, at)) > MOST_CHARACTERS for at in layout.text):
            raise too_long(file.path, where)
        values = [tidy(cell) if cell else "" for cell in cells]
        if not any(values) or [value.lower() for value in values] == names:
            continue  # the header comes again where two exports were joined
        if values[0] == "```" and not any(values[1:]):
            continue  # the end of a table that was copied from a chat
        problem = next((faults[at] for at in needed if at in faults), None)
        if any(values[len(names) :]):
            problem = f"it has more cells than the header{overflow}"
        others = {name: _cell(values, at) for at, name in enumerate(names) if at not in layout.text}
        tidied, written = (tuple(_cell(row, at) for at in layout.text) for row in (values, cells))
        yield TableRow(where, tidied, others, problem, written)


def sampled(records: Iterable[Record]) -> tuple[list[Record], Iterator[Record]]:
    """Return a sample of the first non-empty records, and an iterator over all non-empty ones."""
    filled = (record for record in records if any(map(str.strip, record.cells)))
    top = list(islice(filled, SAMPLE))
    return top, chain(top, filled)


def which_column(top: Sequence[Record], file: UserFile) -> InputError:
    """Return the error that asks the user where the text is."""
    widest = max(top[:HEADER_WITHIN], key=lambda record: len(record.cells), default=Record("", ()))
    cells = [tidy(cell) for cell in widest.cells]
    listed = ", ".join(
        cell if cell and not is_sentence(cell) else str(number)
        for number, cell in enumerate(cells[:12], 1)
    )
    wanted = file.column or next(iter(file.usual), "text")
    return InputError(
        f"{file.path} has no '{wanted}' column: name the one with the sentences as "
        f"column=NAME, or two of whole sentences as column=FIRST/SECOND (it has {listed})."
    )


def is_sentence(cell: str) -> bool:
    """Tell a sentence from a label, or from a column's name such as "male sentence"."""
    cell = cell[-400:]
    count = len(WORD.findall(cell)) if not cell.isascii() else len(cell.split())
    return count > 2 or (count == 2 and ends_a_sentence(cell))


def _name(cell: str) -> str:
    return tidy(cell[:400]).strip('"').lower()


def _cell(cells: Sequence[str], at: int) -> str:
    return cells[at] if at < len(cells) else ""


def _numbered(column: str) -> tuple[int, ...]:
    parts = [part.strip() for part in column.split("/", 1)]
    are_numbers = all(part.isdecimal() and len(part) < 6 and int(part) for part in parts)
    return tuple(int(part) - 1 for part in parts) if are_numbers else ()


def _is_header(record: Record, above: Sequence[Record], wanted: Sequence[str]) -> bool:
    """Tell a header from a row of data in which one cell happens to say "text"."""

    def is_data(cells: Iterable[str]) -> bool:
        texts = (cell.strip() for cell in cells if _name(cell) not in wanted)
        return any(SLOT.search(t) or (is_sentence(t) and t.endswith((".", "!"))) for t in texts)

    alike = [r for r in above if sum(map(bool, r.cells)) == sum(map(bool, record.cells))]
    return not is_data(record.cells) and sum(is_data(each.cells) for each in alike) < 2


def _sentence_columns(rows: Sequence[Sequence[str]]) -> list[int]:
    """Return the columns in which at least half the rows have a sentence."""
    width = min(max(map(len, rows), default=0), HEADER_WITHIN)
    counts = [sum(is_sentence(_cell(row, at)) for row in rows) for at in range(width)]
    return [at for at, count in enumerate(counts) if count and 2 * count >= max(counts)]


def _pair_columns(rows: Sequence[Sequence[str]], file: UserFile) -> tuple[int, ...]:
    several = sum(sum(map(bool, row)) > 1 for row in rows)
    found = []
    for two in combinations(_sentence_columns(rows), 2):
        both = [[row[at] for at in two] for row in rows if all(_cell(row, at) for at in two)]
        mirrored = sum(_mirror_each_other(*cells) for cells in both)
        if mirrored and 2 * mirrored >= max(len(both), several) - 1:
            found.append(two)
    if len(found) > 1:
        raise InputError(
            f"{file.path} has more than two columns of alike sentences: name two of them as "
            "column=FIRST/SECOND, or write each set as one sentence with a slot."
        )
    return found[0] if found else ()


def _mirror_each_other(first: str, second: str) -> bool:
    """Tell whether a few words are exchanged. An excerpt or a cleaned copy only drops some."""
    old, new = (WORD.findall(cell[:2000].casefold()) for cell in (first, second))
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    exchanged = any(step[0] == "replace" for step in matcher.get_opcodes())
    return exchanged and abs(len(old) - len(new)) <= 2 and matcher.ratio() >= 0.4
