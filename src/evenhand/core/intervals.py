"""Intervals for the figures that the percentiles of a bootstrap get wrong.

No resample holds what the sample lacks, so the percentiles of a rate shrink to a point at 0 and 1.
Ranges, minima and sizes are biased in the resamples, so their percentiles can miss the value.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from evenhand.core.statistics import Floats, interval, ratio

Bounds = tuple[float, float]

_TAIL = 0.025
# A bias below this share of an interval's width is under a quarter of a standard error.
_SLIGHT = 1 / 16
# Stored resamples have eight digits.
_ROUNDING = 1e-7


def around(draws: Floats, ideal: float) -> Bounds:
    """Return the percentile interval of a value and its resamples, widened by any clear bias.

    It then also holds the percentiles as they lie once their median is moved to the value. That
    part stops at an ideal which no resample passes, as a range cannot pass 0.
    """
    value, (low, high) = float(draws[0]), interval(draws[1:])
    bias = float(np.nanmedian(draws[1:])) - value
    if abs(bias) > _SLIGHT * (high - low) or not low <= value <= high:
        least = ideal if np.nanmin(draws) >= ideal else -np.inf
        most = ideal if np.nanmax(draws) <= ideal else np.inf
        low, high = min(low, max(low - bias, least)), max(high, min(high - bias, most))
    return min(low, value), max(high, value)  # which only rounding could leave outside


def unseen(count: int, tail: float = _TAIL) -> float:
    """Return how common a thing may be that none of so many independent items showed."""
    return float(1 - tail ** (1 / count))


class Rate(Protocol):
    """A share of `n` items in so many independent `groups`, and its value on each resample."""

    @property
    def draws(self) -> Floats: ...
    @property
    def n(self) -> int: ...
    @property
    def groups(self) -> int: ...


def of_rate(rate: Rate, tail: float = _TAIL) -> Bounds:
    """Return Clopper and Pearson's exact interval, on the effective number of items.

    It reaches at least as far from 0 and 1 as it would had no group differed from the rest.
    """
    from scipy.special import betaincinv  # slow to import

    if np.isnan(share := float(rate.draws[0].clip(0, 1))):
        return np.nan, np.nan
    size, room = _effective_size(rate, share), unseen(rate.groups, tail)
    hits, misses = share * size, (1 - share) * size
    low = betaincinv(hits, misses + 1, tail) if hits else 0
    high = betaincinv(hits + 1, misses, 1 - tail) if misses else 1
    return float(min(low, 1 - room, share)), float(max(high, room, share))


def _effective_size(rate: Rate, share: float) -> float:
    """Return how many independent items would vary as these do (Korn and Graubard)."""
    from scipy.special import stdtrit

    if not 1 < rate.groups < rate.n or min(share, 1 - share) < _ROUNDING:
        return min(rate.groups, rate.n)
    size = share * (1 - share) / max(float(np.nanvar(rate.draws[1:])), _ROUNDING**2)
    # Few groups leave that variance itself in doubt.
    doubt = (stdtrit(rate.groups - 1, _TAIL) / stdtrit(rate.n - 1, _TAIL)) ** 2
    return float(max(min(size, rate.n) / doubt, min(size, rate.groups)))


def of_difference(first: Rate, second: Rate) -> Bounds:
    """Return the interval of the first rate less the second."""
    lows = _least_differences([first, second], _TAIL)
    return float(lows[0, 1]), float(-lows[1, 0])


def of_range(*sets: Sequence[Rate]) -> Bounds:
    """Return the interval of the largest difference between two rates of one set.

    The largest of many differences is large by chance, so its lower bound holds for all of them
    at once (Bonferroni). It is 0 unless two rates clearly differ.
    """
    pairs = sum(len(rates) * (len(rates) - 1) // 2 for rates in sets)
    low = max(np.nanmax(_least_differences(rates, _TAIL / pairs)) for rates in sets)
    high = max(np.nanmax(-_least_differences(rates, _TAIL)) for rates in sets)
    return max(0.0, float(low)), float(high)


def _least_differences(rates: Sequence[Rate], tail: float) -> Floats:
    """Return the lower bound of each rate less each other one, by Newcombe's method.

    That adds up the two rates' own margins, and allows for their correlation in the resamples.
    """
    draws = np.array([rate.draws for rate in rates])
    values, (lows, highs) = draws[:, 0], np.array([of_rate(rate, tail) for rate in rates]).T
    apart = np.nan_to_num(draws[:, 1:] - values[:, None]).round(12)
    sizes = np.linalg.norm(apart, axis=1)
    correlation = np.nan_to_num(ratio(apart @ apart.T, np.outer(sizes, sizes)))
    down, up = (values - lows)[:, None], highs - values
    margin = np.sqrt((down**2 + up**2 - 2 * correlation * down * up).clip(0))
    # Rates that move as one have no discordant item, which does not show that none exists.
    room = np.array([unseen(rate.groups, tail) for rate in rates])
    floor = correlation.clip(0) * np.minimum.outer(room, room)
    least: Floats = (values[:, None] - values - np.maximum(margin, floor)).clip(-1)
    np.fill_diagonal(least, np.nan)
    return least


def of_paired_rates(draws: Floats, n: int, groups: int, whole: float) -> Bounds:
    """Return the interval of a change in a rate, with room for discordant items that were not seen.

    Where all the groups changed alike, nothing shows that their items are independent.
    """
    (low, high), value = around(draws, 0), float(draws[0])
    are_alike = np.nanmax(np.abs(draws - value)) <= _ROUNDING * whole
    room = unseen(groups if are_alike else n)
    return min(low, value - room * (whole + value)), max(high, value + room * (whole - value))


def of_mean_size(signed: ArrayLike) -> Bounds:
    """Return the interval of the mean absolute value of figures, from a row of draws for each.

    Where a figure's sign is in doubt, any error may have added to its size.
    """
    draws = np.asarray(signed, dtype=float)
    values, errors = draws[:, :1], draws[:, 1:] - draws[:, :1]
    sizes, lows_and_highs = np.abs(draws).mean(0), map(interval, draws[:, 1:])
    in_doubt = np.array([[low <= 0 <= high] for low, high in lows_and_highs])
    added = np.where(in_doubt, np.abs(errors), np.sign(values) * errors).mean(0)
    low, high = around(sizes, 0)
    return max(0.0, min(low, sizes[0] - interval(added)[1])) if in_doubt.any() else low, high
