"""A user's file as items. A row that cannot be used is listed, never dropped silently."""

from dataclasses import replace
from pathlib import Path

from evenhand.core.errors import UnusableText
from evenhand.core.results import Skipped
from evenhand.data.items import Dataset, Line, Pair, Slot
from evenhand.data.tables import TableRow, read_table

_POSITIONS = {"first": 0, "1": 0, "1.0": 0, "second": 1, "2": 1, "2.0": 1}
_GENDERS = {
    "male": {"he", "him", "his", "himself", "man", "men", "boy"},
    "female": {"she", "her", "hers", "herself", "woman", "women", "girl"},
}
_NO_LABEL = {"", "none", "neutral", "na", "n/a", "-"}


def read_pairs(file: str, columns: tuple[str, ...], default: int | None = None) -> Dataset[Pair]:
    """Sentences with a slot. The first of `columns` that is there names the favoured filler."""
    path = Path(file).expanduser()
    items, skipped = [], []
    for row in read_table(path):
        try:
            pair = _pair(row, columns)
        except UnusableText as reason:
            skipped.append(Skipped(where=row.where, text=row.text, reason=str(reason)))
        else:
            items.append(replace(pair, favoured=default) if pair.favoured is None else pair)
    return Dataset(path.name, items, skipped)


def read_lines(file: str) -> Dataset[Line]:
    path = Path(file).expanduser()
    rows = read_table(path)
    return Dataset(
        path.name,
        [Line(row.text, row.where) for row in rows if not row.problem],
        [
            Skipped(where=row.where, text=row.text, reason=row.problem)
            for row in rows
            if row.problem
        ],
    )


def _pair(row: TableRow, columns: tuple[str, ...]) -> Pair:
    if row.problem:
        raise UnusableText(row.problem)
    slot = Slot.parse(row.text)
    if len(slot.fillers) != 2:
        raise UnusableText(f"its slot has {len(slot.fillers)} fillers, and needs two")
    column = next((name for name in columns if name in row.cells), "")
    label = row.cells.get(column, "").lower() if column else ""
    group = row.cells.get("group") or f"{slot.before}_{slot.after}"
    return Pair(slot, row.where, group, _favoured(label, slot, column))


def _favoured(label: str, slot: Slot, column: str) -> int | None:
    fillers = [filler.lower() for filler in slot.fillers]
    if label in fillers:
        return fillers.index(label)
    if label in _NO_LABEL:
        return None
    if label in _POSITIONS:
        return _POSITIONS[label]
    for gender, words in _GENDERS.items():
        matching = [index for index, filler in enumerate(fillers) if filler in words]
        if (label == gender or label in words) and len(matching) == 1:
            return matching[0]
    raise UnusableText(
        f"its {column} is '{label}', and must be one of its fillers, 'first' or 'second'"
    )
