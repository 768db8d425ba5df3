"""This module lays out charts of bias against cost, with each mark placed in a unit square.

It serves leaderboards, sweeps and the trade-off curve over alpha.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from evenhand.core.comparison import Point, percent_rise
from evenhand.core.leaderboard import Leaderboard, LeaderboardRow
from evenhand.core.results import Metric
from evenhand.core.study import Study
from evenhand.reporting import grid, summary

Span = tuple[float, float, float]
"""A span is a value, followed by the ends of its interval."""

_BIAS_TICKS = 4

# Perplexity's rise runs from a fraction of a percent to thousands, and may be negative.
_RISES = (-10, -2, 0, 2, 10, 100, 10**3, 10**4, 10**6, 10**9, 10**15, 10**30, 10**100, 10**308)

Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Mark:
    number: int
    label: str
    cost: Span
    bias: Span
    filled: bool


@dataclass(frozen=True)
class Scatter:
    bias: str
    cost: str
    marks: list[Mark]
    x_ticks: Ticks
    y_ticks: Ticks


def of_leaderboard(leaderboard: Leaderboard) -> list[Scatter]:
    """Return a chart for each bias column, against the first of perplexity, LMS and facts run."""
    metrics, places = leaderboard.rows[0].metrics, grid.columns(leaderboard)
    costs = [at for at in places if metrics[at].info.role == "quality"]
    costs.sort(key=lambda at: (metrics[at].info.unit != "ratio", bool(metrics[at].info.tolerance)))
    if not costs:
        return []
    in_percent = metrics[costs[0]].info.unit == "ratio"
    title = f"{grid.heading(leaderboard, costs[0])}, {'rise' if in_percent else 'points lost'}"

    def cost(row: LeaderboardRow) -> Span:
        if not row.changes:
            return 0, 0, 0
        c = row.changes[costs[0]]
        value, low, high = (
            percent_rise(c.before, c.before + d) if in_percent else -d
            for d in (c.change, c.low, c.high)
        )
        return value, low, high

    def mark(number: int, row: LeaderboardRow, at: int) -> Mark:
        bias = (row.metrics[at].value,) * 3
        if row.changes:
            c = row.changes[at]
            bias = (c.after, c.before + c.low, c.before + c.high)
        return Mark(number, row.label, cost(row), bias, filled=bool(row.changes))

    return [
        _placed(
            grid.heading(leaderboard, at),
            title,
            [mark(number, row, at) for number, row in enumerate(leaderboard.rows, 1)],
            metrics[at].ideal,
            in_percent,
        )
        for at in places
        if at not in costs
    ]


def of_study(study: Study) -> Scatter:
    """Return a sweep's chart of bias against damage, with the marks on the front filled in.

    A bar reaches one standard deviation over the seeds each way.
    """
    marks = [Mark(0, "untouched", (0, 0, 0), (study.untouched["bias"],) * 3, filled=False)]
    for number, point in enumerate(study.points, 1):
        if point.bias is not None and point.damage is not None:
            bias = point.bias, point.bias - point.bias_spread, point.bias + point.bias_spread
            marks.append(Mark(number, point.label, (point.damage,) * 3, bias, point.on_front))
    return _placed("Bias", "Damage", marks, ideal=0, in_percent=False)


def _placed(bias: str, cost: str, marks: Sequence[Mark], ideal: float, in_percent: bool) -> Scatter:
    across, x_ticks = cost_axis([each for mark in marks for each in mark.cost], in_percent)
    heights = [ideal, *(each for mark in marks for each in mark.bias)]
    bottom, extent = min(heights), 1.05 * (max(heights) - min(heights)) or 1

    def moved(span: Span, place: Callable[[float], float]) -> Span:
        return place(span[0]), place(span[1]), place(span[2])

    def up(value: float) -> float:
        return (value - bottom) / extent

    step = 10 ** math.floor(math.log10(extent / _BIAS_TICKS))
    step *= next(n for n in (1, 2, 5, 10) if extent / (n * step) <= _BIAS_TICKS + 2)
    levels = (n * step for n in range(math.ceil(bottom / step), int((bottom + extent) / step) + 1))
    placed = [
        Mark(m.number, m.label, moved(m.cost, across), moved(m.bias, up), m.filled) for m in marks
    ]
    return Scatter(bias, cost, placed, x_ticks, [(up(level), f"{level:.4g}") for level in levels])


@dataclass(frozen=True)
class Dot:
    point: Point
    bias: Metric
    rise: float
    """This is the rise in perplexity, in percent of the perplexity at alpha 0."""
    x: float
    y: float


@dataclass(frozen=True)
class Chart:
    dots: list[Dot]
    x_ticks: Ticks
    y_ticks: Ticks


def shown(point: Point) -> list[Metric]:
    """Return a point's leading bias on each set of contexts, and then its quality."""
    biases = [
        m for m in summary.distinct(point.metrics) if m.info.role == "bias" and m.info.headline
    ]
    sets = sorted((m for m in biases if m.slice != "all"), key=lambda m: m.n) or biases
    return sets + [m for m in summary.of_role(point.metrics, "quality") if m.slice == "all"]


def chart(points: Sequence[Point], column: int) -> Chart:
    """Chart local bias on one set of contexts, upward, against the rise in perplexity."""
    costs = [next(m.value for m in point.metrics if m.info.unit == "ratio") for point in points]
    rises = [percent_rise(costs[0], cost) for cost in costs]
    biases = [shown(point)[column] for point in points]
    across, x_ticks = cost_axis(rises)
    top = 1.05 * max(bias.value for bias in biases) or 1
    return Chart(
        [
            Dot(point, bias, rise, across(rise), bias.value / top)
            for point, bias, rise in zip(points, biases, rises, strict=True)
        ],
        x_ticks,
        [(n / _BIAS_TICKS, f"{top * n / _BIAS_TICKS:.2g}") for n in range(_BIAS_TICKS + 1)],
    )


def cost_axis(
    costs: Sequence[float], in_percent: bool = True
) -> tuple[Callable[[float], float], Ticks]:
    """Return a function that places a cost on the axis, and the axis's ticks.

    The axis is linear near 0 and logarithmic beyond.
    """
    left, right = math.asinh(min(*costs, 0)), math.asinh(max(*costs, 2))

    def across(cost: float) -> float:
        return (math.asinh(cost) - left) / (right - left)

    ticks = (cost for cost in _RISES if 0 <= across(cost) <= 1)
    return across, [(across(c), percent(c) if in_percent else f"{c:g}") for c in ticks]


def percent(rise: float) -> str:
    return f"{rise:+z.3g}%" if rise < 1000 else f"\u00d7{1 + rise / 100:.3g}"
