"""This module shows progress and warnings on stderr."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

from evenhand.core.progress import log, shown_on
from evenhand.reporting.wording import printable

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 20


class _Bars:
    """This display redraws progress bars in place, for a terminal."""

    def __init__(self, console: Console) -> None:
        self.progress = Progress(console=console, transient=True, redirect_stdout=False)

    def track(self, steps: Sequence[T], label: str) -> Iterator[T]:
        self.progress.start()
        task = self.progress.add_task(label, total=len(steps))
        try:
            for step in steps:
                yield step
                self.progress.advance(task)
        finally:
            self.progress.remove_task(task)
            if not self.progress.tasks:
                self.progress.stop()


class _Lines:
    """This display writes a line of progress now and then, for a log file."""

    def track(self, steps: Sequence[T], label: str) -> Iterator[T]:
        shown = -float("inf")
        for done, step in enumerate(steps):
            if time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
                shown = time.monotonic()
                bar = "#" * (20 * done // len(steps))
                log.info("%-22s [%-20s] %3d%%", label, bar, 100 * done // len(steps))
            yield step


class _Messages(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        if record.levelno < logging.WARNING:
            self._console.print(message, style="dim")
        elif message not in self._warned:  # a file is read both before and after the edit
            self._warned.add(message)
            self._console.print(f"Warning: {message}", style="yellow")


@contextmanager
def announcing() -> Iterator[None]:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    handler, bars = _Messages(console), _Bars(console)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with shown_on(bars if console.is_terminal else _Lines()):
            yield
    finally:
        if console.is_terminal:
            bars.progress.stop()
        log.removeHandler(handler)
