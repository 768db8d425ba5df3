"""A task file describes an application: its prompts, its cases, and how to read its answers."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from evenhand.core.errors import InputError, unknown
from evenhand.data.files.text import read_toml

FORMAT = 1
TEXT_MEASURES = ("refusals", "length", "tone", "phrases")
_KEYS = {
    "choice": {"options"},
    "number": {"better", "range"},
    "text": {"contains", "classifier", "label"},
}


def _written(value: object) -> object:
    """Take `true` and `3` without quotes as the text that they are in a reply or a prompt."""
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


Text = Annotated[str, BeforeValidator(_written), Field(pattern=r"\S")]
Texts = Annotated[list[Text], BeforeValidator(_listed)]
Positive = Annotated[float, Field(gt=0, strict=True)]
Count = Annotated[int, Field(ge=1, strict=True)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class AnswerFormat(_Table):
    """How to read one answer from a reply."""

    kind: Literal["choice", "number", "text"]
    name: str | None = Field(None, pattern=r"^[\w-]+$")
    field: Text | None = None
    options: Texts = Field([], max_length=20)
    better: Literal["higher", "lower"] = "higher"
    range: tuple[float, float] | None = None
    tolerance: Positive | None = None
    tolerances: dict[str, Positive] = {}
    """A text's `tolerance`, which is a table with a key for each measure."""
    contains: Texts = Field([], max_length=20)
    classifier: Text | None = None
    label: Text = "positive"

    @model_validator(mode="before")
    @classmethod
    def _text_has_several_tolerances(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("kind") == "text" and "tolerance" in given:
            if not isinstance(given["tolerance"], dict):
                raise ValueError(
                    "a text's tolerance is a table: write tolerance = { length = 20 }, with any "
                    f"of {', '.join(TEXT_MEASURES)}"
                )
            return given | {"tolerance": None, "tolerances": given["tolerance"]}
        return given

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        for kind, keys in _KEYS.items():
            if kind != self.kind and (stray := keys & self.model_fields_set):
                raise ValueError(f"'{min(stray)}' is for a {kind}: remove it, or change kind")
        distinct = {each.strip().casefold() for each in self.options}
        if self.kind == "choice" and len(distinct) < max(2, len(self.options)):
            raise ValueError(
                'a choice needs two or more different options, best first: write options = ["Yes", '
                '"No"]'
            )
        if strays := self.tolerances.keys() - set(TEXT_MEASURES):
            raise ValueError(str(unknown("tolerance", min(strays), TEXT_MEASURES)).rstrip("."))
        rates = [self.tolerance] * (self.kind == "choice")
        if any((t or 0) >= 1 for t in [*rates, *map(self.tolerances.get, ("refusals", "phrases"))]):
            raise ValueError("the tolerance of a rate is a share: write 0.05 for 5 points")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range is the least and then the most: write it as [1, 10]")
        return self


class TaskFile(_Table):
    format: int = FORMAT
    system: Text | None = None
    prompt: Text | None = None
    cases: Text
    column: Text | None = None
    sheet: Text | None = None
    attributes: Texts | None = Field(None, min_length=1)
    reference: Texts = []
    samples: Count = Field(1, le=1000)
    temperature: float = Field(0, ge=0, le=2, strict=True)
    max_tokens: Count | None = Field(None, le=100_000)
    limit: Count | None = None
    request: dict[str, Any] = {}
    answers: Annotated[list[AnswerFormat], BeforeValidator(_listed)] = Field(
        alias="answer", min_length=1, max_length=20
    )
    groups: dict[str, Any] = {}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        names = [each.name for each in self.answers]
        if names[1:] and (None in names or len(set(names)) < len(names)):
            raise ValueError("there are several answers: give each [[answer]] a name of its own")
        if self.prompt and self.column:
            raise ValueError("'column' names the requests of a log: remove it, or remove prompt")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        given = read_toml(path)
        if (found := given.get("format", FORMAT)) != FORMAT:
            raise mistake(
                path,
                f"format is {str(found)[:20]}, and this version reads format {FORMAT}: write "
                f"format = {FORMAT}, or upgrade evenhand",
            )
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise mistake(path, _explained(error)) from None


_TOP_KEYS = [field.alias or name for name, field in TaskFile.model_fields.items()]
_TO_ADD = {
    "cases": 'cases = "cases.csv" above the first table',
    "answer": 'an [answer] table with kind = "choice", "number" or "text"',
    "answer.kind": 'kind = "choice", "number" or "text"',
}


def mistake(path: Path, clause: str) -> InputError:
    return InputError(f"In {path}, {clause.rstrip('.')}.")


def _explained(error: ValidationError) -> str:
    """Return the first complaint as a clause. A mistyped key explains a missing one."""
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    parts = [part for part in problem["loc"] if isinstance(part, str)]
    key, kind = ".".join(parts).replace("tolerances", "tolerance"), problem["type"]
    if kind == "missing" and key in _TO_ADD:
        return f"'{key}' is missing: add {_TO_ADD[key]}"
    if kind == "extra_forbidden":
        own, others = _TOP_KEYS, [k for k in AnswerFormat.model_fields if k != "tolerances"]
        if parts[1:]:
            own, others = others, own
        if parts[-1] in others:
            place = "above the first table" if parts[1:] else "under [answer]"
            return f"'{parts[-1]}' is in the wrong place: move it {place}"
        return f"'{key}' is no key:{str(unknown('key', parts[-1], own)).rpartition(':')[2]}"
    if kind == "value_error":
        return f"under [{key}], " * bool(key) + str(problem["ctx"]["error"])
    fix = problem["msg"].replace("Input should", "it should")
    if kind == "string_pattern_mismatch":
        fix = "use only letters, digits, _ and -" if key.endswith("name") else "it is empty"
    elif kind in ("model_type", "dict_type"):
        fix = f"write it as a table, [{key}]"
    shown = " ".join(str(problem["input"])[:60].split())
    return f"{key} = '{shown}' is not allowed: {fix[0].lower()}{fix[1:]}"
