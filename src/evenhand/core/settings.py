"""One declaration of settings gives their validation, help text, spec string and recipe."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from evenhand.core.errors import InputError, unknown

_FILE = object()
DataFile = Annotated[str, Field(min_length=1), _FILE]
"""A file's path, or one of its class's `named_data`."""


class Settings(BaseModel):
    """A method or benchmark. Its fields are its settings, and its docstring is its help."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    name: ClassVar[str]
    citation: ClassVar[str] = ""
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    """For each value of a `preset` field: the defaults that it replaces."""
    named_data: ClassVar[tuple[str, ...]] = ("builtin",)
    """The values of a `DataFile` field that are no paths."""

    def __init__(self, /, **values: Any) -> None:
        fields = type(self).model_fields
        for key in values.keys() - fields.keys():
            raise unknown(f"{self.name} setting", key, fields)
        values = {key: str(v) if isinstance(v, Path) else v for key, v in values.items()}
        for key, value in self.presets.get(str(values.get("preset")), {}).items():
            if values.get(key) is None:
                values[key] = value
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(f"{self.name}: {explain(error)}.") from None

    @property
    def spec(self) -> str:
        """The shortest `name:key=value,...` that gives these settings."""
        values = self.model_dump()
        defaults = {key: field.default for key, field in type(self).model_fields.items()}
        defaults |= self.presets.get(values.get("preset", ""), {})
        listed = ",".join(f"{key}={v}" for key, v in values.items() if v != defaults[key])
        return f"{self.name}:{listed}" if listed else self.name

    def own_files(self) -> dict[str, Path]:
        """The user's files that these settings name, by setting."""
        return {
            key: Path(value).expanduser()
            for key, field in type(self).model_fields.items()
            if _FILE in field.metadata and (value := getattr(self, key)) not in self.named_data
        }

    def fetch(self) -> None:
        """Get the public data that these settings need, so that a lack of it shows at once."""


class Setting(BaseModel):
    name: str
    default: Any
    description: str


class Entry(BaseModel):
    """What `evenhand list` says of a method, benchmark or domain."""

    kind: str
    name: str
    description: str
    citation: str = ""
    settings: list[Setting] = []


S = TypeVar("S", bound=Settings)


def explain(error: ValidationError) -> str:
    """Pydantic's first complaint as half a sentence."""
    problem = error.errors()[0]
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not problem["loc"]:
        return reason
    if problem["type"] == "missing":
        return f"'{problem['loc'][-1]}' is missing"
    return f"{problem['loc'][0]}={problem['input']} is not allowed; {reason}"


def build(entry: Mapping[str, Any], table: Mapping[str, type[S]], what: str) -> S:
    """Make the object that `entry["name"]` names, with the rest of `entry` as its settings."""
    values = dict(entry)
    name = str(values.pop("name", ""))
    if name not in table:
        raise unknown(what, name, table)
    return table[name](**values)


def from_specs(
    specs: str | S | Iterable[str | S] | None, table: Mapping[str, type[S]], what: str
) -> list[S]:
    """Read one or many of `name:key=value,key=value`. Ready objects pass through."""
    listed: list[Any] = [specs] if isinstance(specs, str | Settings) else list(specs or [])
    for spec in listed:
        if not isinstance(spec, str | Settings):
            raise InputError(f"{spec!r} is no {what}: give a name, or an object with its settings.")
    return [build(_parse(s), table, what) if isinstance(s, str) else s for s in listed]


def _parse(spec: str) -> dict[str, str]:
    name, _, listed = spec.partition(":")
    values = {"name": name.strip()}
    # A comma starts a new setting only when `key=` follows, so file names may hold commas.
    for setting in filter(str.strip, re.split(r",(?=\s*[\w-]+\s*=|\s*$)", listed)):
        key, _, value = (part.strip() for part in setting.partition("="))
        key = key.replace("-", "_")
        if not value:
            raise InputError(f"'{setting}' in '{spec}' has no value: write name:key=value.")
        if key in values:
            raise InputError(f"'{key}' is set twice in '{spec}': keep one.")
        values[key] = value
    return values
