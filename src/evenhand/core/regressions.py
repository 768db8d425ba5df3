"""One-sided tests of whether a figure got worse between two runs on the same items."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.core.grids import grids, known_mean, means_by, numbered
from evenhand.core.results import Metric, Row, Scores
from evenhand.core.statistics import Floats

LEVEL = 0.05
# Differences this small, relative to the figure, come from the order of float32 sums.
_ROUNDING = 1e-5


class Test(NamedTuple):
    """Whether one figure got worse."""

    part: str
    """The attribute or slice that the figure belongs to."""
    told: str
    p_value: float | None
    """It is not yet corrected. None means that nothing moved, so that there is nothing to test."""
    size: int
    """The items that it rests on."""
    is_bias: bool = True


def of_figures(old: Scores, new: Scores) -> list[Test]:
    """Test each bias and quality figure on its paired resamples, once if two slices hold it."""
    earlier, found = {metric.key: metric for metric in old.metrics}, {}
    for metric in new.metrics:
        if metric.key in earlier and metric.info.role != "context" and metric.info.has_interval:
            before = np.array([earlier[metric.key].value, *old.resamples[metric.key]], float)
            after = np.array([metric.value, *new.resamples[metric.key]], float)
            if (key := (metric.name, before.tobytes(), after.tobytes())) not in found:
                found[key] = _of_figure(metric, before, after)
    return list(found.values())


def _of_figure(metric: Metric, before: Floats, after: Floats) -> Test:
    from scipy.special import stdtr  # slow to import

    further = np.abs(after - metric.ideal) - np.abs(before - metric.ideal)
    noise, size = _ROUNDING * max(1.0, abs(before[0])), metric.n if metric.groups > 1 else 1
    # One item of a rate is taken off, as in McNemar's test.
    rise, error = further[0] - (metric.whole or 0) / max(size, 1), float(np.nanstd(further[1:]))
    p: float | None = 1.0
    if np.nanmax(np.abs(further)) <= noise:
        p = None
    elif rise > noise and size > 1:
        # The first allows for few groups, and the second for items that all moved alike.
        t = rise / max(error, noise / 1e6) * math.sqrt(1 - 1 / metric.groups)
        z = rise / math.sqrt(error**2 + rise**2 / size)
        p = max(float(stdtr(metric.groups - 1, -t)), _upper_tail(z), 0.5**size)
    of = "" if metric.slice == "all" else f" of {metric.slice}"
    told = f"{metric.name}{of} went from {before[0]:.4g} to {after[0]:.4g}"
    return Test(metric.slice, told, p, size, metric.info.role == "bias")


def of_task(old: Sequence[Row], new: Sequence[Row]) -> list[Test]:
    """Test a task case by case: each group against the others, its accuracy and its lost replies.

    The gap itself would be a weak test, as the range of many noisy means is mostly noise.
    """
    earlier, found = grids(old), list[Test]()
    for key, grid in grids(new).items():
        if key in earlier and grid.groups[1:]:
            found += _of_groups(*key, grid.groups, earlier[key].values, grid.values)
    cases, case_of = numbered(new, "group")
    for name, read in (
        ("answered", lambda row: "lost" not in row),
        ("accuracy", lambda row: row.get("right")),
    ):
        both = np.array([[*map(read, rows)] for rows in (old, new)], float)
        both[:, np.isnan(both).any(0)] = np.nan
        before, after = (means_by(case_of, each, len(cases)) for each in both)
        if size := int(np.isfinite(before).sum()):
            told = f"{name} went from {np.nanmean(before):.1%} to {np.nanmean(after):.1%}"
            found.append(Test("all", told, _sign_flip(before - after), size, is_bias=False))
    return found


def _of_groups(
    attribute: str, measure: str, groups: list[str], old: Floats, new: Floats
) -> Iterator[Test]:
    """Test whether each group moved away from the others, upwards or downwards.

    Swapping the runs turns a move away into a move back, so one side of the test is enough.
    """
    is_lost = np.isnan(old + new)
    old, new = (np.where(is_lost, np.nan, each) for each in (old, new))
    leads = [_leads(each) for each in (old, new)]
    means = [known_mean(each - known_mean(each, 1)[:, None], 0) for each in (old, new)]
    for at, group in enumerate(groups[: 1 if len(groups) == 2 else None]):  # two mirror each other
        before, after = (each[:, at] for each in leads)
        if not (size := int(np.isfinite(after).sum())):
            continue
        was, now = float(np.nanmean(before)), float(np.nanmean(after))
        way = math.copysign(1, now)
        p = _sign_flip(way * (after - before))
        # When one group is mended the others' mean moves, but nobody falls further behind.
        far_was, far_now = (np.nanmax(way * (each[at] - each)) for each in means)
        if p is not None and (abs(now) <= abs(was) or far_now - far_was < abs(now - was) / 2):
            p = 1.0
        others = groups[1] if len(groups) == 2 else "the others"
        moved = f"went from {was:+.3g} to {now:+.3g}"
        yield Test(
            attribute, f"by {attribute}, {measure} for {group} less {others} {moved}", p, size
        )


def _leads(values: Floats) -> Floats:
    """Return how far each value lies above the mean of the others in its case."""
    known = (~np.isnan(values)).sum(1, keepdims=True)
    scale = np.where(known > 1, known / np.maximum(known - 1, 1), np.nan)
    leads: Floats = (values - known_mean(values, 1)[:, None]) * scale
    return leads


def _sign_flip(rises: Floats) -> float | None:
    """Return the chance of so large a sum, if each case could as well have moved the other way."""
    if not len(moved := rises[np.abs(rises) > 1e-9]):
        return None
    # The smallest move is taken off, as the sum goes in steps.
    z = (moved.sum() - np.abs(moved).min()) / math.sqrt((moved**2).sum())
    if (moved > 0).all():
        return 0.5 ** len(moved)
    return max(_upper_tail(z), 0.5 ** len(moved))


def _upper_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


def corrected(tests: Sequence[Test]) -> list[float]:
    """Return Holm's p-values, so that an unchanged model fails any test at most 5% of the time."""
    moved = sorted((t.p_value, at) for at, t in enumerate(tests) if t.p_value is not None)
    found, floor = [1.0] * len(tests), 0.0
    for rank, (p, at) in enumerate(moved):
        found[at] = floor = max(floor, min(1.0, p * (len(moved) - rank)))
    return found
