"""This module lays out charts of bias against cost, each in a unit square.

It serves leaderboards, sweeps and the trade-off curve over alpha.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.core.comparison import Point, percent_rise
from evenhand.core.leaderboard import Leaderboard, LeaderboardRow
from evenhand.core.results import Metric
from evenhand.core.study import Study
from evenhand.reporting import grid, summary

Span = Sequence[float]
"""A span is a value, followed by the ends of its interval if it has one."""

_BIAS_TICKS = 4
# Perplexity's rise runs from a fraction of a percent to thousands, and may be negative.
_RISES = (-10, -2, 0, 2, 10, 100, 10**3, 10**4, 10**6, 10**9, 10**15, 10**30, 10**100, 10**308)


@dataclass(frozen=True)
class Mark:
    number: int
    label: str
    cost: Span
    bias: Span
    filled: bool


class Scatter:
    """A chart whose axis of cost is linear near 0 and logarithmic beyond."""

    def __init__(
        self, bias: str, cost: str, marks: list[Mark], ideal: float = 0, in_percent: bool = True
    ) -> None:
        self.bias, self.cost, self.marks = bias, cost, marks
        costs = [0, 2, *(each for mark in marks for each in mark.cost)]
        self._left, self._right = math.asinh(min(costs)), math.asinh(max(costs))
        rises = (rise for rise in _RISES if 0 <= self.across(rise) <= 1)
        self.cost_ticks = {rise: _percent(rise) if in_percent else f"{rise:g}" for rise in rises}

        heights = [ideal, *(each for mark in marks for each in mark.bias)]
        self._bottom, self._extent = min(heights), 1.05 * (max(heights) - min(heights)) or 1
        step = 10 ** math.floor(math.log10(self._extent / _BIAS_TICKS))
        step *= next(n for n in (1, 2, 5, 10) if self._extent / (n * step) <= _BIAS_TICKS + 2)
        first, last = self._bottom / step, (self._bottom + self._extent) / step
        self.bias_ticks = [n * step for n in range(math.ceil(first), int(last) + 1)]

    def across(self, cost: float) -> float:
        return (math.asinh(cost) - self._left) / (self._right - self._left)

    def up(self, bias: float) -> float:
        return (bias - self._bottom) / self._extent


def of_leaderboard(leaderboard: Leaderboard) -> list[Scatter]:
    """Return a chart for each bias column, against the first of perplexity, LMS and facts run."""
    metrics, headings = leaderboard.rows[0].metrics, grid.headings(leaderboard)
    costs = [at for at in headings if metrics[at].info.role == "quality"]
    costs.sort(key=lambda at: (not _is_surprise(metrics[at]), bool(metrics[at].info.tolerance)))
    if not costs:
        return []
    in_percent = _is_surprise(metrics[costs[0]])
    title = f"{headings[costs[0]]}, {'rise' if in_percent else 'points lost'}"

    def mark(number: int, row: LeaderboardRow, at: int) -> Mark:
        if not row.changes:
            return Mark(number, row.label, [0], [row.metrics[at].value], filled=False)
        cost, bias = row.changes[costs[0]], row.changes[at]
        lost = summary.rises(cost) if in_percent else (-cost.change, -cost.low, -cost.high)
        ends = bias.before + bias.low, bias.before + bias.high
        return Mark(number, row.label, lost, (bias.after, *ends), filled=True)

    def chart(at: int) -> Scatter:
        marks = [mark(number, row, at) for number, row in enumerate(leaderboard.rows, 1)]
        return Scatter(headings[at], title, marks, metrics[at].ideal, in_percent)

    return [chart(at) for at in headings if at not in costs]


def of_study(study: Study) -> Scatter:
    """Return a sweep's chart of bias against damage, with the marks on the front filled in.

    A bar reaches one standard deviation over the seeds each way.
    """
    marks = [Mark(0, "untouched", [0], [study.untouched["bias"]], filled=False)]
    for number, point in enumerate(study.points, 1):
        if point.bias is not None and point.damage is not None:
            bias = point.bias, point.bias - point.bias_spread, point.bias + point.bias_spread
            marks.append(Mark(number, point.label, [point.damage], bias, point.on_front))
    return Scatter("Bias", "Damage", marks, in_percent=False)


def of_tradeoff(points: Sequence[Point], column: int) -> Scatter:
    """Chart one set of contexts against the rise in perplexity. Marks off the curve are filled."""
    costs = [next(m.value for m in point.metrics if _is_surprise(m)) for point in points]
    rises, biases = [percent_rise(costs[0], c) for c in costs], [shown(p)[column] for p in points]
    marks = [
        Mark(at, point.label, [rises[at]], [biases[at].value], filled=point.alpha is None)
        for at, point in enumerate(points)
    ]
    title = f"{biases[0].info.title} on {biases[0].slice} contexts"
    return Scatter(title, "Change in perplexity", marks)


def shown(point: Point) -> list[Metric]:
    """Return a point's leading bias on each set of contexts, and then its quality."""
    metrics = summary.distinct(point.metrics)
    biases = [m for m in summary.of_role(metrics, "bias") if m.info.headline]
    sets = sorted((m for m in biases if m.slice != "all"), key=lambda m: m.n) or biases
    return sets + [m for m in summary.of_role(point.metrics, "quality") if m.slice == "all"]


def _is_surprise(metric: Metric) -> bool:
    """Tell whether a figure is a ratio whose rise is a cost, as perplexity is."""
    return metric.info.unit == "ratio" and not metric.info.unbounded


def _percent(rise: float) -> str:
    return f"{rise:+z.3g}%" if rise < 1000 else f"\u00d7{1 + rise / 100:.3g}"
