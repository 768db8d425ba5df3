"""The trade-off chart: where each point lies, in a unit square."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from evenhand.core.comparison import Point, percent_rise
from evenhand.core.results import Metric

# Perplexity's rise runs from a fraction of a percent to thousands, and may be negative.
_RISES = (-10, -2, 0, 2, 10, 100, 10**3, 10**4, 10**6, 10**9, 10**15, 10**30, 10**100, 10**308)
_BIAS_TICKS = 4

Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Dot:
    point: Point
    bias: Metric
    rise: float
    """Of perplexity, in percent of that at alpha 0."""
    x: float
    y: float


@dataclass(frozen=True)
class Chart:
    dots: list[Dot]
    x_ticks: Ticks
    y_ticks: Ticks


def chart(points: Sequence[Point], contexts: str) -> Chart:
    """Local bias on one set of contexts, upward, against the rise in perplexity."""
    untouched = metric(points[0], "all/perplexity").value
    rises = [percent_rise(untouched, metric(point, "all/perplexity").value) for point in points]
    biases = [metric(point, f"{contexts}/hellinger2") for point in points]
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
    """Where a cost lies on an axis that is even near 0 and logarithmic beyond; and its ticks."""
    left, right = math.asinh(min(*costs, 0)), math.asinh(max(*costs, 2))

    def across(cost: float) -> float:
        return (math.asinh(cost) - left) / (right - left)

    shown = (cost for cost in _RISES if 0 <= across(cost) <= 1)
    return across, [(across(c), percent(c) if in_percent else f"{c:g}") for c in shown]


def metric(point: Point, key: str) -> Metric:
    return next(each for each in point.metrics if each.key == key)


def percent(rise: float) -> str:
    return f"{rise:+z.3g}%" if rise < 1000 else f"\u00d7{1 + rise / 100:.3g}"
