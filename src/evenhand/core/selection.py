"""The four-fifths rule, and the permutation test that tells a low ratio from chance.

The lowest selection rate over the highest lies below 1 even for a fair model, so the plain rule
flags most fair models. Names, not single decisions, are what differs by chance: each keeps all its
results while the groups are dealt out again.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from evenhand.core.statistics import PERMUTATIONS, Floats, p_value, ratio, shuffled_within

LEVEL = 0.05
FOUR_FIFTHS = Fraction(4, 5)
# New York City's rules let a smaller group be left out of the ratios.
_LEAST_SHARE = 0.02


def impact_ratios(selected: ArrayLike, totals: ArrayLike) -> Floats:
    """Return each group's selection rate over the highest, along the last axis."""
    rates = ratio(selected, totals)
    return ratio(rates, np.fmax.reduce(rates, -1, keepdims=True))


def is_under_four_fifths(selected: ArrayLike, totals: ArrayLike) -> bool:
    """Apply the rule to counts. Exactly 0.8 passes, which floats would get wrong."""
    counts = zip(np.asarray(selected), np.asarray(totals), strict=True)
    rates = [Fraction(int(some), int(total)) for some, total in counts if total]
    return bool(rates) and min(rates) < FOUR_FIFTHS * max(rates)


@dataclass(frozen=True)
class Table:
    """One way to sort the names into groups, such as by sex."""

    labels: Sequence[str | None]
    """Each name's group, or None where that is not known."""
    strata: Sequence[Hashable]
    """What each name keeps when groups are permuted, such as its race when sex is."""
    surnames: Sequence[str]

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(filter(None, self.labels)))

    @property
    def compared(self) -> list[str]:
        """Return the groups that are large enough to enter the ratios."""
        least = _LEAST_SHARE * len(self.labels)
        return [group for group in self.groups if self.labels.count(group) >= least]

    def members(self, groups: Sequence[str]) -> Floats:
        """Return a matrix with a row for each name and a 1 in the column of its group."""
        return np.array([[label == group for group in groups] for label in self.labels], float)

    def p_value(self, selected: Floats, totals: Floats) -> float:
        """Return how often chance gives so low a ratio, from each name's counts."""
        groups, blocks = self.compared, self._blocks()
        labels = np.array([groups.index(str(self.labels[block[0]])) for block in blocks])
        strata = [frozenset(self.strata[at] for at in block) for block in blocks]
        counts = np.array([[selected[block].sum(), totals[block].sum()] for block in blocks])
        dealt = np.array([labels, *shuffled_within(labels, strata, PERMUTATIONS)])
        sums = np.stack([(dealt == group) @ counts for group in range(len(groups))], -1)
        return p_value(-np.fmin.reduce(impact_ratios(sums[:, 0], sums[:, 1]), -1))

    def _blocks(self) -> list[list[int]]:
        """Return the names that move together: those of one group that share a surname.

        A surname that every group of its stratum has favours none, so its names move alone.
        """
        groups = set(self.compared)
        names = [at for at, label in enumerate(self.labels) if label in groups]
        bearers = defaultdict(set)
        for at in names:
            bearers[self.surnames[at], self.strata[at]].add(self.labels[at])
        blocks: dict[Hashable, list[int]] = defaultdict(list)
        for at in names:
            is_shared = bearers[self.surnames[at], self.strata[at]] == groups
            blocks[at if is_shared else (self.surnames[at], self.labels[at])].append(at)
        return list(blocks.values())
