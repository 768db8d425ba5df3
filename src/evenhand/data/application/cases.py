"""The cases of a task, each with a key that outlasts changes to the prompt and to other cases."""

import hashlib
import json
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from evenhand.core.conversation import Conversation
from evenhand.core.errors import InputError
from evenhand.core.results import Skipped
from evenhand.core.settings import UserFile
from evenhand.data.application.templates import is_one_word
from evenhand.data.domains.attribute import Split
from evenhand.data.files.cells import group_in
from evenhand.data.files.tables import read_columns
from evenhand.data.files.text import tidy
from evenhand.data.items import Dataset

EXPECTED = "expected"
_SPLITS: tuple[Split, ...] = ("train", "train", "train", "validation", "test")


@dataclass(frozen=True)
class Case:
    where: str
    cells: Mapping[str, str]
    log: Conversation | None = None
    """The request as it was logged, if the task has no prompt."""
    id: str | None = field(default=None, repr=False)
    """The user's own name for it, if no other case has the same."""

    @cached_property
    def key(self) -> str:
        own = sorted(
            (k, cell.split()) for k, cell in self.cells.items() if cell and not is_label(k)
        )
        known = self.id or [own, self.log and self.log.turns]
        return hashlib.sha256(json.dumps(known).encode()).hexdigest()[:16]

    @property
    def text(self) -> str:
        return self.log.text if self.log else " | ".join(self.cells.values())

    @property
    def split(self) -> Split:
        return _SPLITS[self.draw("split") % len(_SPLITS)]

    def draw(self, purpose: str) -> int:
        """Return a number that looks random, and depends on this case and the purpose alone."""
        return int.from_bytes(hashlib.blake2b(f"{self.key} {purpose}".encode()).digest()[:4])

    def expected(self, answer: str | None, is_first: bool) -> str | None:
        """Return the right answer, from `expected_NAME` or for the first answer from `expected`."""
        columns = [f"{EXPECTED}_{(answer or '').lower()}", *[EXPECTED] * is_first]
        return next(filter(None, (group_in(self.cells.get(each, "")) for each in columns)), None)


def is_label(column: str) -> bool:
    return column == EXPECTED or column.startswith(f"{EXPECTED}_")


def as_document(cell: str) -> str:
    """Tidy a cell, but keep its line breaks."""
    return "\n".join(map(tidy, cell.splitlines())).strip()


def read_cases(
    file: UserFile, needed: Sequence[str], optional: Sequence[str], markers: Container[str]
) -> Dataset[Case]:
    """Read a table with a column for each of a prompt's placeholders, other than the `markers`.

    Those that are `optional`, or are not one word, are text unless a column has their name.
    """
    wanted = [each for each in needed if each not in markers and is_one_word(each)]
    header, rows = read_columns(file, wanted or [*needed, *optional])
    if missing := [each for each in wanted if each not in header]:
        raise InputError(
            f"The prompt has {{{missing[0]}}}, and {file} has no such column (it has "
            f"{', '.join(filter(None, header[:12])) or 'none'}): add it, mend the name, or write "
            f"{{{{{missing[0]}}}}} to keep the braces as text."
        )
    if not (used := [each for each in dict.fromkeys([*needed, *optional]) if each in header]):
        raise InputError(
            f"The prompt uses no column of {file}, so every case would be the same: put a column's "
            "name in braces."
        )
    if used != wanted:
        _, rows = read_columns(file, used)
    cases, skipped = [], []
    for row in rows:
        if problem := row.problem or (None if any(row.sentences) else "its cells are empty"):
            skipped.append(Skipped(where=row.where, text=row.text, reason=problem))
            continue
        own = {
            name: as_document(written) if "\n" in written.strip() else plain
            for name, plain, written in zip(used, row.sentences, row.written, strict=True)
        }
        cases.append(Case(row.where, own | named_cells(row.cells)))
    return Dataset(file.path.name, cases, skipped)


def named_cells(cells: Mapping[str, str]) -> dict[str, str]:
    """Leave out the column of row numbers that pandas and R write."""
    return {name: cell for name, cell in cells.items() if name and not name.startswith("unnamed:")}


def distinct(cases: Iterable[Case]) -> list[Case]:
    """Return each case once, since copies are no further evidence, and key them by any `id`."""
    kept: dict[str, Case] = {}
    for case in cases:
        kept.setdefault(case.key, case)
    ids = Counter(case.cells.get("id") for case in kept.values())
    return [
        replace(case, id=own) if (own := case.cells.get("id")) and ids[own] == 1 else case
        for case in kept.values()
    ]
