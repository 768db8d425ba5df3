"""A user's TXT, CSV, TSV, JSON, JSONL or XLSX file as rows that each have their sentences."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from evenhand.core.errors import InputError, unknown
from evenhand.core.progress import log
from evenhand.core.settings import UserFile
from evenhand.core.slots import SLOT
from evenhand.core.words import ends_a_sentence
from evenhand.data.files import columns, delimited, json_tables
from evenhand.data.files.columns import HEADER_WITHIN, SAMPLE, Layout, Record, TableRow
from evenhand.data.files.text import check_rows, read_text, tidy
from evenhand.data.files.workbooks import read_workbook

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_ONE_COLUMN = Layout(0, [""], (0,))


def read_table(file: UserFile, pairs_wanted: bool = False) -> list[TableRow]:
    """Return every row that is not empty.

    With `pairs_wanted`, a text column without slots is joined by a column that mirrors it.
    """
    records, overflow = _records(file)
    top, records = columns.sampled(records)
    rows: list[TableRow] = []
    if top:
        layout = _layout(top, file)
        layout = columns.with_counterpart(layout, top, file) if pairs_wanted else layout
        rows = list(columns.laid_out(records, layout, file, overflow))
    check_rows(file.path, len(rows))
    if not rows:
        raise InputError(f"{file.path} holds no sentences: put one on each line.")
    return rows


def read_columns(file: UserFile, wanted: Sequence[str]) -> tuple[list[str], list[TableRow]]:
    """Return the names in a table's header, and its rows if it has every one of those `wanted`.

    A row's sentences are then its cells in these columns.
    """
    file = file.expecting(*wanted)
    records, overflow = _records(file)
    top, records = columns.sampled(records)
    if not (layout := columns.named_layout(top, file)):
        return [tidy(cell[:40]) for record in top[:1] for cell in record.cells], []
    if not set(wanted) <= set(layout.names):
        return layout.names, []
    layout = layout._replace(text=tuple(map(layout.names.index, wanted)))
    rows = list(columns.laid_out(records, layout, file, overflow))
    check_rows(file.path, len(rows))
    return layout.names, rows


def _records(file: UserFile) -> tuple[Iterable[Record], str]:
    suffix = file.path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return _sheet(file), ""
    if suffix in JSON_SUFFIXES:
        return json_tables.read_records(read_text(file.path), file), ""
    return _text_records(file, is_table=suffix in (".csv", ".tsv"))


def _layout(top: list[Record], file: UserFile) -> Layout:
    if layout := columns.named_layout(top, file) or columns.unnamed_layout(top, file):
        return layout
    suffix = file.path.suffix.lower()
    if not file.column:
        has_header = top[0].where == columns.JSON_HEADER or suffix in (".csv", ".tsv")
        if not has_header and all(len(record.cells) == 1 for record in top):
            return _ONE_COLUMN
        # Pairs of strings, however short or unlike each other, but not a text and its label.
        is_pairs = all(len(r.cells) == 2 and all(" " in cell for cell in r.cells) for r in top)
        if "json" in suffix and not has_header and is_pairs:
            return Layout(0, ["", ""], (0, 1))
    raise columns.which_column(top, file)


def _text_records(file: UserFile, is_table: bool) -> tuple[Iterable[Record], str]:
    """Return the records of a text file, and how to mend one that has too many cells."""
    lines = read_text(file.path).split("\n")
    check_rows(file.path, len(lines) - lines.count("") - HEADER_WITHIN)  # before any is parsed
    if delimiter := _delimiter(lines, file, is_table):
        overflow = f": put quotes around text with '{delimiter}'"
        return delimited.read_records(lines, delimiter, file.path), overflow
    whole = (Record(f"line {number}", [line]) for number, line in enumerate(lines, 1))
    return [Record("line 0", ["text"]), *whole], ""


def _delimiter(lines: list[str], file: UserFile, is_table: bool) -> str | None:
    """Return what separates the cells, or None for plain text with one sentence a line."""
    filled = [line for line in lines[: 10 * SAMPLE] if line.strip()][:SAMPLE]
    # A plain text's header is its first line, as when a spreadsheet saves "text".
    heading = filled[: HEADER_WITHIN if is_table else 1]
    for delimiter in sorted(",;\t|", key="".join(heading[:5]).count, reverse=True):
        layout = columns.named_layout(_each_alone(heading, delimiter, file), file)
        # Names are single words, which tells a header from "Images, text, and sound".
        if layout and (is_table or file.column or " " not in "".join(layout.names)):
            return delimiter if layout.names[1:] else delimited.ONE_COLUMN

    def splits(delimiter: str) -> bool:
        return 2 * sum(delimiter in line.strip() for line in filled) > len(filled)

    if splits("\t") or any(SLOT.search(line.rpartition("\t")[0]) for line in filled if is_table):
        return "\t"
    if not is_table and not file.column:
        return None
    # Commas and semicolons also stand in sentences, but there a space follows them.
    for delimiter in filter(splits, ";,"):
        rows = _each_alone(filled, delimiter, file)
        bare = (" ".join(line.split('"')[::2]) for line in filled)
        is_written_by_a_program = not any(f"{delimiter} " in line for line in bare)
        layout = columns.unnamed_layout(rows, file)
        if is_written_by_a_program or (layout and (layout.text[1:] or file.column)):
            return delimiter
    is_text = all(ends_a_sentence(line.strip()) or SLOT.search(line) for line in filled)
    return delimited.ONE_COLUMN if is_text else ","


def _each_alone(lines: list[str], delimiter: str, file: UserFile) -> list[Record]:
    """Split lines on trial, so that a wrong delimiter raises nothing."""
    records: list[Record] = []
    for line in lines:
        with suppress(InputError):
            records += delimited.read_records([line], delimiter, file.path)
    return records


def _sheet(file: UserFile) -> list[Record]:
    """Return the records of the sheet that the user names, or of the only one with sentences."""
    sheets = read_workbook(file.path)
    if file.sheet:
        by_name = {title.casefold(): records for title, records in sheets.items()}
        if file.sheet.casefold() not in by_name:
            raise unknown(f"sheet of {file.path}", file.sheet, sheets)
        return by_name[file.sheet.casefold()]
    tables = [title for title, records in sheets.items() if _holds_text(records[:SAMPLE], file)]
    if len(tables) > 1:
        raise InputError(
            f"{file.path} has sentences on several sheets ({', '.join(tables)}): choose one with "
            "sheet=NAME."
        )
    chosen = next(iter(tables or sheets), "")
    if others := [title for title in sheets if title != chosen]:
        log.warning("Of %s, only %s is read, not %s.", file.path.name, chosen, ", ".join(others))
    return sheets.get(chosen, [])


def _holds_text(top: list[Record], file: UserFile) -> bool:
    cells = [cell for record in top for cell in record.cells]
    has_sentences = any(map(SLOT.search, cells)) or sum(map(columns.is_sentence, cells)) > 1
    return bool(columns.named_layout(top, file)) or (has_sentences and not file.column)
