"""Progress and warnings. The library announces them, and the command or a notebook draws them."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeVar

T = TypeVar("T")

log = logging.getLogger("evenhand")


class Display(Protocol):
    def track(self, steps: Sequence[T], label: str) -> Iterator[T]: ...


class _Notebook:
    """This display draws bars in a notebook's cell, and nothing anywhere else."""

    def track(self, steps: Sequence[T], label: str) -> Iterator[T]:
        if "ipykernel" not in sys.modules:
            return iter(steps)
        from tqdm.auto import tqdm

        return iter(tqdm(steps, label, leave=False, delay=1))


_UNLESS_TOLD = _Notebook()
_display: ContextVar[Display | None] = ContextVar("display", default=_UNLESS_TOLD)


def track(steps: Sequence[T], label: str | None) -> Iterator[T]:
    """Iterate over `steps`, under a progress bar if there is a label and someone is watching."""
    display = _display.get()
    return display.track(steps, label) if display and label else iter(steps)


@contextmanager
def shown_on(display: Display | None) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


@contextmanager
def only_warnings(logger: logging.Logger) -> Iterator[None]:
    """Quieten another library's logger for the length of the block."""
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
