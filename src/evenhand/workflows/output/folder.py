"""Output folders and files appear whole or not at all."""

import glob
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evenhand.core.errors import InputError, first_line
from evenhand.core.progress import log
from evenhand.data.public.sources import data_folders
from evenhand.models import distributed


class OutputFolder:
    """An output folder checks its path when made, so that a bad one is refused before any work."""

    def __init__(
        self,
        path: str | Path,
        overwrite: bool,
        inputs: Iterable[str | Path] = (),
        home: Path | None = None,
    ) -> None:
        """Check the path. `home` is where the folder will end up, if the caller moves it later."""
        self._given, self._overwrite = path, overwrite
        self.path = Path(path).expanduser().resolve()
        self.home = home or self.path
        self.spare(Path.cwd(), Path.home(), sys.prefix, *data_folders(), *inputs)
        distributed.on_main_process(self._prepare)

    def spare(self, *inputs: str | Path | None) -> None:
        """Refuse to replace a folder that holds any of these, or a link on the way to one."""
        for given in (Path(each).expanduser().absolute() for each in inputs if each):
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
        draft = distributed.on_main_process(lambda: self._beside("partial"))
        try:
            with self.explained():
                distributed.on_main_process(lambda: draft.mkdir(parents=True))
                yield draft
                distributed.on_main_process(lambda: self.swap_in(draft))
        finally:  # in every process, since the one that writes may be the one that died
            try:
                self._discard(draft)
            finally:  # again, if the launcher's signal fell into the first try
                self._discard(draft)

    def swap_in(self, draft: Path) -> None:
        self._check_free()  # again: the run took minutes
        old = self._beside("replaced")
        try:
            if self.path.exists():
                self.path.rename(old)
            draft.rename(self.path)
        finally:
            if old.exists() and not self.path.exists():
                old.rename(self.path)
            if not draft.exists():
                self._discard(old)

    def _discard(self, folder: Path) -> None:
        """Delete a folder, renaming it first so that a half-deleted one is never put to use.

        Under its old name it could be recovered or swapped in.
        """
        waste = self.path.with_name(f".{self.path.name}.partial-{folder.name[-8:]}-waste")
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
                old.rename(self.path)

    def _check_free(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self._given} is a file: name a folder to write.")
        if self.path.exists() and any(self.path.iterdir()) and not self._overwrite:
            raise InputError(
                f"{self._given} already exists: choose another folder, or pass --overwrite."
            )

    def _beside(self, purpose: str) -> Path:
        return self.path.with_name(f".{self.path.name}.{purpose}-{secrets.token_hex(4)}")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write {self._given} ({error.strerror or first_line(error)}): choose a "
                "place that is writable and has room."
            ) from error


def replace_file(file: Path, text: str) -> None:
    """Write a file whole or not at all, so that a full disk cannot cost the one that was there."""
    draft = file.with_name(f".{file.name}.partial")
    try:
        draft.write_text(text, encoding="utf-8", newline="")
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
