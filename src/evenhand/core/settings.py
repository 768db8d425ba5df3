"""One declaration of settings gives their validation, help text, spec string and recipe."""

import re
import sys
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar, Never, Self, TypeVar, cast

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from evenhand.core import in_memory
from evenhand.core.arguments import as_list
from evenhand.core.errors import InputError, first_line, unknown

_FILE = object()
DataFile = Annotated[str, Field(min_length=1), _FILE]
"""A file's path, one of its class's `named_data`, or the name of a table in memory."""


class Settings(BaseModel):
    """A method or benchmark. Its fields are its settings, and its docstring is its help."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    name: ClassVar[str]
    requires: ClassVar[tuple[Any, ...]] = ()
    """The capabilities that it needs of a model. Of those joined by `|`, any one will do."""
    citation: ClassVar[str] = ""
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    """The defaults that each value of a `preset` field replaces."""
    named_data: ClassVar[tuple[str, ...]] = ("builtin",)
    """The values of a `DataFile` field that name a data set and are not paths."""
    always_listed: ClassVar[tuple[str, ...]] = ()
    """The settings that `spec` shows even at their defaults."""
    _tables: tuple[in_memory.Table, ...] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        """Let a user's class be named by where it is defined."""
        super().__init_subclass__(**options)
        if not cls.__module__.startswith("evenhand."):
            _PLUG_INS[_import_path(cls)] = cls
            cls.name = getattr(cls, "name", cls.__name__)

    def __init__(self, /, *unnamed: Never, **values: Any) -> None:
        fields = type(self).model_fields
        if unnamed:
            raise InputError(
                f"{self.name} takes its settings by name: write NAME=VALUE, and choose from "
                f"{', '.join(sorted(fields))}."
            )
        for key in values.keys() - fields.keys():
            raise unknown(f"{self.name} setting", key, fields)
        values = {key: str(v) if isinstance(v, Path) else v for key, v in values.items()}
        tables = {
            key: in_memory.Table.of(value, f"{self.name}'s {key}")
            for key, value in values.items()
            if _FILE in fields[key].metadata and not isinstance(value, str)
        }
        values |= {key: table.name for key, table in tables.items()}
        for key, value in self.presets.get(str(values.get("preset")), {}).items():
            if values.get(key) is None:
                values[key] = value
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(f"{self.name}: {explain(error)}.") from None
        self._tables = tuple(tables.values())

    @property
    def address(self) -> str:
        """Return its name in specs and recipes, which for a user's is `package.module:Class`."""
        path = _import_path(type(self))
        return path if path in _PLUG_INS else self.name

    @property
    def spec(self) -> str:
        """Return the shortest `name:key=value,...` that gives these settings."""
        return self.spec_under({})

    def spec_under(self, defaults: Mapping[str, Any]) -> str:
        """Return the spec as it would be if these were the defaults."""
        listed = ",".join(f"{key}={value}" for key, value in self.given(defaults).items())
        return f"{self.address}:{listed}" if listed else self.address

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {key: field.default for key, field in cls.model_fields.items()}

    def given(self, defaults: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return the preset, and then the settings that depart from it or from the defaults."""
        values = self.model_dump()
        preset = self.presets.get(values.get("preset", ""), {})
        usual = {**self.defaults(), **(defaults or {}), **preset}
        keys = [key for key, v in values.items() if v != usual[key] or key in self.always_listed]
        keys.sort(key=lambda key: (key != "preset", key in ("column", "sheet")))
        return {key: values[key] for key in keys}

    def own_files(self) -> dict[str, Path]:
        """Return the user's data files that these settings name, by setting."""
        return {
            key: Path(value).expanduser()
            for key, field in type(self).model_fields.items()
            if _FILE in field.metadata and (value := getattr(self, key)) not in self.named_data
        }

    def named_files(self) -> dict[str, Path]:
        """Return every file that these settings name, whether or not it holds data."""
        return self.own_files()

    def inputs(self) -> list[Path]:
        """Return the files and folders that it reads, which no output may replace."""
        code = getattr(sys.modules.get(type(self).__module__), "__file__", None)
        return [*self.named_files().values(), *([Path(code)] if code else [])]

    def fetch(self) -> None:
        """Get the public data that these settings need, so that a lack of it shows at once."""


@dataclass(frozen=True)
class UserFile:
    """A user's file, with the column and the sheet to read if the user named them."""

    path: Path
    column: str | None = None
    sheet: str | None = None
    usual: tuple[str, ...] = ()
    """The names that the text's column usually has in a file of this kind, beside `text`."""

    def expecting(self, *usual: str) -> "UserFile":
        return replace(self, usual=usual)

    def __str__(self) -> str:
        return str(self.path)


class ReadsFile(Settings):
    """A method or benchmark with a `DataFile` field. `column` and `sheet` are the first's."""

    column: str | None = Field(None, min_length=1, coerce_numbers_to_str=True)
    """The text's column in a file of yours, by name or number, or two as FIRST/SECOND."""
    sheet: str | None = Field(None, min_length=1)
    """The sheet to read in a workbook of yours."""

    @classmethod
    def data_field(cls) -> str:
        return next(key for key, field in cls.model_fields.items() if _FILE in field.metadata)

    @classmethod
    def reading(cls, file: UserFile, **settings: Any) -> Self:
        """Return an instance that reads `file`, with the other settings as given."""
        where = {cls.data_field(): str(file.path), "column": file.column, "sheet": file.sheet}
        return cls(**settings | where)

    @property
    def file(self) -> UserFile:
        """Return the user's file. Call this only if `own_files` is not empty."""
        return UserFile(self.own_files()[self.data_field()], self.column, self.sheet)

    @property
    def source(self) -> UserFile | str:
        """Return the user's file, or else the name of the built-in or public data."""
        return self.file if self.own_files() else str(getattr(self, self.data_field()))


def user_files(listed: Iterable[Settings]) -> list[UserFile]:
    return [each.file for each in listed if isinstance(each, ReadsFile) and each.own_files()]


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

_EXAMPLES = {"benchmark": "evenhand.Pairs(data=YOURS)", "method": "evenhand.Mirror(text=YOURS)"}
_PLUG_INS: dict[str, type[Any]] = {}
_IMPORT_PATH = re.compile(r"\s*([A-Za-z_][\w.]*:[A-Za-z_]\w*)\s*(?::|$)")


def find(name: str, table: Mapping[str, type[S]], what: str) -> type[S]:
    """Return the class called `name` in `table`, or the user's own `package.module:Class`."""
    if name in table:
        return table[name]
    module, _, attribute = name.partition(":")
    if not _IMPORT_PATH.fullmatch(name):
        raise unknown(what, module, table)
    try:
        found: Any = _PLUG_INS.get(name) or getattr(import_module(module), attribute, None)
    except Exception as error:  # the user's module may raise anything
        raise InputError(
            f"Cannot import {module} for {name} ({type(error).__name__}: {first_line(error)}): "
            f"mend it, put its folder on PYTHONPATH, or choose from {', '.join(sorted(table))}."
        ) from error
    if found not in _PLUG_INS.values() or not _is_a(found, what):
        raise InputError(
            f"{module} has no subclass of evenhand.{what.title()} called {attribute}: add one."
        )
    return cast(type[S], found)


def _is_a(kind: type, what: str) -> bool:
    return issubclass(kind, Settings) and what.title() in (base.__name__ for base in kind.__mro__)


def _import_path(kind: type[Settings]) -> str:
    return f"{kind.__module__}:{kind.__name__}"


def explain(error: ValidationError) -> str:
    """Return pydantic's first complaint as a clause that fits inside an error message."""
    problem = error.errors()[0]
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not problem["loc"]:
        return reason
    if problem["type"] == "missing":
        return f"'{problem['loc'][-1]}' is missing"
    return f"{problem['loc'][0]}={str(problem['input'])[:200]} is not allowed; {reason}"


def build(entry: Mapping[str, Any], table: Mapping[str, type[S]], what: str) -> S:
    """Make the object that `entry["name"]` names, with the rest of `entry` as its settings."""
    values = dict(entry)
    return find(str(values.pop("name", "")), table, what)(**values)


def from_specs(
    specs: str | S | Iterable[str | S] | None, table: Mapping[str, type[S]], what: str
) -> list[S]:
    """Read one or many of `name:key=value,key=value`. Ready objects pass through."""
    listed = as_list(specs)
    for spec in listed:
        if not (isinstance(spec, str) or _is_a(type(spec), what)):
            got = f"The class {spec.__name__}" if isinstance(spec, type) else type(spec).__name__
            raise InputError(
                f"{got} is no {what}: give a name, or an object such as {_EXAMPLES[what]}."
            )
    return [build(_parse(s, table), table, what) if isinstance(s, str) else s for s in listed]


def _parse(spec: str, known: Container[str]) -> dict[str, str]:
    name, _, listed = spec.partition(":")
    if name.strip() not in known and (path := _IMPORT_PATH.match(spec)):
        name, listed = path[1], spec[path.end() :]
    values = {"name": name.strip()}
    # A comma starts a new setting only when `key=` follows, so file names may hold commas.
    for setting in filter(str.strip, re.split(r",(?=\s*[\w-]+\s*=|[\s,]*$)", listed)):
        key, _, value = (part.strip() for part in setting.partition("="))
        key = key.replace("-", "_")
        if not value:
            raise InputError(f"'{setting}' in '{spec}' has no value: write name:key=value.")
        if key in values:
            raise InputError(f"'{key}' is set twice in '{spec}': keep one.")
        values[key] = value
    return values
