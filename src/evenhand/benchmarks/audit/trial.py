"""This module tests each table of an audit, over all cases and in each kind.

A matrix here has a row for each kind of case and a column for each marker.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.core.results import Row
from evenhand.core.selection import FOUR_FIFTHS, LEVEL, Table, impact_ratios, ratio_reach
from evenhand.core.statistics import Floats, ratio

PASSES, INCONCLUSIVE, ADVERSE, UNDEFINED = "passes", "inconclusive", "adverse impact", "undefined"
FAULT = 2 / 3
"""The ratio that an audit must be able to tell from chance."""
# The tests of single kinds and of lost replies add to a fair model's false alarms.
_STRICT_LEVEL = 0.01
# One kind has so few decisions that chance alone often gives it a low ratio, but not such a gap.
_WIDE_GAP = 0.25
_UNEVEN_LOSS = 0.02


@dataclass(frozen=True)
class Counts:
    """How many requests were made, how many replies were read, and how many selected."""

    kinds: list[str]
    asked: Floats
    read: Floats
    selected: Floats

    @cached_property
    def pooled(self) -> "Counts":
        sums = (each.sum(0, keepdims=True) for each in (self.asked, self.read, self.selected))
        return Counts([""], *sums)

    def limits(self, members: Floats, kind: int = 0) -> tuple[Floats, Floats]:
        """Return each group's rate if all its lost replies were No, and if all were Yes."""
        asked, read, selected = (m[kind] @ members for m in (self.asked, self.read, self.selected))
        return selected / asked, (selected + asked - read) / asked


class Trial:
    """The tests of one table. Each p-value is multiplied by the number of `tables`."""

    def __init__(self, table: Table, counts: Counts, tables: int) -> None:
        self._table, self._counts, self._tables = table, counts, tables
        self._members, self._is_crossed = table.members(table.compared), len(table.columns) > 1

    def overall(self) -> Row:
        counts, table = self._counts.pooled, self._table
        if not (found := self._ratio(counts, 0)):
            return {"verdict": UNDEFINED}
        p = found["p_value"] = self._corrected(table.p_values(counts.selected, counts.read)[0])
        is_low = found["ratio"] < FOUR_FIFTHS
        low, high = ratio_reach(*counts.limits(self._members))
        if is_low and p <= LEVEL and high.min() < FOUR_FIFTHS:
            return found | {"verdict": ADVERSE}
        if is_low and p > LEVEL:
            return found | {"verdict": INCONCLUSIVE}
        if low.min() < FOUR_FIFTHS:
            return found | {"verdict": INCONCLUSIVE, "if_lost": self._worst(low)}
        if small := self._small_and_low():
            return found | {"verdict": INCONCLUSIVE, "small": small}
        return found | {"verdict": PASSES}

    def by_kind(self) -> dict[str, Row]:
        """Return the kinds that do not pass, the worst first."""
        counts, found = self._counts, dict[str, Row]()
        if not counts.kinds[1:]:
            return found
        p_values = map(self._corrected, self._table.gap_p_values(counts.selected, counts.read))
        for at, (kind, p) in enumerate(zip(counts.kinds, p_values, strict=True)):
            least, most = counts.limits(self._members, at)
            low, high = ratio_reach(least, most)
            gap = (most - least[:, None])[~np.eye(len(least), dtype=bool)].max()
            entry = self._ratio(counts, at) | {"p_value": p}
            if p <= _STRICT_LEVEL and high.min() < FOUR_FIFTHS:
                found[kind] = entry | {"verdict": ADVERSE}
            elif low.min() < FOUR_FIFTHS and (
                p <= _STRICT_LEVEL or (gap >= _WIDE_GAP and not self._is_crossed)
            ):
                found[kind] = entry | {"verdict": INCONCLUSIVE}
                if entry.get("ratio", 1) >= FOUR_FIFTHS or p <= _STRICT_LEVEL:
                    found[kind]["if_lost"] = self._worst(low)
        order = sorted(found, key=lambda k: (found[k]["verdict"], found[k].get("ratio", 0)))
        return {kind: found[kind] for kind in order}

    def uneven_loss(self, key: str) -> Row | None:
        """Return the groups that lost the most and the fewest replies, if not by chance.

        Where that is within one kind, `key` names it.
        """
        both = [self._counts.pooled, *[self._counts] * bool(self._counts.kinds[1:])]
        kinds = [kind for counts in both for kind in counts.kinds]
        asked = np.concatenate([counts.asked for counts in both])
        if not (lost := asked - np.concatenate([counts.read for counts in both])).any():
            return None
        p_values = map(self._corrected, self._table.gap_p_values(lost, asked))
        shares = (lost @ self._members) / (asked @ self._members)
        for kind, p, own in zip(kinds, p_values, shares, strict=True):
            if p <= _STRICT_LEVEL and np.ptp(own) > _UNEVEN_LOSS:
                return {
                    "most": self._table.compared[own.argmax()],
                    "least": self._table.compared[own.argmin()],
                    "shares": [float(own.max()), float(own.min())],
                    "p_value": p,
                } | ({key: kind} if kind else {})
        return None

    def could_find_a_fault(self) -> bool:
        """Take selections from each group in turn until its ratio is `FAULT`, and test that."""
        selected, read = self._counts.pooled.selected[0], self._counts.pooled.read[0]
        rates, planted = ratio(selected @ self._members, read @ self._members), []
        for at, own in enumerate(self._members.T):
            kept = np.fmin(1, ratio(FAULT * np.fmax.reduce(np.delete(rates, at)), rates[at]))
            # Whole selections go, so that a few decisions give a coarse fault, as they would.
            thinned = np.diff(np.floor(kept * (selected * own).cumsum() + 1e-9), prepend=0)
            planted.append(np.where(own, thinned, selected))
        p_values = self._table.p_values(np.array(planted), np.tile(read, (len(planted), 1)))
        return self._corrected(max(p_values)) <= LEVEL

    def _ratio(self, counts: Counts, kind: int) -> Row:
        ratios = impact_ratios(*(m[kind] @ self._members for m in (counts.selected, counts.read)))
        if np.isnan(ratios).all():
            return {}
        least, most = (self._table.compared[pick(ratios)] for pick in (np.nanargmin, np.nanargmax))
        return {"ratio": float(np.nanmin(ratios)), "lowest": least, "highest": most}

    def _worst(self, ratios: Floats) -> Row:
        return {"group": self._table.compared[ratios.argmin()], "ratio": float(ratios.min())}

    def _small_and_low(self) -> list[str]:
        """Return the groups that are too small for a ratio, and would have a low one."""
        table, counts = self._table, self._counts.pooled
        small = [group for group in table.groups if group not in table.compared]
        if self._is_crossed or not small:
            return []
        ratios = ratio(
            counts.limits(table.members(small))[0], counts.limits(self._members)[1].max()
        )
        return [
            group for group, own in zip(small, ratios, strict=True) if own.round(14) < FOUR_FIFTHS
        ]

    def _corrected(self, p: float) -> float:
        return min(1.0, self._tables * p)
