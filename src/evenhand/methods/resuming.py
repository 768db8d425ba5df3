"""This module keeps a fit's state on disk, so that an interrupted fit can resume."""

import hashlib
import pickle
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

import torch

from evenhand.core.errors import DivergenceError, GuardError, first_line
from evenhand.core.progress import log, track
from evenhand.models import distributed

T = TypeVar("T")

FORMAT = 1
_SECONDS_APART = 60.0
_WORK_PER_WRITE = 20


@dataclass
class Checkpoints:
    """This context manager owns the folder of checkpoints from which a run's fits resume."""

    folder: Path
    every: float | None = None
    """Checkpoints lie this many seconds apart.

    Unset, it is a minute, or more if writing is slow.
    """
    files: list[Path] = field(default_factory=list)

    def pause(self, seconds_to_write: float = 0) -> float:
        if self.every is not None:
            return self.every
        return max(_SECONDS_APART, _WORK_PER_WRITE * seconds_to_write)

    def file(self, identity: str) -> Path:
        """Return the path of the checkpoint for the fit with this `identity`.

        `identity` is all that decides the steps, so no other fit's state is ever read.
        """
        self.files.append(self.folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.pt")
        return self.files[-1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Delete the checkpoints, unless another run could go on from them."""
        if error is not None and not isinstance(error, DivergenceError):
            if any(file.exists() for file in self.files):
                how = "with other limits " * isinstance(error, GuardError)
                log.warning("The fit so far is in %s. Repeat the run %sto go on.", self.folder, how)
            return
        with suppress(OSError):  # the folder may hold more, or never have been made
            for file in self.files:
                file.unlink(missing_ok=True)
                file.with_suffix(".partial").unlink(missing_ok=True)
            self.folder.rmdir()


@dataclass
class Resumer:
    """A resumer saves and restores one method's steps.

    Without checkpoints, it only shows progress.
    """

    checkpoints: Checkpoints | None = None
    identity: str = ""
    earlier_seconds: float = 0.0

    def steps(
        self, items: Iterable[T], count: int, label: str, /, **parts: Any
    ) -> Iterator[tuple[int, T]]:
        """Yield the first `count` items with their numbers, less those an earlier run has done.

        `parts` are all that a step changes: dicts of plain data, or objects with `state_dict` and
        `load_state_dict`. Skipped items are still drawn, so a seeded source stays in step.
        """
        numbered = zip(track(range(count), label), items, strict=False)
        if self.checkpoints is None:
            yield from numbered
            return
        file, done, seconds = self.checkpoints.file(self.identity + label), 0, 0.0
        if stored := distributed.on_main_process(lambda: _read(file)):
            done, seconds = stored["steps"], stored["seconds"]
            log.info("Resuming after step %d of %d", done, count)
            _restore(stored, parts)
            self.earlier_seconds += seconds
        del stored
        started = time.perf_counter()
        due = started + self.checkpoints.pause()
        for step, item in numbered:
            if step < done:
                continue
            yield step, item
            now = time.perf_counter()
            # The last too, or a kill in validation or in a later method would cost steps.
            if distributed.is_main_process() and (
                now >= due or (step + 1 == count and file.exists())
            ):
                _write(file, {"steps": step + 1, "seconds": seconds + now - started}, parts)
                due = now + self.checkpoints.pause(time.perf_counter() - now)


def _write(file: Path, progress: Mapping[str, Any], parts: Mapping[str, Any]) -> None:
    states = {name: p if isinstance(p, dict) else p.state_dict() for name, p in parts.items()}
    random = [torch.get_rng_state()]
    random += [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
    draft = file.with_suffix(".partial")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.save({"format": FORMAT, **progress, "random": random, "parts": states}, draft)
        draft.replace(file)
    except (OSError, RuntimeError):  # the second is how a full disk shows here
        log.warning("Cannot write a checkpoint in %s. The fit goes on without.", file.parent)
        with suppress(OSError):
            draft.unlink()


def _read(file: Path) -> dict[str, Any] | None:
    if not file.exists():
        return None
    try:
        stored: dict[str, Any] = torch.load(file, map_location="cpu", weights_only=True)
        if stored["format"] != FORMAT:
            raise ValueError(f"it has format {stored['format']}")
    except (EOFError, KeyError, OSError, RuntimeError, ValueError, pickle.PickleError) as error:
        log.warning("Cannot read %s (%s), so the fit starts afresh.", file, first_line(error))
        return None
    return stored


def _restore(stored: Mapping[str, Any], parts: Mapping[str, Any]) -> None:
    for name, part in parts.items():
        (part.update if isinstance(part, dict) else part.load_state_dict)(stored["parts"][name])
    torch.set_rng_state(stored["random"][0])
    if stored["random"][1:] and torch.cuda.is_initialized():
        torch.cuda.set_rng_state(stored["random"][1])
