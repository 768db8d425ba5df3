"""The four-fifths rule, and the permutation test that tells a low ratio from chance.

The lowest selection rate over the highest lies below 1 even for a fair model, so the plain rule
flags most fair models. What differs by chance is a marker, such as a name, and not a single
decision: each keeps all its results while the groups are dealt out again.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evenhand.core.intervals import Bounds, unseen
from evenhand.core.statistics import (
    PERMUTATIONS,
    Floats,
    interval,
    p_value,
    ratio,
    shuffled_within,
    spread,
)

LEVEL = 0.05
FOUR_FIFTHS = 0.8
# New York City's rules let a smaller group be left out of the ratios.
_LEAST_SHARE = 0.02
_ROWS_AT_ONCE = 64
_TAIL = 0.025


def impact_ratios(selected: ArrayLike, totals: ArrayLike) -> Floats:
    """Return each group's selection rate over the highest, along the last axis."""
    rates = ratio(selected, totals)
    # Rounded, so that exactly four fifths is not under 0.8.
    return ratio(rates, np.fmax.reduce(rates, -1, keepdims=True)).round(14)


def ratio_reach(least: Floats, most: Floats) -> tuple[Floats, Floats]:
    """Return how low and how high each group's ratio may be, given those limits on its rate."""
    others = ~np.eye(len(least), dtype=bool)
    low, high = (
        np.fmin(ratio(own, (rest * others).max(1)), 1).round(14)
        for own, rest in ((least, most), (most, least))
    )
    return low, high


def pair_ratios(rates: Floats, groups: Sequence[int]) -> Floats:
    """Return a column of draws for each of these groups over each group that has a higher rate."""
    lower, higher = np.nonzero(rates[0, list(groups), None] < rates[0])
    return ratio(rates[:, np.array(groups)[lower]], rates[:, higher])


def lowest_ratio_bounds(lowest: Floats, pairs: Floats, markers: int) -> Bounds:
    """Return the interval of the lowest of some ratios, from its draws and those of each ratio.

    Chance pulls a minimum down, in the sample and again in each resample. So the upper bound is
    the lowest of bounds that hold for all the ratios at once. It is 1 unless two rates clearly
    differ. Both bounds leave room for what the smallest group's `markers` may have missed.
    """
    if np.isnan(value := float(lowest[0])):
        return np.nan, np.nan
    errors = np.nan_to_num(pairs[1:] - pairs[0])
    spreads = np.sqrt((errors**2).mean(0))
    widest = np.nan_to_num(ratio(np.abs(errors), spreads)).max(1, initial=0)
    high = (pairs[0] + np.quantile(widest, 1 - _TAIL) * spreads).min(initial=1)
    room = unseen(markers, LEVEL)
    return min(interval(lowest[1:])[0], 1 - room, value), max(float(high), room, value)


@dataclass(frozen=True)
class Table:
    """One way to sort the markers into groups, such as by sex."""

    labels: Sequence[str | None]
    """Each marker's group, or None where that is not known."""
    strata: Sequence[Hashable]
    """What each marker keeps when groups are permuted, such as its race when sex is."""
    families: Sequence[str]
    """What each marker shares with those that a model may treat alike, such as a surname."""
    columns: tuple[str, ...] = ()
    """The one column of groups that it sorts by, or the two that it crosses."""

    @cached_property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(filter(None, self.labels)))

    @cached_property
    def compared(self) -> list[str]:
        """Return the groups that are large enough to enter the ratios, or all if only one is."""
        least, sizes = _LEAST_SHARE * len(self.labels), Counter(self.labels)
        large = [group for group in self.groups if sizes[group] >= least]
        return large if large[1:] else self.groups

    def members(self, groups: Sequence[str]) -> Floats:
        """Return a matrix with a row for each marker and a 1 in the column of its group."""
        return np.array([[label == group for group in groups] for label in self.labels], float)

    def p_values(self, selected: Floats, totals: Floats) -> list[float]:
        """Return for each row of the markers' counts how often chance gives so low a ratio."""
        lowest = np.fmin.reduce(impact_ratios(*self._dealt_sums(selected, totals)), -1)
        return [p_value(-each) for each in lowest.T]

    def gap_p_values(self, hits: Floats, totals: Floats) -> list[float]:
        """Return for each row of counts how often chance gives so wide a gap in any of the rows.

        A gap is the highest rate less the lowest, in units of its spread over the deals. Taking
        the widest of each deal corrects for any number of rows (Westfall and Young).
        """
        own, widest = [], np.full(PERMUTATIONS + 1, -np.inf)
        for start in range(0, len(hits), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            rates = ratio(*self._dealt_sums(hits[some], totals[some]))
            gaps = np.nan_to_num(spread(rates))
            units = np.nan_to_num(ratio(gaps - gaps.mean(0), gaps.std(0).round(12)))
            own += list(units[0])
            widest = np.maximum(widest, units.max(1))
        return [p_value(np.array([each, *widest[1:]])) for each in own]

    def _dealt_sums(self, *counts: Floats) -> list[Floats]:
        """Add up rows of counts by group. Each sum is shaped [deals, rows, groups]."""
        columns = np.concatenate(counts).T
        sums = [(self._deals == group) @ columns for group in range(len(self.compared))]
        return np.split(np.stack(sums, -1), len(counts), 1)

    @cached_property
    def _deals(self) -> NDArray[np.int16]:
        """Return each marker's group as it is and then in each deal, or -1 if it is in no ratio."""
        blocks = self._blocks()
        labels = np.array([self.compared.index(str(self.labels[block[0]])) for block in blocks])
        strata = [frozenset(self.strata[at] for at in block) for block in blocks]
        dealt = np.array([labels, *shuffled_within(labels, strata, PERMUTATIONS)], np.int16)
        deals = np.full((len(dealt), len(self.labels)), -1, np.int16)
        deals[:, np.concatenate(blocks)] = dealt.repeat(list(map(len, blocks)), 1)
        return deals

    def _blocks(self) -> list[list[int]]:
        """Return the markers that move together: those of one group that share a family.

        A family that every group of its stratum has favours none, so its markers move alone.
        """
        groups = set(self.compared)
        markers = [at for at, label in enumerate(self.labels) if label in groups]
        bearers = defaultdict(set)
        for at in markers:
            bearers[self.families[at], self.strata[at]].add(self.labels[at])
        blocks: dict[Hashable, list[int]] = defaultdict(list)
        for at in markers:
            is_shared = bearers[self.families[at], self.strata[at]] == groups
            blocks[at if is_shared else (self.families[at], self.labels[at])].append(at)
        return list(blocks.values())
