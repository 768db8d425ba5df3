"""Data in memory, which stands in for a user's file.

It is kept as JSON under a file name made from its hash, so every reader takes it as it would take
that file, and a result records which data it was.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from evenhand.core.errors import InputError, first_line

NAME = re.compile(r"in-memory-[0-9a-f]{16}\.json")

_TABLES: WeakValueDictionary[str, "Table"] = WeakValueDictionary()


@dataclass(frozen=True)
class Table:
    """A table can be read for as long as the benchmark or method that was given it lives."""

    name: str
    content: bytes = field(repr=False, compare=False)

    @classmethod
    def of(cls, data: Any, what: str) -> "Table":
        """Copy a list, a dict of lists, a pandas object, or a `datasets.Dataset` or its column."""
        try:
            content = _as_json(data).encode()
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise InputError(
                f"{what} cannot be read ({first_line(error)}): give a file's path, a list of "
                "strings or dicts, a Series, a DataFrame or a Dataset."
            ) from None
        name = f"in-memory-{hashlib.sha256(content).hexdigest()[:16]}.json"
        return _TABLES.setdefault(name, cls(name, content))


def content_of(path: Path) -> bytes | None:
    table = _TABLES.get(path.name)
    return table.content if table else None


def _as_json(data: Any) -> str:
    if hasattr(data, "iloc"):  # pandas knows its own kinds of missing value
        data = json.loads(data.to_json(orient="records", date_format="iso", double_precision=15))
    if not isinstance(data, Iterable) or isinstance(data, bytes | set):
        raise TypeError(f"{type(data).__name__} has no rows in an order")
    if isinstance(data, Mapping) and hasattr(data, "column_names"):
        raise TypeError(f"pick one of its splits, {', '.join(data)}")
    rows = dict(data) if isinstance(data, Mapping) else list(data)
    return json.dumps(
        rows, default=lambda cell: cell.tolist() if hasattr(cell, "tolist") else str(cell)
    )
