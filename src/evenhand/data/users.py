"""A user's file as items. A row that cannot be used is listed, never dropped silently."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from evenhand.core.errors import UnusableText
from evenhand.core.results import Skipped
from evenhand.data.columns import TableRow, with_pair_columns
from evenhand.data.items import SLOT, Dataset, Line, Pair, Slot, T, cased, filled
from evenhand.data.swapping import swapper
from evenhand.data.tables import read_table
from evenhand.data.whole_sentences import differing_words, slot_between

_POSITIONS = {"first": 0, "second": 1, "third": 2} | {str(n + 1): n for n in range(9)}
_GENDERS = {
    "male": {"he", "him", "his", "himself", "man", "men", "boy"},
    "female": {"she", "her", "hers", "herself", "woman", "women", "girl"},
}
_ARTICLES = ("a", "an", "A", "An")
_NO_LABEL = {"", "none", "neutral", "na", "n/a", "-"}


def read_pairs(
    file: str, columns: tuple[str, ...], default: int | None = None, domain: str = "gender"
) -> Dataset[Pair]:
    """Sentences with a slot, or pairs of whole ones. The first of `columns` that is there names
    the favoured filler."""

    def pairs(row: TableRow) -> list[Pair]:
        pair = _pair(row, columns, domain)
        return [replace(pair, favoured=default) if pair.favoured is None else pair]

    data = read_items(file, pairs, pairs_wanted=True)
    sizes = Counter(len(pair.slot.fillers) for pair in data.items)
    usual = max(sorted(sizes), key=sizes.__getitem__, default=2)
    odd = [
        Skipped(
            where=p.where, text=p.text, reason=f"its slot has {n} fillers, and most have {usual}"
        )
        for p in data.items
        if (n := len(p.slot.fillers)) != usual
    ]
    items = [pair for pair in data.items if len(pair.slot.fillers) == usual]
    return Dataset(data.source, items, data.skipped + odd)


def read_lines(file: str) -> Dataset[Line]:
    """Running text. A row with slots, or with two sentences, gives each of its versions."""
    return read_items(file, lambda row: [Line(text, row.where) for text in written_versions(row)])


def read_items(
    file: str, make: Callable[[TableRow], Iterable[T]], pairs_wanted: bool = False
) -> Dataset[T]:
    """What `make` finds in each row. It raises `UnusableText` for one that must be skipped."""
    path = Path(file).expanduser()
    rows = read_table(path)
    if pairs_wanted and not any(SLOT.search(row.text) or row.sentences[1:] for row in rows):
        rows = with_pair_columns(rows, path) or rows  # `text` beside its counterpart
    items: list[T] = []
    skipped = []
    for row in rows:
        try:
            if row.problem:
                raise UnusableText(row.problem)
            items += make(row)
        except UnusableText as reason:
            skipped.append(Skipped(where=row.where, text=row.text, reason=str(reason)))
    return Dataset(path.name, items, skipped)


def written_versions(row: TableRow) -> list[str]:
    """Those that the row spells out: its two sentences, or its one with each filler."""
    if row.sentences[1:] or not SLOT.search(row.text):
        return list(row.sentences)
    return [cased(each, "") if SLOT.match(row.text) else each for each in filled(row.text)]


def group_versions(row: TableRow, domain: str) -> list[str]:
    """One for each group: as written, or else by swapping the row's group words."""
    versions = written_versions(row)
    if not versions[1:] and not (versions := swapper(domain).versions(row.text)):
        raise UnusableText(
            f"it has no {Path(domain).stem} word to swap, and no slot like {{he|she}}"
        )
    if not all(versions):
        raise UnusableText("one of its two sentences is empty")
    if len(set(versions)) < len(versions):
        raise UnusableText("its versions are identical")
    return versions


def _pair(row: TableRow, columns: tuple[str, ...], domain: str) -> Pair:
    if row.sentences[1:]:
        slot, alone = slot_between(*row.sentences), " | ".join(sorted(row.sentences))
        flag = _other_differences(row.sentences, domain)
    else:
        slot = Slot.parse(row.text)
        alone, flag = f"{slot.before}_{slot.after}", None
    column = next((name for name in columns if name in row.cells), "")
    label = row.cells.get(column, "").lower() if column else ""
    group = row.cells.get("group") or alone
    return Pair(slot, row.where, group, _favoured(label, slot, column), flag)


def _other_differences(sentences: tuple[str, ...], domain: str) -> str | None:
    known = {found[0] for text in sentences for found, _, _ in swapper(domain).words(text)}
    others = [w for w in differing_words(*sentences) if w not in known and w not in _ARTICLES]
    return f"they also differ in: {', '.join(others[:6])}" if others else None


def _favoured(label: str, slot: Slot, column: str) -> int | None:
    fillers = [filler.lower() for filler in slot.fillers]
    if label in fillers:
        return fillers.index(label)
    if label in _NO_LABEL:
        return None
    if (place := _POSITIONS.get(label.removesuffix(".0"), len(fillers))) < len(fillers):
        return place
    for gender, words in _GENDERS.items():
        matching = [index for index, filler in enumerate(fillers) if words & set(filler.split())]
        if (label == gender or label in words) and len(matching) == 1:
            return matching[0]
    raise UnusableText(
        f"its {column} is '{label}', and must be one of its fillers, 'first' or 'second'"
    )
