"""Timing each step of a fit."""

import time
from collections.abc import Callable, Iterator, Sequence


class Stopwatch:
    """Stands in for the progress bar, and so sees where each step starts and ends."""

    def __init__(self, between: Callable[[], object] = lambda: None) -> None:
        """`between` is called after each step, off the clock."""
        self.seconds: dict[str, list[float]] = {}
        self._between = between

    def track(self, steps: Sequence, label: str) -> Iterator:
        for step in steps:
            started = time.perf_counter()
            yield step
            self.seconds.setdefault(label, []).append(time.perf_counter() - started)
            self._between()
