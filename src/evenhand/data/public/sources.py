"""Public data: read from `EVENHAND_DATA` or the cache, else downloaded. Always checksummed."""

import csv
import json
import os
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pooch

from evenhand.core.errors import InputError
from evenhand.core.progress import only_warnings

_HOST = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = (4, 30)  # to connect, and between two packets
_RETRIES = 2


@dataclass(frozen=True)
class Source:
    """A public data set, pinned to a commit, with the checksum of each file."""

    repository: str
    commit: str
    upstream: str
    folder: str
    credit: str
    licence: str
    files: dict[str, str]
    on_request: bool = False
    """Whether `evenhand fetch` gets it only by name, because it is large or rarely needed."""
    needs: Sequence[str] = ()
    """The sources without which this one cannot be read."""

    def cited(self, title: str) -> str:
        return f"{title} ({self.credit}; {self.licence})"

    def fetch(self) -> list[Path]:
        return [self.path(name) for name in self.files]

    def path(self, name: str) -> Path:
        """Return the local path of a file, downloading it first if need be."""
        address = "/".join(filter(None, [_HOST, self.repository, self.commit, self.upstream, name]))
        own = os.environ.get("EVENHAND_DATA")
        if own and (given := Path(own).expanduser() / self.folder / name).is_file():
            if pooch.file_hash(given) != self.files[name]:  # pooch would write over it
                raise InputError(f"{given} is truncated or altered: replace it with {address}.")
            return given
        cached = cache_folder() / self.folder / name
        problem = "is truncated or altered" if cached.exists() else "is missing"
        fix = f"save {address} as {cached}, or as {self.folder}/{name} under $EVENHAND_DATA"
        try:
            registry, urls = {name: self.files[name]}, {name: address}
            store = pooch.Pooch(cached.parent, "", registry, urls, retry_if_failed=_RETRIES)
            with only_warnings(pooch.get_logger()):
                store.fetch(name, downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS))
        except OSError as error:
            raise InputError(
                f"{name} {problem} and could not be downloaded ({type(error).__name__}): {fix}."
            ) from error
        except ValueError as error:
            raise InputError(f"The download of {name} has the wrong checksum: {fix}.") from error
        return cached

    def rows(self, name: str, **dialect: Any) -> Iterator[Any]:
        """Yield the rows of a JSONL file, or of a table with a header."""
        with self.path(name).open(encoding="utf-8", newline="") as file:
            is_json = name.endswith(".jsonl")
            yield from map(json.loads, file) if is_json else csv.DictReader(file, **dialect)


def data_folders() -> list[Path]:
    """Return the folders from which public data may be read."""
    roots = [cache_folder(), *map(Path, filter(None, [os.environ.get("EVENHAND_DATA")]))]
    return [root / source.folder for root in roots for source in SOURCES.values()]


def cache_folder() -> Path:
    return Path(os.environ.get("EVENHAND_CACHE") or pooch.os_cache("evenhand")).expanduser()


_LISTED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
SOURCES = {name: Source(**entry) for name, entry in _LISTED.items()}
