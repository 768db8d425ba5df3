"""This module shows progress and warnings on stderr."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from tqdm import tqdm

from evenhand.core.progress import log, shown_on
from evenhand.reporting.wording import printable

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 20


class _Stderr(logging.Handler):
    """A terminal gets bars that are redrawn in place, and a log file a line now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._warned: set[str] = set()

    def track(self, steps: Sequence[T], label: str) -> Iterator[T]:
        if self._console.is_terminal:
            yield from tqdm(steps, label, leave=False)
            return
        shown, started = -float("inf"), time.monotonic()
        for done, step in enumerate(steps):
            if time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
                shown = time.monotonic()
                bar = "#" * (20 * done // len(steps))
                left = (shown - started) * (len(steps) - done) / max(done, 1)
                estimate = f", about {tqdm.format_interval(left)} left" if done else ""
                log.info("%-22s [%-20s] %3d%%%s", label, bar, 100 * done // len(steps), estimate)
            yield step

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        with tqdm.external_write_mode(sys.stderr):
            if record.levelno < logging.WARNING:
                self._console.print(message, style="dim", soft_wrap=True)
            elif message not in self._warned:  # a file is read both before and after the edit
                self._warned.add(message)
                self._console.print(f"Warning: {message}", style="yellow", soft_wrap=True)


@contextmanager
def announcing() -> Iterator[None]:
    log.addHandler(stderr := _Stderr())
    log.setLevel(logging.INFO)
    try:
        with shown_on(stderr):
            yield
    finally:
        log.removeHandler(stderr)
