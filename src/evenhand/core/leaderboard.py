"""Several results side by side, on the benchmarks and items that all of them have."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pydantic import Field

from evenhand.core.comparison import in_common, paired
from evenhand.core.descriptions import Record
from evenhand.core.errors import InputError
from evenhand.core.pairing import counterpart
from evenhand.core.results import Change, Fit, Metric, Result, Scores
from evenhand.core.stored import Stored


@dataclass(frozen=True)
class Run:
    """One model's result on a leaderboard, with the fits that made the model."""

    label: str
    result: Result
    fits: Sequence[Fit] = ()
    against: int | None = None
    """The index of the run that this one is measured against, or None for a reference run."""


class LeaderboardRow(Record):
    """One row of the leaderboard. Its three lists of figures share one order in every row."""

    label: str
    model: str
    methods: list[str]
    seconds: float | None
    """The time that fitting took, or None if nothing was fitted."""
    against: str | None
    metrics: list[Metric]
    changes: list[Change]
    """Each metric's change from the row named by `against`. It is empty without such a row."""
    from_best: list[Change]
    """Each metric's change from the row that is nearest to that metric's ideal."""
    overlaps: dict[str, int] = Field(default_factory=dict)
    """The number of items that overlap the training text, by benchmark spec."""
    objections: dict[str, list[str]] = Field(default_factory=dict)
    """Each reason why a run is no pass, by benchmark spec."""


class Leaderboard(Stored):
    """A table of runs on their shared benchmarks, with notes for the reader."""

    rows: list[LeaderboardRow]
    notes: list[str]


def shared_scores(runs: Sequence[Run]) -> tuple[list[list[Scores]], list[str]]:
    """Return the runs of each benchmark that all the results have, and the specs left out."""
    first = runs[0]
    columns = [[_match(s, first, other) for other in runs] for s in first.result.benchmarks]
    whole = [[s for s in column if s] for column in columns if all(column)]
    if not whole:
        listed = "; ".join(
            f"{each.label} has {', '.join(s.spec for s in each.result.benchmarks)}" for each in runs
        )
        raise InputError(f"No benchmark is in all the results ({listed}): measure them on one.")
    used = {id(scores) for column in whole for scores in column}
    unused = (s.spec for each in runs for s in each.result.benchmarks if id(s) not in used)
    return whole, list(dict.fromkeys(unused))


def by_run(columns: Sequence[Sequence[Scores]]) -> tuple[list[list[Scores]], list[str]]:
    """Return each result's runs with the metrics that all have, and the metrics left out."""
    lacking = [
        f"{column[0].spec} {metric.name}"
        for column in columns
        for scores in column
        for metric in scores.metrics
        if not all(metric.key in other.resamples for other in column)
    ]
    rows = [list(row) for row in zip(*map(in_common, columns), strict=True)]
    return rows, list(dict.fromkeys(lacking))


def leaderboard_rows(runs: Sequence[Run], scores: list[list[Scores]]) -> list[LeaderboardRow]:
    from_best: list[list[Change]] = [[] for _ in runs]
    for column in zip(*scores, strict=True):
        for metric in column[0].metrics:
            best = min(column, key=partial(_distance, key=metric.key))
            for found, own in zip(from_best, column, strict=True):
                found += paired(best, own, [metric.key])
    return [
        LeaderboardRow(
            label=each.label,
            model=each.result.model,
            methods=[fit.spec for fit in each.fits],
            seconds=sum(fit.seconds for fit in each.fits) if each.fits else None,
            against=None if each.against is None else runs[each.against].label,
            metrics=[metric for s in own for metric in s.metrics],
            changes=[]
            if each.against is None
            else [c for two in zip(scores[each.against], own, strict=True) for c in paired(*two)],
            from_best=behind,
            objections={s.spec: s.info.objections for s in own if s.info.objections},
        )
        for each, own, behind in zip(runs, scores, from_best, strict=True)
    ]


def _distance(scores: Scores, key: str) -> float:
    return next(abs(m.value - m.ideal) for m in scores.metrics if m.key == key)


def _match(wanted: Scores, first: Run, other: Run) -> Scores | None:
    """Return `other`'s scores on the same benchmark as `wanted`, or None if it has none.

    Raises `InputError` if `other` ran that benchmark only in another way.
    """
    found = counterpart(wanted, first.result, other.result)
    if isinstance(found, str):
        raise InputError(
            f"The {wanted.benchmark} results of {first.label} and {other.label} {found}: "
            "measure all the models in the same way."
        )
    return found
