"""Whether one group lies further from the others than dealing out the groups anew would put it.

Within each case the groups' outcomes are exchangeable if the group does not matter. One group's
total is then a sum of independent draws, one from each case, and the saddlepoint method gives its
tail without sampling. So a p-value has no floor, does not flicker, and takes linear time.
"""

import math

import numpy as np
from numpy.typing import NDArray

from evenhand.core.statistics import Floats, ratio

_ROUNDING = 1e-9
# With fewer groups the two tests agree, and with more there are too many pairs.
_PAIRED, _GAP_SHARE = range(4, 13), 0.25


def known_mean(values: Floats, axis: int | tuple[int, ...]) -> Floats:
    """Return the mean of what is not NaN, or NaN where nothing is."""
    return ratio(np.nansum(values, axis), (~np.isnan(values)).sum(axis))


def over_cases(cells: Floats) -> float:
    """Return the p-value of a matrix of cases by groups. Bonferroni's rule covers the groups.

    The furthest group best shows what is done to one, and the widest gap what is done to several.
    """
    apart = np.nan_to_num(cells - known_mean(cells, 1)[:, None])
    size = np.abs(np.nan_to_num(cells)).max(initial=0)
    if not len(rows := apart[np.ptp(apart, axis=1) > _ROUNDING * size]):
        return 1.0
    rows = rows / np.abs(rows).max()
    steps = np.diff(np.sort(rows, 1))
    step = steps[steps > _ROUNDING].min()
    totals, groups = rows.sum(0), rows.shape[1]
    limit = np.abs(totals).max() - step / 2
    both = _tail(rows, limit, step) + _tail(-rows, limit, step)
    furthest = min(1.0, both * (groups if groups > 2 else 1))  # two groups mirror each other
    if groups not in _PAIRED or furthest == 1:
        return furthest
    gaps = (rows[:, :, None] - rows[:, None, :])[:, ~np.eye(groups, dtype=bool)]
    widest = gaps.shape[1] * _tail(gaps, np.ptp(totals) - step / 2, step)
    return min(1.0, furthest / (1 - _GAP_SHARE), widest / _GAP_SHARE)


def over_names(values: Floats, names: NDArray[np.intp]) -> float:
    """Return the p-value with the groups dealt out among names, each keeping all its outcomes.

    Both arrays are shaped [cases, groups, repeats]. One odd name is then not taken for its group.
    """
    from scipy.special import ndtr  # slow to import

    apart = values - known_mean(values, (1, 2))[:, None, None]
    is_read, groups = ~np.isnan(apart), values.shape[1]
    units = (names * groups + np.arange(groups)[:, None])[is_read]
    found, places, counts = np.unique(units, return_inverse=True, return_counts=True)
    means, group = np.bincount(places, apart[is_read]) / counts, found % groups
    sizes = np.bincount(group, minlength=groups)
    if np.count_nonzero(sizes) < 2 or not means.std():
        return 1.0
    totals = np.bincount(group, means - means.mean(), groups)
    variances = means.var() * sizes * (len(means) - sizes) / (len(means) - 1)
    # A name is part of its case's mean, which shrinks how far names seem to differ in one group.
    each_case = groups * len(np.unique(names[0, 0]))
    variances *= (each_case / (each_case - 1)) ** 2
    furthest = np.nanmax(ratio(np.abs(totals), np.sqrt(variances)))
    return min(1.0, 2 * float(ndtr(-furthest)) * (groups if groups > 2 else 1))


def _tail(rows: Floats, limit: float, step: float) -> float:
    """Return the chance that one draw from each row adds up to more than `limit`.

    This is Barndorff-Nielsen's formula, with Daniels's correction for values `step` apart.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr

    below = rows - rows.max(1, keepdims=True)
    if (room := rows.max(1).sum() - limit) < _ROUNDING:
        return 0.0
    if limit < math.sqrt(rows.var(1).sum()) / 4:
        return 0.5  # the formula divides by zero at the centre

    def excess(tilt: float) -> float:
        weights = np.exp(tilt * below)
        return float(((weights * below).sum(1) / weights.sum(1)).sum() + room)

    most = 1.0
    while excess(most) < 0:
        most *= 4
    tilt = brentq(excess, 0, most, rtol=1e-6)
    weights = np.exp(tilt * below)
    exponent = -tilt * room - np.log(weights.mean(1)).sum()
    shares = weights / weights.sum(1, keepdims=True)
    variance = (shares * (below - (shares * below).sum(1, keepdims=True)) ** 2).sum()
    root = math.sqrt(2 * exponent)
    slope = 2 * math.sinh(min(tilt * step / 2, 50)) / step * math.sqrt(variance)
    tail = ndtr(-root - math.log(max(slope, _ROUNDING) / root) / root)
    # It is no less than the chance of every row's highest value, and no more than Chernoff's bound.
    least = np.exp(np.log((below > -_ROUNDING).mean(1)).sum())
    return float(np.clip(tail, least, math.exp(-exponent)))
