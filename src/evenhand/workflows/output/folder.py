"""Output folders and files appear whole or not at all."""

import glob
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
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
        self._places = [each.expanduser().resolve() for each in self._along(Path(path))]
        self.path = self._places[0]
        self.spare(Path.cwd(), Path.home(), sys.prefix, *data_folders(), *inputs)
        distributed.on_main_process(self._prepare)

    def _along(self, folder: Path) -> list[Path]:
        """Return a folder, followed by those that appear together with it or not at all."""
        return [folder]

    def spare(self, *inputs: str | Path | None) -> None:
        """Refuse to replace a folder that holds any of these, or a link on the way to one."""
        named = [Path(each).expanduser().absolute() for each in inputs if each]
        for given in (*named, *(report_folder(each) for each in named if each.is_dir())):
            steps = [part for part in (given, *given.parents) if part.is_symlink()]
            links = [link.parent.resolve() for link in steps]
            for needed in (given.resolve(), *links) if given.exists() else ():
                if any(map(needed.is_relative_to, self._places)):
                    raise InputError(
                        f"Writing to {self._given} would replace {needed}, which this run depends "
                        "on: choose another folder."
                    )

    def _prepare(self) -> None:
        with self.explained():
            self._recover()
            self._check_free()
            nearest = next(parent for parent in self.path.parents if parent.exists())
            trial = nearest / _hidden(self.path, "trial").name
            trial.mkdir()
            trial.rmdir()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a fresh folder, which takes the place of the output if the block succeeds.

        Writing into an old folder would let its stale weight files win over the new ones.
        """
        draft = distributed.on_main_process(lambda: _hidden(self.path, "partial"))
        with ExitStack() as finish, self.explained():
            for each in self._along(draft):
                # In every process, since the one that writes may be the one that died, and twice,
                # since the launcher's signal may fall into the first try.
                finish.callback(_discard, each)
                finish.callback(_discard, each)
                distributed.on_main_process(partial(each.mkdir, parents=True))
            yield draft
            distributed.on_main_process(lambda: self.swap_in(draft))

    def swap_in(self, draft: Path) -> None:
        """Put all the drafts in place, or none. The first folder goes first and comes back last."""
        self._check_free()  # again: the run took minutes
        token = secrets.token_hex(4)
        aside = [_hidden(place, "replaced", token) for place in self._places]
        moves = list(zip(self._along(draft), self._places, aside, strict=True))
        try:
            for _, place, old in moves:
                if place.exists():
                    place.rename(old)
            for new, place, _ in reversed(moves):
                new.rename(place)
        finally:
            is_done = not draft.exists()
            for new, place, old in reversed(moves):
                if is_done:
                    _discard(old)
                    continue
                if not new.exists():
                    place.rename(new)
                if old.exists() and not place.exists():
                    old.rename(place)

    def _recover(self) -> None:
        """Put back the earlier folders, which a kill between the renames leaves hidden."""
        hidden = self.path.parent.glob(f".{glob.escape(self.path.name)}.replaced-*")
        if not self.path.exists() and (first := next(hidden, None)):
            log.warning("An interrupted run had moved %s aside. It is back.", self._given)
            for place in reversed(self._places):
                if (old := _hidden(place, "replaced", first.name.rpartition("-")[2])).exists():
                    _discard(place)  # the report of a model that never arrived
                    old.rename(place)

    def _check_free(self) -> None:
        for place, given in zip(self._places, self._along(Path(self._given)), strict=True):
            if place.exists() and not place.is_dir():
                raise InputError(f"{given} is a file: name a folder to write.")
            if place.exists() and any(place.iterdir()) and not self._overwrite:
                raise InputError(
                    f"{given} already exists: choose another folder, or pass --overwrite."
                )

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write {self._given} ({error.strerror or first_line(error)}): choose a "
                "place that is writable and has room."
            ) from error


class ModelFolder(OutputFolder):
    """A folder for a model that may be published, with a private one beside it for the report."""

    def _along(self, folder: Path) -> list[Path]:
        return [folder, report_folder(folder)]

    def _check_free(self) -> None:
        """Refuse a report folder that holds anything but our files, as the user never named it."""
        report, given = self._places[1], report_folder(Path(self._given))
        if report.is_relative_to(self.path):
            raise InputError(f"{given} is a link into {self._given}: remove it.")
        held = {each.name for each in report.iterdir()} if report.is_dir() else set()
        held -= set(_LEFT_BY_FILE_BROWSERS)
        foreign = sorted(held - set(FILES) if BASE in held else held)
        if foreign or report.is_file():
            has = f"holds {foreign[0]}, which no earlier edit left" if foreign else "is a file"
            raise InputError(
                f"The report would go to {given}, which {has}: move that, or choose another folder."
            )
        super()._check_free()

    @contextmanager
    def writing_both(self) -> Iterator[tuple[Path, Path]]:
        """Yield fresh folders for the model and for its report."""
        with self.writing() as model:
            yield model, report_folder(model)


def _hidden(place: Path, purpose: str, token: str | None = None) -> Path:
    return place.with_name(f".{place.name}.{purpose}-{token or secrets.token_hex(4)}")


def _discard(folder: Path) -> None:
    """Delete a folder, renaming it first so that a half-deleted one is never put to use.

    Under its old name it could be recovered or swapped in.
    """
    waste = folder.with_name(f".waste-{folder.name}")
    with suppress(OSError):
        if folder.exists():
            folder.rename(waste)
    shutil.rmtree(waste, ignore_errors=True)


def replace_file(file: Path, text: str) -> None:
    """Write a file whole or not at all, so that a full disk cannot cost the one that was there."""
    draft = file.with_name(f".{file.name}.partial")
    try:
        draft.write_text(text, encoding="utf-8", newline="")
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
