"""A metric with its bootstrap draws and its interval, before it is stored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from math import isnan
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from evenhand.core import intervals
from evenhand.core.descriptions import MetricInfo
from evenhand.core.results import Metric, Row
from evenhand.core.statistics import Bootstrap, Floats, ratio, spread

T = TypeVar("T")


@dataclass(frozen=True)
class Estimate:
    """An estimate is a metric with its bootstrap draws, before it is stored.

    Rows that share a `group` are drawn together. A row of weight 0, or False, is not counted.
    """

    name: str
    draws: Floats
    """The draws are the value, then its value on each resample, as `Bootstrap.mean` gives them."""
    n: int
    """The items that it counts, which for a rate are its denominator."""
    groups: int
    """The independent groups among those items."""
    bounds: intervals.Bounds | None = None
    """The interval, if it is not that of the draws."""
    whole: float | None = None
    """For a rate or a gap between rates, what all the items amount to."""

    @classmethod
    def over(cls, name: str, rows: Sequence[Row], draws: Floats, weights: ArrayLike = 1) -> Self:
        """Return draws that rest on these rows."""
        counted = [row["group"] for row in compress(rows, np.broadcast_to(weights, len(rows)))]
        return cls(name, draws, len(counted), len(set(counted)))

    @classmethod
    def mean(
        cls, name: str, rows: Sequence[Row], values: ArrayLike | None = None, weights: ArrayLike = 1
    ) -> Self:
        """Average a value of each row, which by default is the row's own under `name`."""
        values = [row[name] for row in rows] if values is None else values
        return cls.over(name, rows, resampled(rows).mean(values, weights), weights)

    @classmethod
    def rate(
        cls, name: str, rows: Sequence[Row], values: ArrayLike | None = None, weights: ArrayLike = 1
    ) -> Self:
        """Return the share of the rows that are so. One may be so in part, as a tie is."""
        return cls.mean(name, rows, values, weights).as_rate()

    @classmethod
    def quotient(cls, name: str, above: Self, below: Self) -> Self:
        """Return one mean over another of the same rows."""
        return cls(name, ratio(above.draws, below.draws), below.n, below.groups)

    @classmethod
    def difference(cls, name: str, first: Self, second: Self) -> Self:
        """Return one share less another. Both must come from the same resamples."""
        bounds = intervals.of_difference(first, second) if first.n * second.n else None
        size = first.n + second.n, min(first.groups, second.groups)
        return cls(name, first.draws - second.draws, *size, bounds, 1)

    @classmethod
    def widest_gap(cls, name: str, n: int, *sets: Sequence[Self]) -> Self:
        """Return the largest difference between two shares of one set."""
        defined = [[each for each in some if each.n] for some in sets]
        if not (compared := [some for some in defined if some[1:]]):
            return cls(name, np.array([np.nan]), n, 0)
        draws = np.fmax.reduce([spread(np.stack([e.draws for e in some], 1)) for some in compared])
        # The rarest group limits what the items can show.
        groups = min(each.groups for some in compared for each in some)
        return cls(name, draws, n, groups, intervals.of_range(*compared), 1)

    def as_rate(self) -> Self:
        """Give it the exact interval of a rate."""
        return replace(self, bounds=intervals.of_rate(self), whole=1)

    def in_percent(self) -> Self:
        whole = self.whole and 100 * self.whole
        return replace(self.mapped(lambda value: 100 * value), whole=whole)

    def mapped(self, rising: Callable[[Any], Any]) -> Self:
        """Return it on another scale, which keeps the order of values."""
        bounds = self.bounds and (rising(self.bounds[0]), rising(self.bounds[1]))
        return replace(self, draws=rising(self.draws), bounds=bounds)

    def resamples(self) -> list[float | None]:
        """Return the resampled values as they are stored."""
        return [None if isnan(draw) else float(f"{draw:.8g}") for draw in self.draws[1:].tolist()]

    def metric(
        self, info: MetricInfo, benchmark: str, spec: str, slice: str = "all", **more: Any
    ) -> Metric:
        value, (low, high) = self.draws[0], self.bounds or intervals.around(self.draws, info.ideal)
        return Metric(
            benchmark=benchmark,
            slice=slice,
            name=self.name,
            value=value,
            low=min(low, value),  # a sum of weights may round past a bound
            high=max(high, value),
            n=self.n,
            groups=self.groups,
            whole=self.whole,
            ideal=info.ideal,
            spec=spec,
            about=info,
            **more,
        )


def resampled(rows: Sequence[Row]) -> Bootstrap:
    return Bootstrap([row["group"] for row in rows])


def sliced(
    rows: list[Row],
    figures: Callable[[list[Row]], T],
    by: str | None = None,
    also: str | None = None,
) -> dict[str, T]:
    """Return the figures of `all` the rows, then of those with each value of the key `by`.

    `also` is a second name for `all`: that of the domain, if the rows are of one.
    """
    slices = {"all": figures(rows)}
    if by:
        for value in sorted({row[by] for row in rows}):
            slices[value] = figures([row for row in rows if row[by] == value])
    return slices | {also or "all": slices["all"]}
