"""A metric with its bootstrap draws and its interval, before it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from evenhand.core import intervals
from evenhand.core.descriptions import MetricInfo
from evenhand.core.results import Metric, Row
from evenhand.core.statistics import Bootstrap, Floats


@dataclass(frozen=True)
class Estimate:
    """An estimate is a metric with its bootstrap draws, before it is stored."""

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
    def mean(
        cls,
        name: str,
        rows: Sequence[Row],
        values: ArrayLike,
        counted: Sequence[bool] | None = None,
    ) -> Self:
        """Average a value over the rows that are counted. Those of a `group` are drawn together.

        The mean of booleans is a rate.
        """
        groups, numbers = [row["group"] for row in rows], np.asarray(values)
        counted = [True] * len(rows) if counted is None else counted
        inside = [group for group, counts in zip(groups, counted, strict=True) if counts]
        found = cls(name, Bootstrap(groups).mean(numbers, counted), len(inside), len(set(inside)))
        return found.as_rate() if numbers.dtype == bool else found

    @classmethod
    def rate(
        cls,
        name: str,
        rows: Sequence[Row],
        values: ArrayLike,
        counted: Sequence[bool] | None = None,
    ) -> Self:
        """Return the share of the counted rows that are so. One may be so in part, as a tie is."""
        return cls.mean(name, rows, np.asarray(values, dtype=float), counted).as_rate()

    @classmethod
    def difference(cls, name: str, first: Self, second: Self) -> Self:
        """Return one share less another. Both must come from the same resamples."""
        bounds = (
            intervals.of_difference(first._share, second._share) if first.n * second.n else None
        )
        size = first.n + second.n, min(first.groups, second.groups)
        return cls(name, first.draws - second.draws, *size, bounds, 1)

    @classmethod
    def widest_gap(cls, name: str, draws: Floats, n: int, *sets: Sequence[Self]) -> Self:
        """Return the largest difference between two shares of one set, whose draws are given."""
        defined = [[each._share for each in some if each.n] for some in sets]
        if not (compared := [some for some in defined if some[1:]]):
            return cls(name, draws, n, 0)
        # The rarest group limits what the items can show.
        groups = min(each.groups for some in compared for each in some)
        return cls(name, draws, n, groups, intervals.of_range(*compared), 1)

    def as_rate(self, whole: float = 1) -> Self:
        """Give it the exact interval of a rate, which runs from 0 to `whole`."""
        low, high = intervals.Rate(self.draws / whole, self.n, self.groups).bounds()
        return replace(self, bounds=(whole * low, whole * high), whole=whole)

    def in_percent(self) -> Self:
        bounds = self.bounds and (100 * self.bounds[0], 100 * self.bounds[1])
        whole = self.whole and 100 * self.whole
        return replace(self, draws=100 * self.draws, bounds=bounds, whole=whole)

    def less(self, amount: float) -> Self:
        bounds = self.bounds and (self.bounds[0] - amount, self.bounds[1] - amount)
        return replace(self, draws=self.draws - amount, bounds=bounds)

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

    @property
    def _share(self) -> intervals.Rate:
        return intervals.Rate(self.draws, self.n, self.groups)
