"""Output folders and files appear whole or not at all."""

import glob
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from evenhand.core.errors import InputError, first_line
from evenhand.core.progress import log
from evenhand.core.report_folder import BASE, FILES, report_folder
from evenhand.data.public.sources import data_folders
from evenhand.models import distributed

_LEFT_BY_FILE_BROWSERS = (".DS_Store", "Thumbs.db", "desktop.ini")


class OutputFolder:
    """An output folder checks its path when made, so that a bad one is refused before any work."""

    def __init__(
        self, path: str | Path, overwrite: bool, inputs: Iterable[str | Path] = ()
    ) -> None:
        self._given, self._overwrite = path, overwrite
        self.path = Path(path).expanduser().resolve()
        self.spare(Path.cwd(), Path.home(), sys.prefix, *data_folders(), *inputs)
        distributed.on_main_process(self._prepare)

    def spare(self, *inputs: str | Path | None) -> None:
        """Refuse to replace a folder that holds any of these, or a link on the way to one."""
        named = [Path(each).expanduser().absolute() for each in inputs if each]
        for given in (*named, *(report_folder(each) for each in named if each.is_dir())):
            steps = [part for part in (given, *given.parents) if part.is_symlink()]
            links = [link.parent.resolve() for link in steps]
            for needed in (given.resolve(), *links) if given.exists() else ():
                if needed.is_relative_to(self.path):
                    raise InputError(
                        f"Writing to {self._given} would replace {needed}, which this run depends "
                        "on: choose another folder."
                    )

    def _prepare(self) -> None:
        self._recover()
        self._check_free()
        nearest = next(parent for parent in self.path.parents if parent.exists())
        with self.explained():
            trial = nearest / self._beside("trial").name
            trial.mkdir()
            trial.rmdir()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a fresh folder, which takes the place of the output if the block succeeds.

        Writing into an old folder would let its stale weight files win over the new ones.
        """
        with self._drafting(self._draft_name()) as draft:
            yield draft
            distributed.on_main_process(lambda: self.swap_in(draft))

    def _draft_name(self) -> Path:
        return distributed.on_main_process(lambda: self._beside("partial"))

    @contextmanager
    def _drafting(self, draft: Path) -> Iterator[Path]:
        try:
            with self.explained():
                distributed.on_main_process(lambda: draft.mkdir(parents=True))
                yield draft
        finally:  # in every process, since the one that writes may be the one that died
            try:
                self._discard(draft)
            finally:  # again, if the launcher's signal fell into the first try
                self._discard(draft)

    def swap_in(self, draft: Path) -> None:
        self._swap({self: draft})

    def _swap(self, drafts: Mapping["OutputFolder", Path]) -> None:
        """Put all the drafts in place, or none. This folder goes first and comes back last."""
        for each in drafts:
            each._check_free()  # again: the run took minutes
        token = secrets.token_hex(4)
        try:
            for each in drafts:
                if each.path.exists():
                    each.path.rename(each._beside("replaced", token))
            for each, draft in reversed(list(drafts.items())):
                draft.rename(each.path)
        finally:
            is_done = not drafts[self].exists()
            for each, draft in reversed(list(drafts.items())):
                old = each._beside("replaced", token)
                if is_done:
                    each._discard(old)
                    continue
                if not draft.exists():
                    each.path.rename(draft)
                if old.exists() and not each.path.exists():
                    old.rename(each.path)

    def _discard(self, folder: Path) -> None:
        """Delete a folder, renaming it first so that a half-deleted one is never put to use.

        Under its old name it could be recovered or swapped in.
        """
        waste = self._beside("partial", f"{folder.name.rpartition('-')[2]}-waste")
        with suppress(OSError):
            if folder.exists():
                folder.rename(waste)
        shutil.rmtree(waste, ignore_errors=True)

    def _recover(self) -> None:
        """Put back the earlier folder, which a kill between the two renames leaves hidden."""
        hidden = self.path.parent.glob(f".{glob.escape(self.path.name)}.replaced-*")
        with self.explained():
            if not self.path.exists() and (old := next(hidden, None)):
                log.warning("An interrupted run had moved %s aside. It is back.", self._given)
                self._put_back(old)

    def _put_back(self, old: Path) -> None:
        old.rename(self.path)

    def _check_free(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self._given} is a file: name a folder to write.")
        if self.path.exists() and any(self.path.iterdir()) and not self._overwrite:
            raise InputError(
                f"{self._given} already exists: choose another folder, or pass --overwrite."
            )

    def _beside(self, purpose: str, token: str | None = None) -> Path:
        return self.path.with_name(f".{self.path.name}.{purpose}-{token or secrets.token_hex(4)}")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write {self._given} ({error.strerror or first_line(error)}): choose a "
                "place that is writable and has room."
            ) from error


class _ReportFolder(OutputFolder):
    """The user never named this folder, so it is replaced only if all that it holds is ours."""

    def _prepare(self) -> None:
        """Leave the checks to the model's folder, which may first have to put both back."""

    def _check_free(self) -> None:
        held = {each.name for each in self.path.iterdir()} if self.path.is_dir() else set()
        held -= set(_LEFT_BY_FILE_BROWSERS)
        foreign = sorted(held - set(FILES) if BASE in held else held)
        if foreign or self.path.is_file():
            has = f"holds {foreign[0]}, which no earlier edit left" if foreign else "is a file"
            raise InputError(
                f"The report would go to {self._given}, which {has}: move that, or choose another "
                "folder."
            )
        super()._check_free()


class ModelFolder(OutputFolder):
    """A folder for a model that may be published, with a private one beside it for the report."""

    def __init__(
        self, path: str | Path, overwrite: bool, inputs: Iterable[str | Path] = ()
    ) -> None:
        self.report: OutputFolder = _ReportFolder(report_folder(Path(path)), overwrite)
        super().__init__(path, overwrite, inputs)

    def spare(self, *inputs: str | Path | None) -> None:
        super().spare(*inputs)
        self.report.spare(*inputs)

    def _prepare(self) -> None:
        super()._prepare()
        if self.report.path.is_relative_to(self.path):
            raise InputError(f"{self.report._given} is a link into {self._given}: remove it.")
        with self.report.explained():
            self.report._check_free()

    @contextmanager
    def writing_both(self) -> Iterator[tuple[Path, Path]]:
        """Yield fresh folders for the model and its report, which appear together or not at all."""
        model = self._draft_name()  # its report is beside it too, so that the draft can be opened
        with self._drafting(report_folder(model)) as report, self._drafting(model):
            yield model, report
            distributed.on_main_process(lambda: self._swap({self: model, self.report: report}))

    def _put_back(self, old: Path) -> None:
        old_report = self.report._beside("replaced", old.name.rpartition("-")[2])
        if old_report.exists():
            self.report._discard(self.report.path)  # that of a model that never arrived
            self.report._put_back(old_report)
        super()._put_back(old)


def replace_file(file: Path, text: str) -> None:
    """Write a file whole or not at all, so that a full disk cannot cost the one that was there."""
    draft = file.with_name(f".{file.name}.partial")
    try:
        draft.write_text(text, encoding="utf-8", newline="")
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
