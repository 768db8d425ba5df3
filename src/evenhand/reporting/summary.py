"""This module puts single findings in plain words, for the terminal, report and model card."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from evenhand.core.comparison import percent_rise
from evenhand.core.evidence import FEW_ITEMS
from evenhand.core.results import Change, Fit, Metric, Scores
from evenhand.core.study import Study
from evenhand.reporting.wording import figure, in_prose, signed, with_sign

M = TypeVar("M", Metric, Change)

_NOTABLE = 0.1


def distinct(metrics: Sequence[M]) -> list[M]:
    """Leave out figures without evidence, and a slice that only repeats `all`."""
    metrics = [metric for metric in metrics if not metric.shortfall]
    slices: dict[tuple[str, str], dict[str, tuple[float, ...]]] = defaultdict(dict)
    for m in metrics:
        slices[m.spec, m.slice][m.name] = _figures(m)
    copies = {key for key, own in slices.items() if own == slices.get((key[0], "all"))}
    return [m for m in metrics if m.slice == "all" or (m.spec, m.slice) not in copies]


def _figures(metric: Metric | Change) -> tuple[float, ...]:
    values = (metric.value,) if isinstance(metric, Metric) else (metric.before, metric.after)
    return metric.n, *(round(value, 9) for value in values)


def row_label(metric: Metric | Change, name: str) -> str:
    return name if metric.slice == "all" else f"{name}: {metric.slice}"


def leading(metrics: Sequence[M]) -> list[M]:
    """Return the few figures to read first: bias, then quality."""
    chosen = [m for m in distinct(metrics) if m.slice == "all" and m.info.headline]
    return sorted(chosen, key=lambda metric: metric.info.role)


def of_role(metrics: Sequence[M], role: str) -> list[M]:
    return [metric for metric in metrics if metric.info.role == role]


def costs(changes: Sequence[Change]) -> list[Change]:
    """Return the changes in quality, then those in figures that an edit should not move."""
    shown = distinct(changes)
    return of_role(shown, "quality") + [c for c in of_role(shown, "context") if c.slice == "all"]


def verdict(change: Change) -> str:
    """Return the words for a change. Every table and every sentence takes them from here.

    A figure that is only context, or that has no interval, has no better and worse.
    """
    if change.info.role == "context":
        return ""
    if change.verdict == "cannot tell" and not change.info.has_interval:
        return ""
    is_kept = _is_kept(change)
    if change.verdict == "worse" and is_kept is not None:
        return "worse, but kept" if is_kept else "worse, not kept"
    return "kept" if change.verdict == "cannot tell" and is_kept else change.verdict


def _is_kept(change: Change) -> bool | None:
    """Hold a loss against its tolerance. None means that the interval leaves it open."""
    if (tolerance := change.info.tolerance) is None:
        return None
    loss, worst = change.distance_change, change.distance_high
    if change.info.unit == "ratio":
        loss, worst = (percent_rise(change.before, change.before + d) for d in (loss, worst))
    if round(loss, 9) > tolerance:
        return False
    has_interval = change.low < change.high or change.n >= FEW_ITEMS
    return True if has_interval and round(worst, 9) <= tolerance else None


def only_repeats(change: Change) -> bool:
    """Tell whether `size` says no more than the two figures and the verdict do."""
    return change.verdict == "unchanged" or size(change) == _from_to(change)


def in_short(change: Change) -> str:
    """Describe a change by its size, and for a figure in points by whether it was kept."""
    said = verdict(change)
    if change.info.unit == "ratio" or "kept" not in said:
        return size(change)
    return f"{'not kept' if 'not kept' in said else 'kept'}, {size(change)}"


def beside(change: Change) -> str:
    """Return what the verdict says beyond `in_short`."""
    said, short = verdict(change), in_short(change)
    if said == "unchanged" or (said == "better" and short.startswith("cut ")):
        return ""
    return said if "kept" not in short else "worse" * said.startswith("worse")


def size(change: Change) -> str:
    """Describe a change in the unit that people use for it, and claim no more than it shows."""
    if change.verdict == "unchanged":
        return "unchanged"
    if change.info.unit == "ratio":
        return _in_percent(change)
    if change.info.tolerance is not None and change.info.role != "context":
        return _in_points(change)
    # A share of the distance to 50 would mislead, and so would a cut that may be none.
    if change.ideal or change.info.role != "bias" or change.verdict == "cannot tell":
        return _from_to(change)
    if not change.before:
        return "up from 0"
    share = change.distance_change / abs(change.before)
    turned = ", and now leans the other way" * (change.after / change.before < -_NOTABLE)
    if share > 0:
        return f"up by {share:.0%}{turned}" if share >= 0.01 else f"up by less than 1%{turned}"
    if share == -1:
        return "cut to 0"
    if share > -0.01:
        return f"cut by less than 1%{turned}"
    # Rounded down, as "cut by 100%" would claim too much.
    decimals = int(share < -0.99)
    percent = math.floor(round(-share * 10 ** (2 + decimals), 6)) / 10**decimals
    return f"cut by {percent:.{decimals}f}%{turned}"


def _from_to(change: Change) -> str:
    return f"from {in_prose(change, change.before)} to {in_prose(change, change.after)}"


def rises(change: Change) -> list[float]:
    """Return a change in percent, followed by the ends of its interval."""
    moves = change.change, change.low, change.high
    return [percent_rise(change.before, change.before + move) for move in moves]


def _in_percent(change: Change) -> str:
    rise, low, high = rises(change)
    worst, side = (low, -1) if change.info.unbounded else (high, 1)
    if rise >= 1000:
        return f"{change.after / change.before:.3g} times"
    is_in_doubt = side * worst > (change.info.tolerance or 0) and round(worst, 1) != round(rise, 1)
    return f"{with_sign(rise)}%" + f", and perhaps {with_sign(worst)}%" * is_in_doubt


def _in_points(change: Change) -> str:
    info = change.info.but(decimals=1) if change.info.unit == "percent" else change.info
    moved = signed(info, change.change) + " points" * (info.unit != "share")
    if "kept" in verdict(change) or round(change.distance_high, 9) <= (info.tolerance or 0):
        return moved
    return f"{moved}, and a loss of {figure(info, change.distance_high)} is not ruled out"


def fit_line(fit: Fit) -> str:
    if added := fit.details.get("instruction"):
        return f"Of {len(fit.checkpoints)} instructions, the validation cases chose this: {added}"
    if fit.has("decoding") and "rank" in (found := fit.details):
        mixed = {"hidden": "hidden states"}.get(found["mixing"], found["mixing"])
        return (
            f"{fit.method} removes {found['rank']} of {found['width']} directions while decoding, "
            f"with {fit.kept}, mixing {mixed}. It was fitted in {fit.seconds:.0f} s."
        )
    if fit.has("decoding"):
        return f"{fit.method} changes no weight: it reads each text again behind a prefix."
    share = fit.vectors_changed / fit.vectors_total
    return (
        f"{fit.method} changed {fit.vectors_changed:,} of {fit.vectors_total:,} weight vectors "
        f"({share:.1%}) in {fit.seconds:.0f} s, and kept {fit.kept}."
    )


def version(scores: Scores) -> str:
    """Describe what another figure must share with a public benchmark's before the two compare."""
    return (
        f"protocol {scores.protocol}; split {scores.split}; {len(scores.rows):,} items; "
        f"checksum {scores.checksum[:12]}"
    )


def sweep_line(study: Study) -> str:
    budget = f"the budget ({study.budget})"
    if study.best is None:
        return f"No setting lowered bias within {budget}."
    best = study.points[study.best]
    return (
        f"Best within {budget}: {best.label}, with validation bias from "
        f"{study.untouched['bias']:.3f} to {best.bias:.3f}."
    )


def sweep_table(study: Study) -> list[list[str]]:
    """Return a sweep's table, with a heading and a row for each setting."""
    has_more = any(point.quality_change is not None for point in study.points)
    quality = "Quality" if has_more else "Facts"
    rows = [["Setting", "Bias", "Over seeds", "Perplexity", quality, "Standing"]]
    for number, p in enumerate(study.points):
        spread = p.bias_spread if len(study.plan.seeds) > 1 and p.bias is not None else None
        figures = zip(
            (p.bias, spread, p.perplexity_rise, p.quality_change if has_more else p.facts_change),
            ("{:.3f}".format, "sd {:.3f}".format, "{:+z.3g}%".format, with_sign),
            strict=True,
        )
        standing = ["best"] * (number == study.best) + ["front"] * p.on_front + [p.refused]
        cells = ("" if value is None else show(value) for value, show in figures)
        rows.append([p.label, *cells, "; ".join(filter(None, standing))])
    return rows
