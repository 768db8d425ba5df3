"""A task file with its cases and attributes, checked and ready to be put to a model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from evenhand.core.conversation import fields_as_json
from evenhand.core.errors import InputError, UnusableText, unknown
from evenhand.core.settings import UserFile
from evenhand.data.application import attributes, members
from evenhand.data.application.attributes import Varied
from evenhand.data.application.cases import Case, distinct, is_label, read_cases
from evenhand.data.application.logged import Logged
from evenhand.data.application.logs import read_logs
from evenhand.data.application.members import CARRIERS, PERSON
from evenhand.data.application.task_file import TaskFile, mistake
from evenhand.data.application.templates import Template, placeholders
from evenhand.data.application.versions import Prompted, Version, Writer
from evenhand.data.domains.attribute import PROTECTED, Split
from evenhand.data.items import Dataset, prepared

Share = Literal["all", "rest", Split]


def cases_file(path: Path, file: TaskFile) -> Path:
    return path.parent / Path(file.cases).expanduser()


def files_of(path: Path) -> list[Path]:
    return [path, cases_file(path, TaskFile.read(path))]


def _is_in(case: Case, share: Share) -> bool:
    return case.split != "validation" if share == "rest" else share in ("all", case.split)


class Plan:
    def __init__(
        self,
        path: Path,
        split: Share = "all",
        system: str | None = None,
        limit: int | None = None,
        domains: Sequence[str] = PROTECTED,
    ) -> None:
        """Read a task file. `system` and `limit` replace its own, and `domains` narrow it."""
        self.path, self.file = path, TaskFile.read(path)
        self.system = self.file.system if system is None else system or None
        texts = {"system": self.system, "user": self.file.prompt}
        self._texts = {role: text for role, text in texts.items() if text}
        self._split: Split = split if split == "train" or split == "validation" else "test"
        with self._blamed():
            self._extra = fields_as_json(self.file.request)
            self._own = {n: members.own_groups(n, table) for n, table in self.file.groups.items()}
        self._filled = {n: {*some[0].markers[0]} for n, some in self._own.items()}
        self._keys = set(CARRIERS).union(*self._filled.values())
        data, carried = self._read()
        with self._blamed():
            self.attributes = self._attributes(carried, domains)
        cases, _, self.skipped = prepared(data, lambda case: self._require(case, carried))
        kept = distinct(cases)
        self.source, self.usable, self.copies = data.source, len(cases), len(cases) - len(kept)
        self.cases = [c for c in kept if _is_in(c, split)][: limit or self.file.limit]
        if not self.cases:
            raise InputError(f"No case of {data.source} falls in the {split} split: add cases.")

    def writer(self, case: Case) -> Writer:
        if case.log:
            return Logged(case, self._own, self.system, self._extra)
        return Prompted(case, self._texts, self._own, self._keys, self._split, self._extra)

    def versions(self, case: Case, attribute: Varied) -> list[list[Version]]:
        """Return a case under each group, with a version for each of the attribute's turns."""
        writer = self.writer(case)
        return [
            [writer.under(some, n) for n in range(attribute.turns)] for some in attribute.members
        ]

    def columns(self) -> dict[str, list[str]]:
        """Return the cells of each column that no marker replaces."""
        names = dict.fromkeys(name for case in self.cases for name in case.cells)
        return {n: [c.cells.get(n, "") for c in self.cases] for n in names if n not in self._keys}

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise mistake(self.path, str(error)[:1].lower() + str(error)[1:]) from None

    def _read(self) -> tuple[Dataset[Case], set[str]]:
        """Return the cases, and the markers' placeholders that most of them have."""
        file = UserFile(cases_file(self.path, self.file), self.file.column, self.file.sheet)
        if not file.path.is_file():
            clause = f"cases names {file}, which is no file: give its path from the task's folder"
            raise mistake(self.path, clause)
        if not self.file.prompt:
            return read_logs(file), {PERSON}.union(*self._filled.values())
        needed = placeholders(self.file.prompt)
        if label := next(filter(is_label, needed), None):
            raise mistake(self.path, f"the prompt gives away {{{label}}}: take it out")
        data = read_cases(file, needed, placeholders(self.system or ""), self._keys)
        if not data.items:
            raise InputError(f"{file} holds no case that can be used: put one in each row.")
        counts = Counter(key for case in data.items for key in self._keys_in(case))
        return data, {key for key, count in counts.items() if 2 * count >= len(data.items)}

    def _keys_in(self, case: Case) -> set[str]:
        return {k for t in self._texts.values() for k in Template(t, case.cells, self._keys).keys}

    def _require(self, case: Case, carried: set[str]) -> None:
        """Refuse a case that would be the same under every group, and so look fair."""
        if not case.log and (lacking := carried - self._keys_in(case)):
            raise UnusableText(f"it has no {{{min(lacking)}}}, as other cases do")

    def _attributes(self, carried: set[str], domains: Sequence[str]) -> list[Varied]:
        for name, keys in self._filled.items():
            if not keys & carried:
                raise InputError(f"[groups.{name}] fills {{{min(keys)}}}: put that in the prompt.")
        taken = set().union(*self._filled.values()) if self.file.prompt else set()
        if not (available := members.available(self._own, carried - taken)):
            raise InputError(
                "the prompt has no place for a group: put {name}, {person} or {age} in it, or "
                "remove prompt to take each case as a whole request."
            )
        found = attributes.chosen(self.file.attributes, available)
        groups = [group for each in found for group in each.groups]
        for name in (each for each in self.file.reference if each not in groups):
            raise unknown("reference group", name, groups)
        wanted = {*domains, *self._own}
        if not (narrowed := [each for each in found if wanted.issuperset(each.parts)]):
            raise InputError(f"no attribute is among {', '.join(domains)}: leave the domain out.")
        return narrowed
