"""The sheets of an XLSX file, as text."""

import io
import warnings
import zipfile
from pathlib import Path

from evenhand.core.errors import InputError, first_line
from evenhand.data.columns import Record
from evenhand.data.text import check_size, read_bytes


def read_workbook(path: Path) -> dict[str, list[Record]]:
    """Each visible sheet's rows that are not empty. A formula gives its last value."""
    from openpyxl import load_workbook  # only a workbook waits for it

    content = io.BytesIO(read_bytes(path))
    try:
        with zipfile.ZipFile(content) as archive, warnings.catch_warnings(action="ignore"):
            check_size(path, sum(part.file_size for part in archive.infolist()))
            sheets: dict[str, list[Record]] = {}
            for sheet in load_workbook(content, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some writers get them wrong
                rows = enumerate(sheet.iter_rows(values_only=True), 1)
                if sheet.sheet_state == "visible":
                    sheets[sheet.title] = [
                        (f"row {number}", ["" if cell is None else str(cell) for cell in cells])
                        for number, cells in rows
                        if any(cell is not None for cell in cells)
                    ]
    except InputError:
        raise
    except Exception as error:  # the archive, the XML and the library each raise their own kinds
        raise InputError(
            f"Cannot read {path} as a workbook ({first_line(error)}): save it again as XLSX, "
            "without a password."
        ) from None
    return {title: records for title, records in sheets.items() if records}
