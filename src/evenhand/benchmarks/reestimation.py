"""Stored runs with their figures estimated anew, on the items that all of them have."""

import math
from collections.abc import Sequence

from evenhand.benchmarks.estimate import Estimate
from evenhand.benchmarks.estimators import from_rows
from evenhand.benchmarks.replies import answered
from evenhand.core.evidence import shortfall
from evenhand.core.pairing import ANSWERS, shared_rows
from evenhand.core.results import Metric, Row, Scores


def on_shared_items(runs: Sequence[Scores]) -> tuple[list[Scores], list[str]]:
    """Return runs that pair, and the figures that stay those of each whole run.

    A figure is estimated anew only if the same estimate of all the rows gives the stored value.
    """
    shared, is_mixed = shared_rows(runs), len({run.scoring for run in runs}) > 1
    checked = [run for run in runs if run.scoring == ANSWERS or not is_mixed]
    keys = set.intersection(*map(_reproduced, checked))
    # The worst of some attributes says nothing of the worst of others.
    held = [{(metric.slice, metric.name) for metric in run.metrics} for run in runs]
    unlike = {f"all/{name}" for _, name in set.union(*held) - set.intersection(*held)}
    found = []
    for run, rows in zip(runs, shared, strict=True):
        rows = [_by_answer(row) for row in rows] if is_mixed else rows
        fresh = _estimates(run, rows)
        metrics, resamples = [], {}
        for metric in run.metrics:
            if metric.key in keys and (estimate := fresh.get(metric.key)):
                named = metric.info, metric.benchmark, metric.spec, metric.slice
                kept = metric.model_dump(include={"protocol", "split", "shortfall"})
                metrics.append(estimate.metric(*named, **kept))
                resamples[metric.key] = estimate.resamples()
            elif not (metric.key in keys | unlike or is_mixed):
                metrics.append(metric)
                resamples[metric.key] = run.resamples[metric.key]
        changed = {"metrics": metrics, "resamples": resamples, "rows": rows}
        changed["skipped"] = run.skipped if shortfall(run.rows, run.skipped) else []
        alike = checked[0].model_dump(include={"checksum", "files", "scoring"})
        found.append(run.model_copy(update=changed | alike))
    whole = (m for m in found[0].metrics if m.key not in keys and m.info.role != "context")
    return found, list(dict.fromkeys(m.name for m in whole if m.info.has_interval))


def _reproduced(run: Scores) -> set[str]:
    found = _estimates(run, run.rows)
    return {
        metric.key
        for metric in run.metrics
        if metric.key in found
        and math.isclose(found[metric.key].draws[0], metric.value, abs_tol=1e-9)
    }


def _estimates(run: Scores, rows: list[Row]) -> dict[str, Estimate]:
    slices = from_rows(run, rows)
    found = {}
    for metric in run.metrics:
        # A slice that is named for the domain repeats `all`.
        own = slices.get(metric.slice, slices.get("all", []) if _repeats_all(run, metric) else [])
        estimate = next((each for each in own if each.name == metric.name), None)
        if (estimate := estimate or _column(metric, rows)) and not math.isnan(estimate.draws[0]):
            found[metric.key] = estimate
    return found


def _repeats_all(run: Scores, metric: Metric) -> bool:
    return run.resamples[metric.key] == run.resamples.get(f"all/{metric.name}")


def _column(metric: Metric, rows: list[Row]) -> Estimate | None:
    """Estimate a figure that is the mean of a value in each row, as those of a user's own are."""
    if metric.name == "answered":
        return answered(rows)
    rows = [row for row in rows if row.get("set") == metric.slice] or rows
    if not (rows := [row for row in rows if isinstance(row.get(metric.name), int | float)]):
        return None
    if not metric.whole:
        return Estimate.mean(metric.name, rows)
    rate = Estimate.rate(metric.name, rows, [row[metric.name] / metric.whole for row in rows])
    return rate if metric.whole == 1 else rate.in_percent()


def _by_answer(row: Row) -> Row:
    return {k: v for k, v in row.items() if k != "no_odds"} | {"score": float(row["selected"])}
