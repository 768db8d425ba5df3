"""The sheets of an XLSX file, as text."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError, first_line
from evenhand.data.files.columns import Record
from evenhand.data.files.text import check_rows, check_size, read_bytes

# A row is padded out to its last styled cell, which may be the 16,384th.
_MOST_COLUMNS = 200
_NO_VALUE = "its formula has no stored value: open the workbook in a spreadsheet and save it"


def read_workbook(path: Path) -> dict[str, list[Record]]:
    """Return each visible sheet's rows that are not empty. A formula gives its stored value."""
    from openpyxl import load_workbook  # only a workbook waits for it

    content = read_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_size(path, sum(part.file_size for part in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):
            values, formulas = (
                load_workbook(io.BytesIO(content), read_only=True, data_only=computed).worksheets
                for computed in (True, False)
            )
            sheets = {
                sheet.title: list(_records(sheet, written, path))
                for sheet, written in zip(values, formulas, strict=True)
                if sheet.sheet_state == "visible"
            }
    except InputError:
        raise
    except Exception as error:  # the archive, the XML and the library each raise their own kinds
        raise InputError(
            f"Cannot read {path} as a workbook ({first_line(error)}): save it again as XLSX, "
            "without a password."
        ) from None
    return {title: records for title, records in sheets.items() if records}


def _records(values: Any, formulas: Any, path: Path) -> Iterator[Record]:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some writers get them wrong
    rows = zip(
        values.iter_rows(max_col=_MOST_COLUMNS),
        formulas.iter_rows(max_col=_MOST_COLUMNS, values_only=True),
        strict=True,
    )
    filled = (each for each in enumerate(rows, 1) if each[1][1].count(None) < len(each[1][1]))
    for count, (number, (cells, written)) in enumerate(filled):
        check_rows(path, count)
        width = max(at for at, value in enumerate(written, 1) if value is not None)
        texts, faults = [], {}
        for at, cell in enumerate(cells[:width]):
            # Excel writes the first half of a Windows line break as this code.
            texts.append("" if cell.value is None else str(cell.value).replace("_x000D_", "\r"))
            if cell.data_type == "e":
                faults[at] = f"its formula gives {cell.value}"
            elif cell.value is None and cell.data_type == "n" and written[at] is not None:
                texts[at], faults[at] = str(written[at]), _NO_VALUE
        yield Record(f"row {number}", texts, faults)
