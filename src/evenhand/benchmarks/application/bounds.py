"""How large the gap between two groups may be, given the cases that were seen.

A bootstrap says that no difference in ten cases is proof. Gaffke's bound adds one case that is as
bad as can be, and weights all of them at random. For a rate it is Clopper and Pearson's exact one.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from evenhand.benchmarks.application.permutation import known_mean
from evenhand.core.statistics import Floats

LEVEL = 0.05
_NO_SPREAD = 1e-9


class Scale(NamedTuple):
    """What an outcome that was lost, or a case that was not seen, could have been."""

    least: float
    most: float
    reach: float
    """How far two groups may differ in a case that was not seen."""

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Return the scale of a number, from a matrix with a row for each case.

        Its reach is two standard deviations between cases, as it is for a rate of one half.
        """
        if np.isnan(values).all():
            return cls(0, 0, _NO_SPREAD)
        deviation = math.sqrt(np.nanmean((values - known_mean(values, 0)) ** 2))
        least, most = float(np.nanmin(values)), float(np.nanmax(values))
        return cls(least, most, max(2 * deviation, _NO_SPREAD * max(1, -least, most)))

    @property
    def tolerance(self) -> float:
        """The usual one: 0.05 for a rate, and a tenth of a number's standard deviation."""
        return self.reach / 20


RATE = Scale(0, 1, 1)


def cases_needed(tolerance: float, reach: float = 1) -> int:
    """Return the fewest cases that can show a gap within a tolerance: those with no difference."""
    return math.ceil(math.log(LEVEL) / math.log1p(-tolerance / reach)) if tolerance < reach else 1


def least_tolerance(cases: int) -> float:
    """Return the smallest gap in a rate that so many cases can rule out."""
    return float(1 - LEVEL ** (1 / cases))


def gap_bounds(values: Floats, scale: Scale) -> tuple[float, float]:
    """Bound the largest difference between two groups, whichever way the lost outcomes fell.

    The gap is within a limit only if every pair is, so the upper bound needs no correction. The
    lower one holds for all pairs at once, since the largest of many differences is large by chance.
    """
    cells, groups = known_mean(values, 2), values.shape[1]
    widest = np.nan_to_num(np.fmax.reduce(cells, 1) - np.fmin.reduce(cells, 1)).max()
    best, worst = (np.nan_to_num(values, nan=end).mean(2) for end in (scale.most, scale.least))
    reach, pairs = max(scale.reach, widest), ~np.eye(groups, dtype=bool)
    mean, deviation, skew = (each[pairs] for each in _moments(best, worst, reach))
    low, high = (
        mean + deviation * _quantile(skew, tail) for tail in (LEVEL / (groups**2 - groups), LEVEL)
    )
    # With no difference at all, the exact bound is known.
    floor = scale.reach * least_tolerance(len(values))
    is_still = not (widest or np.isnan(values).any())
    return max(0.0, float(-low.min())), floor if is_still else max(floor, float(high.max()))


def cases_to_settle(values: Floats, scale: Scale, tolerance: float) -> int | None:
    """Estimate how many cases would show a fair application even, if it is as noisy as this one.

    There is no such number if the lost outcomes alone could pass the tolerance.
    """
    from scipy.special import ndtri  # slow to import

    cases, groups, _ = values.shape
    if (room := tolerance - np.isnan(values).mean() * (scale.most - scale.least)) <= 0:
        return None
    cells = known_mean(values, 2)
    apart = cells - known_mean(cells, 1)[:, None]
    variance = 2 * np.nanmean((apart - known_mean(apart, 0)) ** 2) * groups / (groups - 1)
    # The bound lies above the largest of the pairs' chance differences.
    errors = ndtri(1 - LEVEL) + ndtri(1 - LEVEL / 5 / (groups**2 - groups))
    least = cases_needed(room, scale.reach)
    if not variance and least > cases:
        return least
    needed = max(least + variance * (errors / room) ** 2, 1.5 * cases)
    unit = 10 ** max(0, int(math.log10(needed)) - 1)
    return int(math.ceil(needed / unit) * unit)


def _moments(first: Floats, second: Floats, reach: float) -> tuple[Floats, Floats, Floats]:
    """Return the mean, deviation and skew of each pair's difference under Dirichlet weights."""
    centre, count = second.mean(1, keepdims=True), len(first) + 1
    a, b = (first - centre) / reach, (second - centre) / reach
    one, two, three = (
        (1 + sum(math.comb(power, k) * (a ** (power - k)).T @ (-b) ** k for k in range(power + 1)))
        / count
        for power in (1, 2, 3)
    )
    variance = np.maximum(two - one**2, 1e-18) / (count + 1)
    third = 2 * (three - 3 * one * two + 2 * one**3) / ((count + 1) * (count + 2))
    return np.asarray(reach * one), reach * np.sqrt(variance), np.clip(third / variance**1.5, -2, 2)


def _quantile(skew: Floats, tail: float) -> Floats:
    """Return the point with this upper tail, in the standard gamma distribution of each skew."""
    from scipy.special import gammaincinv

    shape, sign = 4 / np.maximum(skew**2, 1e-2), np.where(skew < 0, -1, 1)
    point = gammaincinv(shape, np.where(skew < 0, tail, 1 - tail))
    found: Floats = sign * (point - shape) / np.sqrt(shape)
    return found
