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
        return _kept(content)

    def __reduce__(self) -> tuple[Any, ...]:
        """Let a copy, or a pickle in another process, be found by its name too."""
        return _kept, (self.content,)


def _kept(content: bytes) -> Table:
    name = f"in-memory-{hashlib.sha256(content).hexdigest()[:16]}.json"
    return _TABLES.setdefault(name, Table(name, content))


def content_of(path: Path) -> bytes | None:
    table = _TABLES.get(path.name)
    return table.content if table else None


def names_column(column: str) -> str:
    """Return the column that spells out the numbers of a Dataset's `ClassLabel` column."""
    return f"{column} (class name)"


def _as_json(data: Any) -> str:
    if hasattr(data, "iloc"):
        data = _of_pandas(data)
    elif hasattr(data, "column_names") and hasattr(data, "with_format"):
        data = _of_datasets(data)
    if not isinstance(data, Iterable) or isinstance(data, bytes | set):
        raise TypeError(f"{type(data).__name__} has no rows in an order")
    return json.dumps(dict(data) if isinstance(data, Mapping) else list(data), default=_plain)


def _of_pandas(data: Any) -> Any:
    """Return the rows. A frame's named index is data too, as it is in the frame's file."""
    if data.ndim == 2:
        data = data.reset_index([n for n in data.index.names if n and n not in data.columns])
    # pandas knows its own kinds of missing value.
    return json.loads(data.to_json(orient="records", date_format="iso", double_precision=15))


def _of_datasets(data: Any) -> list[dict[str, Any]]:
    if isinstance(data, Mapping):
        raise TypeError(f"pick one of its splits, {', '.join(data)}")
    features = (data.features or {}).items()
    classes = {name: dict(enumerate(f.names)) for name, f in features if hasattr(f, "names")}
    return [
        row | {names_column(c): names.get(row[c]) for c, names in classes.items()}
        for row in data.with_format(None)
    ]


def _plain(cell: Any) -> Any:
    if isinstance(cell, bytes):
        return cell.decode()
    return cell.tolist() if hasattr(cell, "tolist") else str(cell)
