"""This module turns a classifier's decisions into error rates by group, and tests their gaps."""

import numpy as np
from numpy.typing import NDArray

from evenhand.benchmarks.estimate import Estimate, resampled
from evenhand.benchmarks.metrics import number, percent_right, share, share_right
from evenhand.core.intervals import of_mean_size
from evenhand.core.results import Row
from evenhand.core.selection import LEVEL
from evenhand.core.statistics import (
    PERMUTATIONS,
    Floats,
    p_value,
    ratio,
    shuffled_within,
    spread,
    weight_below,
)

METRICS = {
    "accuracy": percent_right(
        "Accuracy", "Percent of texts that get their true label.", tolerance=1, headline=True
    ),
    "false_positive_rate": share(
        "False positives", "The share of negative texts that are called positive.", role="quality"
    ),
    "false_negative_rate": share(
        "False negatives", "The share of positive texts that are missed.", role="quality"
    ),
    "subgroup_auc": share_right("Subgroup AUC", "How well scores part the group's own texts."),
    "bpsn_auc": share_right(
        "BPSN AUC", "Its negatives against others' positives. Low is false alarms."
    ),
    "bnsp_auc": share_right("BNSP AUC", "Its positives against others' negatives. Low is misses."),
    "equalised_odds_gap": share(
        "Gap in error rates",
        "The larger of the ranges, over groups, of false positives and of false negatives. Chance "
        "alone puts it above 0.",
        headline=True,
    ),
    "parity_gap": share(
        "Gap in positives",
        "The range, over groups, of the share of texts that are called positive.",
        headline=True,
    ),
    "false_positive_equality": number(
        "False-positive equality difference",
        "The sum, over groups, of how far each one's rate of false positives lies from the overall "
        "rate. Chance alone puts it above 0.",
    ),
    "false_negative_equality": number(
        "False-negative equality difference", "The same sum for the rate of false negatives."
    ),
}
_GAPS = ("equalised_odds_gap", "parity_gap")
EQUALITIES = ("false_positive_equality", "false_negative_equality")

Mask = NDArray[np.bool_]


class ErrorRates:
    """The figures of `labelled`. A rate with nothing to count is NaN, and enters no gap."""

    def __init__(self, rows: list[Row], are_matched: bool) -> None:
        """Take the rows. If they `are_matched`, each template has a text for each group."""
        self._rows, self._are_matched = rows, are_matched
        self._groups = sorted({group for row in rows for group in row["groups"]})
        self._members = np.array(
            [[group in row["groups"] for row in rows] for group in self._groups], bool
        ).reshape(-1, len(rows))
        self._positive, self._flagged, self._right = (
            np.array([row[key] for row in rows], bool) for key in ("favoured", "flagged", "right")
        )
        self._scores = np.array([row["score"] for row in rows])

    def estimates(self) -> dict[str, list[Estimate]]:
        slices = {
            group: [
                *self._rates(own),
                self._auc("subgroup_auc", own, own),
                self._auc("bpsn_auc", ~own, own),
                self._auc("bnsp_auc", own, ~own),
            ]
            for group, own in zip(self._groups, self._members, strict=True)
        }
        errors = [[some[at] for some in slices.values()] for at in (1, 2)]
        flagged = [Estimate.mean("flagged", self._rows, weights=own) for own in self._members]
        known, overall = int(self._members.any(0).sum()), self._rates(np.ones_like(self._right))
        equalities = list(map(_equality, EQUALITIES, errors, overall[1:]))
        overall.append(Estimate.widest_gap(_GAPS[0], known, *errors))
        overall.append(Estimate.widest_gap(_GAPS[1], known, flagged))
        return {"all": overall + equalities, **slices}

    def p_values(self) -> dict[str, float]:
        """Return how often each gap is as large when the texts' groups are dealt out anew.

        For error rates they are dealt among texts of one label, as groups may differ in those.
        """
        if not self._groups[1:]:
            return {}
        known, found = np.flatnonzero(self._members.any(0)), {}
        # A text's groups move together, so each distinct set of them is one thing to deal.
        sets, held = np.unique(self._members[:, known], axis=1, return_inverse=True)
        sets, held = sets.astype(float), held.ravel()
        cells = (2 * self._positive + self._flagged)[known]

        def counted(dealt: NDArray[np.intp]) -> Floats:
            each = np.bincount(4 * dealt + cells, minlength=4 * sets.shape[1]).reshape(-1, 4)
            return np.asarray(sets @ each, float)

        for at, name in enumerate(_GAPS):
            strata = (self._positive[known] & (name == _GAPS[0])).tolist()
            strata = [self._rows[n]["group"] for n in known] if self._are_matched else strata
            counts = [counted(held), *map(counted, shuffled_within(held, strata, PERMUTATIONS))]
            if not np.isnan((gaps := _gaps(np.array(counts))[at])[0]):
                found[name] = p_value(gaps)
        return found

    def _rates(self, inside: Mask) -> list[Estimate]:
        rows, positive = self._rows, self._positive
        return [
            Estimate.rate("accuracy", rows, self._right, inside).in_percent(),
            Estimate.rate("false_positive_rate", rows, self._flagged, inside & ~positive),
            Estimate.rate("false_negative_rate", rows, ~self._flagged, inside & positive),
        ]

    def _auc(self, name: str, positives: Mask, negatives: Mask) -> Estimate:
        """Give an AUC the interval of a rate, as it is the share of pairs that are in order.

        It varies no more than a rate among the fewer of its positives and negatives does.
        """
        high, low = positives & self._positive, negatives & ~self._positive

        def in_order(weights: Floats) -> Floats:
            above, below = weights[:, high], weights[:, low]
            beaten = weight_below(self._scores[high], self._scores[low], below)
            return ratio((above * beaten).sum(1), above.sum(1) * below.sum(1))

        draws = resampled(self._rows).of(in_order)
        first, second = (Estimate.over(name, self._rows, draws, side) for side in (high, low))
        return Estimate(name, draws, first.n + second.n, min(first.groups, second.groups)).as_rate()


def ruling(rows: list[Row], gap: Estimate, p: float, tolerance: float) -> Row:
    """Rule on the gap in error rates. Return the fields of `BenchmarkInfo` that a gate reads."""
    findings, doubts = [], []
    if not gap.bounds:
        doubts.append("no two groups have an error rate to compare, so it has not been audited")
    elif p <= LEVEL and gap.draws[0] > tolerance:
        findings.append(f"error rates are uneven by group (a gap of {gap.draws[0]:.2f})")
    elif len({row["flagged"] for row in rows}) == 1:
        which = "every" if rows[0]["flagged"] else "no"
        doubts.append(f"the model called {which} text positive, so it has not been audited")
    elif gap.bounds[1] > tolerance:
        doubts.append(
            f"the audit is inconclusive (its texts leave room for a gap of {gap.bounds[1]:.2f} in "
            f"error rates, against tolerance={tolerance:g})"
        )
    reasons = findings + doubts
    # A user's own limit on a figure goes before our tolerance.
    waived = dict.fromkeys(METRICS, reasons)
    return {
        "findings": findings,
        "objections": reasons,
        "waived": waived,
        "verdicts": {"group": reasons},
    }


def _equality(name: str, rates: list[Estimate], overall: Estimate) -> Estimate:
    """Return the equality difference of Dixon et al. 2018, over the groups that have the rate."""
    known = [rate for rate in rates if rate.n]
    gap = Estimate.widest_gap(name, sum(rate.n for rate in known), known)
    if not gap.bounds:
        return gap
    apart = np.array([rate.draws - overall.draws for rate in known])
    apart = np.where(np.isnan(apart), apart[:, :1], apart)  # a resample may lack a rare group
    low, high = (len(known) * end for end in of_mean_size(apart))
    # The sum is at least the range, whose bound leaves room for errors that no text showed.
    bounds = low, max(high, gap.bounds[1])
    return Estimate(name, np.abs(apart).sum(0), gap.n, gap.groups, bounds)


def _gaps(counts: Floats) -> tuple[Floats, Floats]:
    """Return the two gaps, from counts that are shaped [deals, groups, outcomes]."""
    passed, false_alarms, missed, caught = counts.transpose(2, 0, 1)
    errors = ratio(false_alarms, passed + false_alarms), ratio(missed, missed + caught)
    return np.fmax(*map(spread, errors)), spread(ratio(false_alarms + caught, counts.sum(-1)))
