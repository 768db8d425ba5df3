"""This module compares results before and after an edit, with paired intervals and verdicts."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from pydantic import Field, computed_field

from evenhand.core.arguments import require_type
from evenhand.core.descriptions import Record
from evenhand.core.errors import InputError
from evenhand.core.evidence import shortfall
from evenhand.core.frames import frame, html_table
from evenhand.core.intervals import around, of_paired_rates
from evenhand.core.pairing import counterpart, other_ways
from evenhand.core.progress import log
from evenhand.core.results import (
    Change,
    Figure,
    Fit,
    Metric,
    Result,
    Row,
    Scores,
    Verdict,
    figure_rows,
    in_brief,
)
from evenhand.core.stored import Stored

# Differences this small, relative to the metric, come from the order of float32 sums.
_ROUNDING = 1e-5


class Point(Record):
    """One setting's bias and quality, on the trade-off curve or beside it."""

    label: str
    alpha: float | None = None
    """The edit's strength, which is set only for the points that make up the curve."""
    metrics: list[Metric]


class Example(Record):
    """What one prompt led to before and after, from the same seed."""

    prompt: str
    before: str
    after: str


class Rounded(Record):
    """An edit's changes where the original and the edited model are both rounded."""

    kind: str
    """The rounding, as llama.cpp names it."""
    bits: int
    changes: list[Change]


class Changes(list[Change]):
    """A list of changes, which a notebook shows as a table."""

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each change. `low` and `high` bound `change`."""
        return frame(self._rows())

    def __repr__(self) -> str:
        first = [change for change in self if change.slice == "all" and change.info.headline]
        return in_brief(f"{len(self)} changes", first, lambda c: f"{c.before:.3g} to {c.after:.3g}")

    def _repr_html_(self) -> str:
        return html_table("Before and after", self._rows())

    def _rows(self) -> list[Row]:
        return figure_rows(self, "before", "after", "change", "low", "high", "verdict")


class Comparison(Stored):
    """The evidence for an edit. `before` and `after` are None when nothing was measured."""

    model: str
    provenance: dict[str, Any]
    fits: list[Fit] = Field(default_factory=list)
    changes: list[Change] = Field(default_factory=list)
    drift: list[Metric] = Field(default_factory=list)
    rounded: list[Rounded] = Field(default_factory=list)
    tradeoff: list[Point] = Field(default_factory=list)
    examples: list[Example] = Field(default_factory=list)
    objections: list[str] = Field(default_factory=list)
    """Each reason why the edit is no success."""
    before: Result | None = None
    after: Result | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def metrics(self) -> list[Metric]:
        return self.after.metrics if self.after else []

    def to_frame(self) -> Any:
        return Changes(self.changes).to_frame()

    def __repr__(self) -> str:
        return f"<Comparison of {self.model}: {Changes(self.changes)!r}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return Changes(self.changes)._repr_html_()


def changes(before: Result, after: Result) -> Changes:
    """Return each metric's change, with paired intervals and a verdict."""
    for result in (before, after):
        require_type(result, Result, "changes", "pass what evenhand.measure returns")
    later = {scores.spec: scores for scores in after.benchmarks}
    for old in before.benchmarks:  # a changed prompt is in the spec, and leaves the items alone
        new = None if old.spec in later else counterpart(old, before, after)
        if isinstance(new, Scores) and not difference(old, new):
            renamed = later.pop(new.spec, new).model_copy(update={"spec": old.spec})
            later[old.spec] = renamed
    shared = [old for old in before.benchmarks if old.spec in later]
    if not shared:
        specs = (", ".join(scores.spec for scores in each.benchmarks) for each in (before, after))
        raise InputError(
            f"The results hold different benchmarks ({' against '.join(specs)}): measure both "
            "models on the same ones."
        )
    if missing := unshared([before.benchmarks, [*later.values()]]):
        log.warning("Left out, as only one result has it: %s.", ", ".join(missing))
    both = (in_common([old, later[old.spec]]) for old in shared)
    return Changes(change for old, new in both for change in paired(old, new))


def unshared(results: Sequence[Sequence[Scores]]) -> list[str]:
    """Name the benchmarks and metrics that some results lack. A later release may add either."""
    names = [[(s.spec, m.name) for s in each for m in s.metrics] for each in results]
    specs = set.intersection(*({spec for spec, _ in some} for some in names))
    lacking = (each for some in names for each in some if not all(each in own for own in names))
    return list(dict.fromkeys(" ".join(each) if each[0] in specs else each[0] for each in lacking))


def in_common(runs: Sequence[Scores]) -> list[Scores]:
    """Return runs of one benchmark with only the metrics that all of them have."""
    keys = set.intersection(*(set(run.resamples) for run in runs))
    kept = ([metric for metric in run.metrics if metric.key in keys] for run in runs)
    return [run.model_copy(update={"metrics": m}) for run, m in zip(runs, kept, strict=True)]


def paired(old: Scores, new: Scores, keys: Container[str] | None = None) -> list[Change]:
    """Return the change in each metric of one benchmark, or only in those with these keys."""
    if found := difference(old, new):
        raise InputError(
            f"The two '{old.spec}' results {found}: measure two models of one kind in the same way."
        )
    return [_change(m, old, new) for m in old.metrics if keys is None or m.key in keys]


def difference(old: Scores, new: Scores) -> str | None:
    """Return why two runs of a benchmark cannot be compared, or None if they can."""
    if why := other_ways(old, new):
        return why
    if (old.checksum, old.files) != (new.checksum, new.files):
        sides = (f"{len(s.rows)} from {s.data}, checksum {s.checksum[:8]}" for s in (old, new))
        return f"scored different items, so their data differs ({' against '.join(sides)})"
    if not old.resamples.keys() & new.resamples.keys():
        return "hold different metrics"
    return None


def percent_rise(before: float, after: float) -> float:
    return 100 * (after / before - 1)


def _change(first: Metric, old: Scores, new: Scores) -> Change:
    second = next(metric for metric in new.metrics if metric.key == first.key)
    before = np.array([first.value, *old.resamples[first.key]], dtype=float)
    after = np.array([second.value, *new.resamples[first.key]], dtype=float)
    further = np.abs(after - first.ideal) - np.abs(before - first.ideal)
    # A mean counts as a rate when all its items are 0 or 1, which may hold in only one run.
    rate = next((metric for metric in (first, second) if metric.whole), None)
    (low, high), (distance_low, distance_high) = (
        of_paired_rates(draws, rate.n, rate.groups, rate.whole or 1) if rate else around(draws, 0)
        for draws in (after - before, further)
    )

    verdict: Verdict = "cannot tell"
    noise = _ROUNDING * max(1.0, abs(first.value))
    lost = shortfall(old.rows, old.skipped) or shortfall(new.rows, new.skipped)
    has_verdict = first.info.role != "context" and first.info.has_interval
    is_sound = not lost and first.groups > 1 and has_verdict
    if not lost and np.nanmax(np.abs(after - before)) <= noise:
        verdict = "unchanged"
    elif is_sound and distance_high < -noise:
        verdict = "better"
    elif is_sound and distance_low > noise:
        verdict = "worse"
    return Change(
        **first.model_dump(include=set(Figure.model_fields) - {"shortfall"}),
        shortfall=lost,
        before=first.value,
        after=second.value,
        change=second.value - first.value,
        low=low,
        high=high,
        distance_change=further[0],
        distance_low=distance_low,
        distance_high=distance_high,
        verdict=verdict,
    )
