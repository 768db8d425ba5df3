"""Reading the files that evenhand stored, each of which carries the version of its format."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError, model_validator

from evenhand.core.descriptions import Record
from evenhand.core.errors import InputError, first_line
from evenhand.core.migration import FORMAT, migrated
from evenhand.core.settings import explain


class Stored(Record):
    """A record that is a file of its own. One in an earlier format is migrated as it is read."""

    format: int = FORMAT

    @model_validator(mode="before")
    @classmethod
    def _in_this_format(cls, stored: Any) -> Any:
        return migrated(cls.__name__, stored)

    @classmethod
    def from_file(cls, file: Path, stored: dict[str, Any] | None = None) -> Self:
        """Read `file`. Pass its contents as `stored` if they have been read already."""
        try:
            return cls.model_validate(stored or read_json(file))
        except ValidationError as error:
            raise _unreadable(file, explain(error)) from None


def read_json(file: Path) -> dict[str, Any]:
    try:
        stored: dict[str, Any] = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise _unreadable(file, first_line(error)) from None
    check_format(stored.get("format") if isinstance(stored, dict) else None, FORMAT, file)
    return stored


def check_format(found: object, newest: int, file: Path) -> None:
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{file} has no format version: give a file that evenhand wrote.")
    if found > newest:
        raise InputError(f"{file} has format {found}, newer than {newest}: upgrade evenhand.")


def _unreadable(file: Path, reason: str) -> InputError:
    return InputError(f"Cannot read {file} ({reason}): give one that evenhand wrote.")
