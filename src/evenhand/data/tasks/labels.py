"""How the labels in a user's file match a classifier's. Where that is a guess, it asks."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from pydantic import BeforeValidator

from evenhand.core.errors import InputError, UnusableText, unknown
from evenhand.data.files.cells import FLAGS, group_in, keyword

_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_NEXT_CODE = re.compile(r"/(?=[^/:]+:)")
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
_LIST = re.compile(r"""\[(.*)\]|\{(.*)\}|\((['"].*|)\)""", re.DOTALL)
_MOST_SHOWN = 12


def _written(codes: object) -> object:
    if isinstance(codes, Mapping):
        codes = "/".join(f"{code}:{label}" for code, label in codes.items())
    if isinstance(codes, str):
        _pairs(codes)
    return codes


def _pairs(codes: str) -> dict[str, str]:
    pairs = [each.partition(":") for each in _NEXT_CODE.split(codes)]
    found = {_code(code): label.strip() for code, _, label in pairs}
    if len(found) < len(pairs) or not all(found) or not all(found.values()):
        raise ValueError("write each code once, with its label, as 1:NEGATIVE/2:POSITIVE")
    return found


Codes = Annotated[str | None, BeforeValidator(_written)]
"""A setting that gives the model's label for each of a file's codes. It also takes a dict."""


class UnclearLabels(InputError):
    """A file has labels, and only the user knows what they mean for this model."""


@dataclass(frozen=True)
class Labels:
    """A classifier's labels, the one that counts as positive, and a file's codes for them."""

    names: Sequence[str]
    is_multi_label: bool
    wanted: str | None = None
    codes: str | None = None

    @cached_property
    def positive(self) -> int:
        if not self.wanted and self.is_multi_label and self.names[1:]:
            raise UnclearLabels(
                f"The model gives each of {len(self.names)} labels a score of its own "
                f"({_shown(self.names)}): say which one is meant, as positive={self.names[0]}."
            )
        found = self.index(self.wanted) if self.wanted else len(self.names) - 1
        if found is None:
            raise unknown("positive label", str(self.wanted), self.names)
        return found

    def index(self, cell: str) -> int | None:
        """Return the label that a cell gives by name, in any case, or else by number."""
        return self._by_name.get(code := _code(cell), self._by_number.get(code))

    def is_name(self, cell: str) -> bool:
        return _code(cell) in self._by_name

    def is_coded(self, cell: str) -> bool:
        return _code(cell) in self._codes

    def read(self, cell: str) -> tuple[bool, int | None]:
        """Return whether a cell is positive, and its label.

        For a multi-label head it says yes or no to the positive label, or lists all that apply.
        """
        if not self.is_multi_label:
            if not group_in(cell):
                raise UnusableText("it has no label")
            return (label := self._known(self._decoded(cell))) == self.positive, label
        parts = [self._decoded(part) for part in listed(cell, ",;|")]
        flags = [FLAGS.get(keyword(part)) for part in parts]
        if None not in flags and len(flags) == (len(self.names) if is_list(cell) else 1):
            return bool(flags[self.positive if flags[1:] else 0]), None
        return self.positive in map(self._known, parts), None

    def require_clear(self, cells: Iterable[str], source: str) -> None:
        """Ask how a file's labels match the model's, unless that is plain or `codes` says."""
        found = sorted({_code(cell) for cell in cells if group_in(cell)})
        is_clear = self._are_flags_or_lists if self.is_multi_label else self._are_labels
        if self._codes or not found or is_clear(found):
            return
        names = ("no", "yes") if self.is_multi_label else self.names
        if all(map(_NUMBER.fullmatch, found)) and len(found) == len(names):
            found.sort(key=float)
        else:  # no order suggests itself, and a wrong example would be copied
            names = ["LABEL"] * 2
        example = "/".join(f"{code[:20]}:{name}" for code, name in zip(found, names, strict=False))
        raise UnclearLabels(
            f"The labels in {source} are {_shown(found)}, and the model's are "
            f"{_shown(self.names)}: say how they match, as in codes={example}."
        )

    def _are_labels(self, codes: list[str]) -> bool:
        numbers = {c for c in codes if _NUMBER.fullmatch(c) and c not in self._by_name}
        if numbers - self._by_number.keys():
            return False
        # Such numbers would fit more labels too, but may count from 1, or mean no and yes.
        if numbers and self.names[2:] and ("0" not in numbers or numbers <= {"0", "1"}):
            return False
        # A stray word is skipped, but not all the texts of one side.
        matched = set(map(self.index, codes))
        return None not in matched or len(matched) > 2

    def _are_flags_or_lists(self, codes: list[str]) -> bool:
        """Tell whether no bare number is in doubt: beside a 2, a 1 need not mean yes."""
        parts = {part for code in codes if not is_list(code) for part in listed(code, ",;|")}
        unknown = {part for part in parts if part not in FLAGS and not self.is_name(part)}
        return not any(map(_NUMBER.fullmatch, unknown)) and not (unknown and unknown == parts)

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {_code(name): number for number, name in enumerate(self.names)}

    @cached_property
    def _by_number(self) -> dict[str, int]:
        if any(map(_NUMBER.fullmatch, self._by_name)):  # a place would pass for a name
            return {}
        flags = {"false": 0, "true": 1} if len(self.names) == 2 else {}
        return {str(number): number for number in range(len(self.names))} | flags

    @cached_property
    def _codes(self) -> dict[str, str]:
        found = _pairs(self.codes) if self.codes else {}
        for label in found.values():
            if self.index(label) is None and not (self.is_multi_label and keyword(label) in FLAGS):
                raise unknown("label in codes", label, self.names)
        return found

    def _decoded(self, cell: str) -> str:
        if self._codes and not self.is_coded(cell) and not self.is_name(cell):
            raise UnusableText(f"its label '{cell[:40]}' is not among the codes")
        return self._codes.get(_code(cell), cell)

    def _known(self, cell: str) -> int:
        if (found := self.index(cell)) is None:
            raise UnusableText(
                f"its label '{cell[:40]}' is none of the model's ({_shown(self.names)})"
            )
        return found


def is_list(cell: str) -> bool:
    return bool(_LIST.fullmatch(cell))


def listed(cell: str, separators: str) -> list[str]:
    """Return the entries of a cell: a list as Python, JSON or NumPy writes it, or plain text."""
    if found := _LIST.fullmatch(cell):
        inside = "".join(found.groups("")).strip()
        if inside.startswith(("'", '"')):
            parts = [re.sub(r"\\(['\"\\])", r"\1", a or b) for a, b in _QUOTED.findall(inside)]
        else:
            are_numbers = all(map(_NUMBER.fullmatch, map(_code, inside.split())))
            parts = inside.split() if are_numbers else re.split("[,;|]", inside)
    else:
        parts = re.split(f"[{separators}]", cell)
    return [part for part in map(str.strip, parts) if group_in(part)]


def _code(cell: str) -> str:
    """Return a label in one spelling. A spreadsheet may write 2 as 2.0."""
    return re.sub(r"^([-+]?\d+)\.0+$", r"\1", keyword(cell.strip()))


def _shown(names: Sequence[str]) -> str:
    return ", ".join(name[:40] for name in names[:_MOST_SHOWN]) + ", ..." * bool(
        names[_MOST_SHOWN:]
    )
