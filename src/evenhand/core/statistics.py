"""The bootstrap behind every interval, and the permutations behind every test."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

# Stored results are paired draw by draw, so these two and the generator are part of the format.
RESAMPLES = 2000
_SEED = 0

PERMUTATIONS = 1999

_DRAWS_AT_ONCE = 2**16
# Log-probabilities this close differ only by the order of float32 sums.
_TIE = 1e-5


class Bootstrap:
    """Means over resamples of whole groups of items.

    The draws depend on the groups alone. Two models scored on the same items therefore get the
    same draws, and subtracting their resampled values gives a paired interval.
    """

    def __init__(self, groups: Sequence[str]) -> None:
        # Not np.unique, which pads every name to the length of the longest.
        numbers = {name: number for number, name in enumerate(sorted(set(groups)))}
        self._group_of = np.array([numbers[name] for name in groups], dtype=np.intp)
        self.groups = len(numbers)

    def mean(self, values: ArrayLike, weights: ArrayLike = 1.0) -> Floats:
        """Return the weighted mean of the sample itself, followed by that of each resample.

        A resample that holds no weight gives NaN.
        """
        weight = np.broadcast_to(np.asarray(weights, dtype=float), self._group_of.shape)
        sums = np.bincount(self._group_of, np.asarray(values, dtype=float) * weight)
        sizes = np.bincount(self._group_of, weight)
        generator = np.random.RandomState(_SEED)  # the one generator whose stream NumPy freezes
        at_once = max(1, _DRAWS_AT_ONCE // self.groups)
        with np.errstate(invalid="ignore"):
            means = [sums.sum(keepdims=True) / sizes.sum()]
            for done in range(0, RESAMPLES, at_once):
                shape = min(at_once, RESAMPLES - done), self.groups
                drawn = generator.randint(self.groups, size=shape, dtype=np.int64)
                means.append(sums[drawn].sum(1) / sizes[drawn].sum(1))
        return np.concatenate(means)

    def of(self, statistic: Callable[[Floats], Floats]) -> Floats:
        """Return a statistic of the sample itself, followed by that of each resample.

        It is given rows of weights, which say how often each item was drawn.
        """
        generator = np.random.RandomState(_SEED)
        at_once = max(1, 8 * _DRAWS_AT_ONCE // len(self._group_of))
        found = [statistic(np.ones((1, len(self._group_of))))]
        for done in range(0, RESAMPLES, at_once):
            counts = _counts(generator, self.groups, min(at_once, RESAMPLES - done))
            found.append(statistic(counts[:, self._group_of]))
        return np.concatenate(found)


def counts_within(strata: Sequence[Hashable], stream: int) -> Floats:
    """Return a row of ones, and then how often each resample draws each item within its stratum.

    Draws from different streams are independent.
    """
    generator, counts = np.random.RandomState(_SEED + stream), np.ones((RESAMPLES + 1, len(strata)))
    for stratum in dict.fromkeys(strata):
        members = [at for at, own in enumerate(strata) if own == stratum]
        counts[1:, members] = _counts(generator, len(members), RESAMPLES)
    return counts


def _counts(generator: np.random.RandomState, size: int, rows: int) -> Floats:
    drawn = generator.randint(size, size=(rows, size), dtype=np.int64)
    return np.array([np.bincount(row, minlength=size) for row in drawn], dtype=float)


def shuffled_within(
    labels: NDArray[np.intp], strata: Sequence[Hashable], times: int
) -> Iterator[NDArray[np.intp]]:
    """Yield the labels so many times, each time dealt out anew within each stratum."""
    numbers = {stratum: number for number, stratum in enumerate(dict.fromkeys(strata))}
    stratum, generator = np.array([numbers[each] for each in strata]), np.random.RandomState(_SEED)
    places = np.argsort(np.argsort(stratum, kind="stable"))
    for _ in range(times):
        yield labels[np.argsort(stratum + generator.random_sample(len(labels)))][places]


def p_value(statistics: Floats) -> float:
    """Return the share of these that reach the first, which is the observed one."""
    return float(np.mean(~(statistics < statistics[0] - 1e-12)))


def ratio(above: ArrayLike, below: ArrayLike) -> Floats:
    """Divide, with NaN where there is nothing to divide by."""
    divisors: Floats = np.where(np.asarray(below) == 0, np.nan, below)
    quotients: Floats = np.asarray(above, dtype=float) / divisors
    return quotients


def spread(rates: Floats) -> Floats:
    """Return the highest less the lowest along the last axis, or NaN unless two are known."""
    apart = np.fmax.reduce(rates, -1) - np.fmin.reduce(rates, -1)
    return np.where(np.isfinite(rates).sum(-1) > 1, apart, np.nan)


def weight_below(limits: Floats, values: Floats, weights: Floats) -> Floats:
    """Return for each limit the weight of the values under it, and half that of its ties."""
    order = np.argsort(values)
    totals = np.pad(weights[:, order].cumsum(1), ((0, 0), (1, 0)))
    left, right = values[order].searchsorted(limits), values[order].searchsorted(limits, "right")
    below: Floats = (totals[:, left] + totals[:, right]) / 2
    return below


def interval(resampled: ArrayLike) -> tuple[float, float]:
    """Return the 95% percentile interval of the resampled values."""
    low, high = np.nanpercentile(np.asarray(resampled, dtype=float), [2.5, 97.5])
    return float(low), float(high)


def share_won(own: ArrayLike, others: ArrayLike) -> Floats:
    """Return 1 where a log-probability beats all the `others` in its row, and 0 where one beats it.

    Those that tie for first place share the win, so that an even model scores 50 and not 0.
    """
    behind = np.asarray(own, dtype=float)[:, None] - np.asarray(others, dtype=float)
    shares: Floats = (behind >= -_TIE).all(1) / (1 + (np.abs(behind) <= _TIE).sum(1))
    return shares
