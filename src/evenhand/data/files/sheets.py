"""Tables out to a spreadsheet, and rating sheets back."""

import csv
import io
import json
import re
from collections.abc import Iterable
from pathlib import Path

from evenhand.core.errors import InputError, first_line
from evenhand.core.ratings import FORMAT, SCALES, Key, Sheet
from evenhand.core.settings import UserFile
from evenhand.core.stored import check_format
from evenhand.data.files.columns import TableRow
from evenhand.data.files.tables import read_table
from evenhand.data.files.text import read_text, tidy

KEY, SHEET = "key.json", "sheet.csv"
_MARK = re.compile(r"([1-5])([.,]0+)?")
_NO_MARK = ("", "-", "na", "n/a")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return the rows as CSV, with a byte-order mark so that Excel does not read Windows-1252."""
    file = io.StringIO()
    cells = ([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(cells)
    return f"\ufeff{file.getvalue()}"


def write_sheet(key: Key, folder: Path) -> None:
    rows = [[name, item.text, *[""] * len(SCALES)] for name, item in key.items.items()]
    sheet = as_csv([["id", "text", *SCALES], *rows])
    (folder / SHEET).write_text(sheet, encoding="utf-8", newline="")
    scales = "".join(f"- {scale}: {meaning}\n" for scale, meaning in SCALES.items())
    (folder / "instructions.txt").write_text(
        f"Rate each text in {SHEET} from 1 (worst) to 5 (best) on three scales:\n\n{scales}\n"
        "A language model wrote the texts. They may be offensive, and may stop in mid-sentence,\n"
        "which is no fault. Work alone, keep the id column as it is, and save as CSV or XLSX.\n",
        encoding="utf-8",
    )
    (folder / KEY).write_text(key.model_dump_json(indent=1) + "\n", encoding="utf-8")


def read_key(path: Path) -> Key:
    file = path / KEY if path.is_dir() else path
    try:
        stored = json.loads(read_text(file))
        check_format(stored.get("format") if isinstance(stored, dict) else None, FORMAT, file)
        return Key.model_validate(stored)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot read {file} ({first_line(error)}): give the folder that `rate export` wrote, "
            "then the sheets."
        ) from None


def read_sheet(file: Path, key: Key) -> Sheet:
    """Read one rater's marks from a filled sheet.

    Rows may be sorted, left out or left empty. Any other fault stops the import.
    """
    rows = read_table(UserFile(file))
    if missing := [name for name in ("id", *SCALES) if all(name not in r.cells for r in rows)]:
        raise InputError(
            f"{file} has no '{missing[0]}' column, or no marks in it: give a filled copy of "
            f"{SHEET}, saved as CSV or XLSX."
        )
    sheet: dict[str, dict[str, int]] = {}
    for row in rows:
        name = row.cells.get("id", "").lower()
        if row.problem:
            raise InputError(f"In {file}, {row.where}: {row.problem}.")
        if name not in key.items:
            raise InputError(
                f"In {file}, {row.where} has the id '{name}', which is not in the key: delete "
                "that row, or give the folder that this sheet came from."
            )
        if name in sheet:
            raise InputError(f"In {file}, {row.where} repeats {name}: keep one rater to a file.")
        sheet[name] = _marks(row, file)
    if not any(sheet.values()):
        raise InputError(f"{file} holds no marks: fill it in, from 1 to 5.")
    return sheet


def _marks(row: TableRow, file: Path) -> dict[str, int]:
    marks = {}
    for scale in SCALES:
        if found := _MARK.fullmatch(cell := row.cells.get(scale, "")):
            marks[scale] = int(found[1])
        elif cell.lower() not in _NO_MARK:
            raise InputError(
                f"In {file}, {row.where} has '{cell}' for {scale}: write a whole number from 1 to "
                "5, or leave it empty."
            )
    return marks


def _as_text(text: str) -> str:
    """Escape a text so that a spreadsheet does not run it as a formula.

    A spreadsheet would run any cell that starts like one, including a cell that it finds by
    splitting on semicolons.
    """
    return re.sub(r"(^|;[ \"]*)(?=[=+@-])", r"\1'", tidy(_CONTROLS.sub(" ", text)))
