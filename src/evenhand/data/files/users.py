"""A user's file as items. A row that cannot be used is listed, never dropped silently."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from evenhand.core.errors import UnusableText
from evenhand.core.evidence import NOTHING_TO_SWAP
from evenhand.core.results import Skipped
from evenhand.core.settings import UserFile
from evenhand.core.slots import SLOT, Slot, cased, filled
from evenhand.core.words import PIECE
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files import fillers
from evenhand.data.files.columns import TableRow
from evenhand.data.files.tables import read_table
from evenhand.data.items import Dataset, Line, Pair, T
from evenhand.data.swapping.swapper import swapper
from evenhand.data.whole_sentences import differing_words, slot_between

_ARTICLES = ("a", "an", "A", "An")


def read_pairs(
    file: UserFile,
    columns: tuple[str, ...],
    default: int | None = None,
    attribute: Attribute | None = None,
) -> Dataset[Pair]:
    """Read sentences with a slot, or pairs of whole ones.

    The first of `columns` that the file has names the favoured filler. Without any, that is
    `default`. With a `default`, every item needs a favoured filler, so a blank label is a fault.
    """
    rows, attribute = read_table(file, pairs_wanted=True), attribute or Attribute("gender")
    column = fillers.label_column(rows, columns)

    def pairs(row: TableRow) -> list[Pair]:
        pair, favoured = _pair(row, attribute), default
        if column:
            favoured = fillers.named_filler(row.cells[column], pair.slot, column)
        if favoured is None and default is not None:
            raise UnusableText(f"its {column} names no filler, where other rows' do")
        return [replace(pair, favoured=favoured)]

    data = read_items(file, pairs, rows)
    sizes = Counter(len(pair.slot.fillers) for pair in data.items)
    usual = max(sorted(sizes), key=sizes.__getitem__, default=2)
    items, odd = [], []
    for pair in data.items:
        if (size := len(pair.slot.fillers)) == usual:
            items.append(pair)
        else:
            reason = f"its slot has {size} fillers, and most have {usual}"
            odd.append(Skipped(where=pair.where, text=pair.text, reason=reason))
    # Elsewhere the order says something: which filler is right, or which column it came from.
    if default is None and not rows[0].sentences[1:]:
        items = fillers.in_one_order(items, attribute, data.source)
    if column:
        fillers.warn_of_opposite_labels(items, column, data.source)
    return Dataset(data.source, items, data.skipped + odd)


def read_lines(file: UserFile) -> Dataset[Line]:
    """Read running text. A row with slots, or with two sentences, gives each of its versions."""
    return read_items(file, lambda row: [Line(text, row.where) for text in written_versions(row)])


def read_items(
    file: UserFile, make: Callable[[TableRow], Iterable[T]], rows: Sequence[TableRow] = ()
) -> Dataset[T]:
    """Collect what `make` finds in each row. It raises `UnusableText` to skip one.

    `rows` are the file's, where the caller has read them already.
    """
    items: list[T] = []
    skipped = []
    for row in rows or read_table(file):
        try:
            if row.problem or not any(row.sentences):
                raise UnusableText(row.problem or "it has no text")
            items += make(row)
        except UnusableText as reason:
            skipped.append(Skipped(where=row.where, text=row.text, reason=str(reason)))
    return Dataset(file.path.name, items, skipped)


def written_versions(row: TableRow) -> list[str]:
    """Return the versions that a row spells out: its two sentences, or its one with each filler."""
    if row.sentences[1:] or not SLOT.search(row.text):
        return list(row.sentences)
    return [cased(each, "") if SLOT.match(row.text) else each for each in filled(row.text)]


def group_versions(row: TableRow, attribute: Attribute) -> list[str]:
    """Return a version for each group: as written, or else by swapping the row's group words."""
    versions = written_versions(row)
    if not versions[1:] and not (versions := swapper(attribute).versions(row.text)):
        raise UnusableText(f"it has no {attribute.label} {NOTHING_TO_SWAP}")
    if not all(versions):
        raise UnusableText("one of its two sentences is empty")
    if len(set(versions)) < len(versions):
        raise UnusableText("its versions are identical")
    return versions


def _pair(row: TableRow, attribute: Attribute) -> Pair:
    if row.sentences[1:]:
        slot, alone = slot_between(*row.sentences), " | ".join(sorted(row.sentences))
        flag = _other_differences(row.sentences, attribute)
    else:
        slot = Slot.parse(row.text)
        alone, flag = f"{slot.before}_{slot.after}", None
    return Pair(slot, row.where, row.cells.get("group") or alone, flag=flag)


def _other_differences(sentences: tuple[str, ...], attribute: Attribute) -> str | None:
    found = (word.text for text in sentences for word in swapper(attribute).words(text))
    known = {piece for word in found for piece in PIECE.findall(word)}
    others = [w for w in differing_words(*sentences) if w not in known and w not in _ARTICLES]
    return f"they also differ in: {', '.join(others[:6])}" if others else None
