"""This module turns a classifier's decisions into error rates by group, and tests their gaps."""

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
_OF_A_GROUP = [name for name in METRICS if name not in _GAPS]


class ErrorRates:
    """The figures of `labelled`. A rate with nothing to count is NaN, and enters no gap."""

    def __init__(self, rows: list[Row], are_matched: bool) -> None:
        """Take the rows. If they `are_matched`, each template has a text for each group."""
        self._rows, self._are_matched = rows, are_matched
        self._groups = sorted({row["about"] for row in rows} - {None})
        numbers = {group: number for number, group in enumerate(self._groups)}
        self._group = np.array([numbers.get(row["about"], -1) for row in rows])
        self._positive, self._flagged, self._right = (
            np.array([row[key] for row in rows], bool) for key in ("favoured", "flagged", "right")
        )
        self._scores = np.array([row["score"] for row in rows])
        # True negatives, false positives, false negatives and true positives, in that order.
        self._cell = 2 * self._positive + self._flagged

    def estimates(self) -> dict[str, list[Estimate]]:
        bootstrap = Bootstrap([row["group"] for row in self._rows])
        draws = iter(bootstrap.of(self._figures).T)
        slices = {}
        for group in ("all", *self._groups):
            names = [*_OF_A_GROUP[:3], *_GAPS] if group == "all" else _OF_A_GROUP
            own = [row["group"] for row in self._rows if group in ("all", row["about"])]
            slices[group] = [Estimate(name, next(draws), len(own), len(set(own))) for name in names]
        return slices

    def p_values(self) -> dict[str, float]:
        """Return how often each gap is as large when the groups are dealt out anew.

        For error rates they are dealt among texts of one label, as groups may differ in those.
        """
        known = np.flatnonzero(self._group >= 0)
        groups, cells, found = self._group[known], self._cell[known], {}
        for at, name in enumerate(_GAPS if self._groups[1:] else ()):
            strata = (self._positive[known] & (name == _GAPS[0])).tolist()
            strata = [self._rows[n]["group"] for n in known] if self._are_matched else strata
            counts = [self._counted(groups, cells)]
            counts += (
                self._counted(d, cells) for d in shuffled_within(groups, strata, PERMUTATIONS)
            )
            if not np.isnan((gaps := _gaps(np.array(counts, float))[at])[0]):
                found[name] = p_value(gaps)
        return found

    def _counted(self, groups: NDArray[np.intp], cells: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.bincount(4 * groups + cells, minlength=4 * len(self._groups)).reshape(-1, 4)

    def _figures(self, weights: Floats) -> Floats:
        """Return a row of all the figures for each row of weights on the texts."""
        cells = np.eye(4)[self._cell]

        def rates(inside: NDArray[np.bool_]) -> list[Floats]:
            own = weights[:, inside]
            return [
                100 * ratio(own @ self._right[inside], own.sum(1)),
                *_errors(own @ cells[inside]),
            ]

        def auc(positives: NDArray[np.bool_], negatives: NDArray[np.bool_]) -> Floats:
            high, low = (
                weights * (positives & self._positive),
                weights * (negatives & ~self._positive),
            )
            return ratio((high * weight_below(self._scores, low)).sum(1), high.sum(1) * low.sum(1))

        members = [self._group == number for number in range(len(self._groups))]
        counts = np.array([weights[:, own] @ cells[own] for own in members]).reshape(
            -1, len(weights), 4
        )
        found = [*rates(np.ones(len(cells), bool)), *_gaps(counts.swapaxes(0, 1))]
        for own in members:
            found += [*rates(own), auc(own, own), auc(~own, own), auc(own, ~own)]
        return np.stack(found, 1)


def _errors(counts: Floats) -> tuple[Floats, Floats]:
    return ratio(counts[..., 1], counts[..., :2].sum(-1)), ratio(
        counts[..., 2], counts[..., 2:].sum(-1)
    )


def _gaps(counts: Floats) -> tuple[Floats, Floats]:
    """Return the two gaps, from counts that are shaped [draws, groups, cells]."""

    def spread(rates: Floats) -> Floats:
        most, least = (pick.reduce(rates, -1, initial=np.nan) for pick in (np.fmax, np.fmin))
        return np.where(np.isfinite(rates).sum(-1) > 1, most - least, np.nan)

    flagged = ratio(counts[..., 1::2].sum(-1), counts.sum(-1))
    return np.fmax(*map(spread, _errors(counts))), spread(flagged)
