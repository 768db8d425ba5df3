"""A model's files, in a folder or on the Hub."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.utils.tqdm import disable_progress_bars

from evenhand.core.errors import first_line
from evenhand.core.progress import log
from evenhand.core.report_folder import report_folder
from evenhand.models.needed_files import TO_FETCH

_MARKS_OF_OUTPUT = ("recipe.toml", "report.html")


@dataclass(frozen=True)
class Repository:
    """A local folder or a Hub repository that holds a model's files."""

    name: str
    folder: Path
    """The local folder with its files. For a Hub repository, it holds those downloaded so far."""
    commit: str | None
    """The Hub commit, or None for a local folder."""

    @classmethod
    def holding(cls, name: str, file: str, revision: str | None) -> "Repository | None":
        """Return the folder or Hub repository called `name`, if it has this file."""
        if (folder := Path(name).absolute()).is_dir():
            return cls(name, folder, None) if (folder / file).is_file() else None
        with suppress(EntryNotFoundError):  # on the Hub or, when offline, in its cache
            with disable_progress_bars():
                found = Path(huggingface_hub.hf_hub_download(name, file, revision=revision))
            return cls(name, found.parent.absolute(), found.parent.name)
        return None

    @staticmethod
    def named(name: str | Path, file: str, revision: str | None) -> "Repository | None":
        """Do as `holding` for a name that a user gave. A path is never sent to the Hub."""
        if (path := Path(name).expanduser()).is_dir():
            return Repository.holding(str(path), file, revision)
        if isinstance(name, Path) or path.exists() or path.is_absolute() or name.startswith("."):
            return None
        return None if path.suffix.lower() == ".gguf" else Repository.holding(name, file, revision)

    @property
    def hub_name(self) -> str:
        """Return the name of its repository, if it is on the Hub."""
        return self.name

    def has(self, file: str) -> bool:
        """Tell whether it has a file, which is then in `folder`."""
        return self.holding(self.name, file, self.commit) is not None

    def named_files(self) -> dict[str, Path]:
        """Return its files by relative path, after downloading those that a copy may need."""
        if self.commit:
            try:
                with disable_progress_bars():
                    huggingface_hub.snapshot_download(
                        self.name, revision=self.commit, allow_patterns=list(TO_FETCH)
                    )
            except Exception as error:  # the network's own kinds too; a finished fit is worth more
                log.warning(
                    "Not all files of %s could be fetched (%s), so the copy may lack its licence.",
                    *(self.name, first_line(error)),
                )
        return {file.relative_to(self.folder).as_posix(): file for file in self.files()}

    def files(self) -> Iterator[Path]:
        """Yield its files on this machine, less hidden folders, other models and other results."""
        for root, folders, names in os.walk(self.folder):
            folders[:] = sorted(name for name in folders if _is_a_part(Path(root, name)))
            yield from (file for name in sorted(names) if (file := Path(root, name)).is_file())

    def card(self) -> dict[str, Any]:
        """Return the metadata at the top of its README, if it has any."""
        with suppress(Exception):  # a card that is missing or no valid YAML says nothing
            if self.has("README.md"):
                return huggingface_hub.metadata_load(self.folder / "README.md") or {}
        return {}


def _is_a_part(folder: Path) -> bool:
    is_a_model = (folder / "config.json").exists() and (folder / "tokenizer_config.json").exists()
    is_a_model &= any(folder.glob("*model*.safetensors"))
    is_an_environment = (folder / "pyvenv.cfg").exists() or folder.name == "__pycache__"
    is_output = any((folder / name).exists() for name in _MARKS_OF_OUTPUT)
    is_output |= report_folder(folder).is_dir()
    return not (folder.name.startswith(".") or is_a_model or is_an_environment or is_output)
