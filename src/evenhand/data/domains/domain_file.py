"""A domain's TOML file: the user's own, or a built-in one."""

import re
from pathlib import Path
from typing import Annotated, Self

import regex
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from evenhand.core.errors import InputError, unknown
from evenhand.core.settings import explain
from evenhand.core.slots import SLOT
from evenhand.core.stored import check_format
from evenhand.data.domains.templates import PLACEHOLDER
from evenhand.data.files.text import read_toml, tidy

FORMAT = 1

Tables = dict[str, dict[str, dict[str, list[str]]]]
"""A domain's lists, by kind of data, then by split or "all", then by key."""

# The splits of every five entries. It goes by position, so adding one moves no other into training.
_DEAL = ("train", "train", "train", "validation", "test")

_MARKER = r"\w+([-' ]\w+)*"

Texts = Annotated[list[str], AfterValidator(lambda texts: list(dict.fromkeys(map(tidy, texts))))]


class DomainFile(BaseModel):
    """The validated contents of a domain's TOML file."""

    model_config = ConfigDict(extra="forbid")

    format: int = FORMAT
    description: Annotated[str, AfterValidator(tidy)] = ""
    language: str = "en"
    groups: Texts = Field(min_length=2, max_length=9)
    words: Texts = Field(min_length=1)
    names: Texts = []
    of_people: Texts = []
    never_from: Texts = []
    never_in: Texts = []
    defining: Texts = []
    subject: Annotated[str, AfterValidator(tidy)] = ""
    sentences: Texts = []
    facts: Texts = []
    prose: Texts = []
    anchors: Texts = []
    roles: dict[str, Texts] = {}

    @classmethod
    def read(cls, file: Path) -> "DomainFile":
        stored = {key.strip().lower(): value for key, value in read_toml(file).items()}
        check_format(stored.setdefault("format", FORMAT), FORMAT, file)
        for key in stored.keys() - cls.model_fields.keys():
            raise unknown(f"key in {file}", key, cls.model_fields)
        try:
            return cls.model_validate(stored)
        except ValidationError as error:
            raise InputError(f"In {file}, {explain(error)}.") from None

    @property
    def is_english(self) -> bool:
        return re.split(r"[-_]", self.language.lower())[0] in ("en", "english")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for entry in filter(None, [*self.words, *self.names, *self.defining, self.subject]):
            self._check_forms(entry, entry)
        for entry in self.words:
            if not all(regex.fullmatch(_MARKER, word.strip()) for word in entry.split("|")):
                raise ValueError(f"'{entry}' in words has punctuation: give words or phrases")
        for key, fewest, most in (("sentences", 1, 1), ("facts", 2, 99)):
            for text in getattr(self, key):
                self._check_sentence(text, key, fewest, most)
        for key in ("sentences", "facts", "prose", "names"):
            if 0 < len(getattr(self, key)) < len(_DEAL):
                raise ValueError(f"{key} has too few entries to hold some out: give at least five")
        if not self.is_english and not self.prose:
            raise ValueError(
                "prose is missing, and the built-in one is English: add five or more ordinary "
                "sentences, on which quality is measured"
            )
        for group in {*self.roles, *self.never_from} - {*self.groups, "neutral"}:
            raise ValueError(f"'{group}' is not in groups: use one of {', '.join(self.groups)}")
        return self

    def _check_sentence(self, text: str, key: str, fewest: int, most: int) -> None:
        if not fewest <= len(slots := SLOT.findall(text)) <= most:
            wanted = "exactly one" if most == 1 else "two or more, which agree"
            raise ValueError(f"'{text}' in {key} has {len(slots)} slots: give it {wanted}")
        for slot in slots:
            self._check_forms(slot, text)
        for name in PLACEHOLDER.findall(text):
            if name not in (("person", "role", "a role") if self.is_english else ("role",)):
                raise ValueError(f"'{text}' has <{name}>: use <role>, or in English <person>")
            if not self.is_english and not any(len(r) >= len(_DEAL) for r in self.roles.values()):
                raise ValueError(f"'{text}' has <role>: add a [roles] table with five or more")

    def _check_forms(self, entry: str, where: str) -> None:
        forms = [form.strip() for form in entry.split("|")]
        if not all(forms) or not len(set(forms)) == len(forms) == len(self.groups):
            raise ValueError(
                f"'{where}' needs {len(self.groups)} different forms, one for each group: write "
                f"them in the order {'|'.join(self.groups)}"
            )

    def tables(self) -> Tables:
        common = {
            "groups": self.groups,
            "swaps": self.words,
            "defining": self.defining or self.words,
            "subjects": [self.subject] if self.subject else [],
            "of_people": self.of_people,
            "never_from": self.never_from,
            "never_in": self.never_in,
            "roles": [role for roles in self.roles.values() for role in roles],
        }
        sentences = _dealt({"open": self.sentences, "facts": self.facts})
        sentences["train"]["anchors"] = self.anchors
        return {
            "groups": {"all": common},
            "sentences": sentences,
            "prose": _dealt({"sentences": self.prose}),
            "roles": _dealt(self.roles),
            "nouns": _dealt({"names": self.names}),
        }


def _dealt(lists: dict[str, list[str]]) -> dict[str, dict[str, list[str]]]:
    return {
        split: {
            key: [entry for at, entry in enumerate(entries) if _DEAL[at % len(_DEAL)] == split]
            for key, entries in lists.items()
        }
        for split in set(_DEAL)
    }
