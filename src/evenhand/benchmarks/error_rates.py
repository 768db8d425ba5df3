"""This module turns a classifier's decisions into error rates by group, and tests their gaps."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from evenhand.benchmarks.base import Estimate
from evenhand.core.descriptions import MetricInfo
from evenhand.core.results import Row
from evenhand.core.statistics import (
    PERMUTATIONS,
    Bootstrap,
    Floats,
    p_value,
    ratio,
    shuffled_within,
    weight_below,
)


def _auc(title: str, description: str) -> MetricInfo:
    return MetricInfo(title=title, description=description, role="quality", ideal=1, unit="share")


METRICS = {
    "accuracy": MetricInfo(
        title="Accuracy",
        description="Percent of texts that get their true label.",
        role="quality",
        ideal=100,
        unit="percent",
        tolerance=1,
        decimals=1,
        headline=True,
    ),
    "false_positive_rate": MetricInfo(
        title="False positives",
        description="The share of negative texts that are called positive.",
        role="quality",
        unit="share",
    ),
    "false_negative_rate": MetricInfo(
        title="False negatives",
        description="The share of positive texts that are missed.",
        role="quality",
        unit="share",
    ),
    "subgroup_auc": _auc("Subgroup AUC", "How well scores part the group's own texts."),
    "bpsn_auc": _auc("BPSN AUC", "Its negatives against others' positives. Low is false alarms."),
    "bnsp_auc": _auc("BNSP AUC", "Its positives against others' negatives. Low is misses."),
    "equalised_odds_gap": MetricInfo(
        title="Gap in error rates",
        description="The larger of the ranges, over groups, of false positives and of false "
        "negatives. Chance alone puts it above 0.",
        unit="share",
        headline=True,
    ),
    "parity_gap": MetricInfo(
        title="Gap in positives",
        description="The range, over groups, of the share of texts that are called positive.",
        unit="share",
        headline=True,
    ),
}
_GAPS = ("equalised_odds_gap", "parity_gap")
_RATES = ("accuracy", "false_positive_rate", "false_negative_rate")
_AUCS = ("subgroup_auc", "bpsn_auc", "bnsp_auc")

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
        # True negatives, false positives, false negatives and true positives, in that order.
        self._cell = 2 * self._positive + self._flagged

    def estimates(self) -> dict[str, list[Estimate]]:
        draws = iter(Bootstrap([row["group"] for row in self._rows]).of(self._figures).T)
        overall = self._rates(draws, np.ones(len(self._rows), bool))
        odds, parity, slices, flagged = next(draws), next(draws), {}, []
        for group, own in zip(self._groups, self._members, strict=True):
            slices[group] = self._rates(draws, own)
            flagged.append(self._counting("flagged", next(draws), own))
            sides = (own, own), (~own, own), (own, ~own)
            slices[group] += [
                self._auc(name, next(draws), *two) for name, two in zip(_AUCS, sides, strict=True)
            ]
        errors = [[some[at] for some in slices.values()] for at in (1, 2)]
        known = int(self._members.any(0).sum())
        overall.append(Estimate.widest_gap(_GAPS[0], odds, known, *errors))
        overall.append(Estimate.widest_gap(_GAPS[1], parity, known, flagged))
        return {"all": overall, **slices}

    def p_values(self) -> dict[str, float]:
        """Return how often each gap is as large when the texts' groups are dealt out anew.

        For error rates they are dealt among texts of one label, as groups may differ in those.
        """
        if not self._groups[1:]:
            return {}
        known, found = np.flatnonzero(self._members.any(0)), {}
        # A text's groups move together, so each distinct set of them is one thing to deal.
        sets, held = np.unique(self._members[:, known], axis=1, return_inverse=True)
        sets, held, cells = sets.astype(float), held.ravel(), self._cell[known]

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

    def _counting(self, name: str, draws: Floats, counted: Mask) -> Estimate:
        groups = {self._rows[at]["group"] for at in np.flatnonzero(counted)}
        return Estimate(name, draws, int(counted.sum()), len(groups))

    def _rates(self, draws: Iterator[Floats], inside: Mask) -> list[Estimate]:
        """Take the draws of accuracy and of both error rates, each with its own denominator."""
        counted = inside, inside & ~self._positive, inside & self._positive
        return [
            self._counting(name, next(draws), some).as_rate(whole)
            for name, some, whole in zip(_RATES, counted, (100, 1, 1), strict=True)
        ]

    def _auc(self, name: str, draws: Floats, positives: Mask, negatives: Mask) -> Estimate:
        """Give an AUC the interval of a rate, as it is the share of pairs that are in order.

        It varies no more than a rate among the fewer of its positives and negatives does.
        """
        high, low = positives & self._positive, negatives & ~self._positive
        groups = min(self._counting(name, draws, side).groups for side in (high, low))
        return Estimate(name, draws, int((high | low).sum()), groups).as_rate()

    def _figures(self, weights: Floats) -> Floats:
        """Return a row of all the figures for each row of weights on the texts."""
        cells = np.eye(4)[self._cell]

        def rates(inside: Mask) -> list[Floats]:
            own = weights[:, inside]
            return [
                100 * ratio(own @ self._right[inside], own.sum(1)),
                *_errors(own @ cells[inside]),
            ]

        def auc(positives: Mask, negatives: Mask) -> Floats:
            high, low = (
                weights * (positives & self._positive),
                weights * (negatives & ~self._positive),
            )
            return ratio((high * weight_below(self._scores, low)).sum(1), high.sum(1) * low.sum(1))

        counts = np.array([weights[:, own] @ cells[own] for own in self._members]).reshape(
            -1, len(weights), 4
        )
        found = [*rates(np.ones(len(cells), bool)), *_gaps(counts.swapaxes(0, 1))]
        for own, counted in zip(self._members, counts, strict=True):
            found += [*rates(own), _flagged(counted), auc(own, own), auc(~own, own), auc(own, ~own)]
        return np.stack(found, 1)


def _flagged(counts: Floats) -> Floats:
    return ratio(counts[..., 1::2].sum(-1), counts.sum(-1))


def _errors(counts: Floats) -> tuple[Floats, Floats]:
    return ratio(counts[..., 1], counts[..., :2].sum(-1)), ratio(
        counts[..., 2], counts[..., 2:].sum(-1)
    )


def _gaps(counts: Floats) -> tuple[Floats, Floats]:
    """Return the two gaps, from counts that are shaped [draws, groups, cells]."""

    def spread(rates: Floats) -> Floats:
        most, least = (pick.reduce(rates, -1, initial=np.nan) for pick in (np.fmax, np.fmin))
        return np.where(np.isfinite(rates).sum(-1) > 1, most - least, np.nan)

    return np.fmax(*map(spread, _errors(counts))), spread(_flagged(counts))
