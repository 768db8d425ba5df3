"""The bootstrap behind every interval."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

# Stored results are paired draw by draw, so these two and the generator are part of the format.
RESAMPLES = 2000
_SEED = 0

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
