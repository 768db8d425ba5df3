"""These functions take what a caller passes from Python, or say what to pass instead."""

import operator
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from evenhand.core.errors import InputError

T = TypeVar("T")


def require_type(given: object, kind: type, what: str, fix: str) -> None:
    if not isinstance(given, kind):
        raise InputError(f"{what} takes {kind.__name__}, and got {type(given).__name__}: {fix}.")


def as_list(given: object) -> list[Any]:
    """Return an argument that may be one thing, several or none as a list.

    A table is one thing, since a loop over it would give the names of its columns.
    """
    is_one = isinstance(given, str | BaseModel | Mapping) or hasattr(type(given), "columns")
    if isinstance(given, Iterable) and not is_one:
        return list(given)
    return [] if given is None else [given]


def as_int(given: object, name: str) -> int:
    return _converted(operator.index, given, name, "a whole number")


def as_float(given: object, name: str) -> float:
    return _converted(float, given, name, "a number")


def as_path(given: object, name: str) -> Path:
    return _converted(Path, given, name, "a path").expanduser()


def _converted(convert: Callable[[Any], T], given: object, name: str, wanted: str) -> T:
    try:
        return convert(given)
    except (TypeError, ValueError):
        raise InputError(f"{name}={given!r:.80} is not allowed: give {wanted}.") from None
