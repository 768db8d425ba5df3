"""This module sorts a run's slices into tables that give each group or part one row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

from evenhand.core.results import Result, Scores
from evenhand.reporting.findings import attributes_of
from evenhand.reporting.naming import run_names
from evenhand.reporting.summary import M, distinct

_MOST_GROUPS = 16


@dataclass(frozen=True)
class Pivot(Generic[M]):
    columns: list[M]
    """The first figure of each metric."""
    rows: dict[str, list[M | None]]


def pivot(scores: Scores, figures: Sequence[M]) -> Pivot[M]:
    """Return a run's figures by slice, less the groups that its pictures already give a row."""
    drawn = groups(scores) if attributes_of(scores) else set()
    own = [m for m in distinct(figures) if m.spec == scores.spec and m.slice not in drawn]
    own = [m for m in own if m.slice != "all" or scores.protocol]
    names, cells = dict.fromkeys(m.name for m in own), {m.key: m for m in own}
    columns = [next(m for m in own if m.name == name) for name in names]
    return Pivot(columns, {m.slice: [cells.get(f"{m.slice}/{n}") for n in names] for m in own})


def groups(scores: Scores) -> set[str]:
    """Return the slices that are single groups."""
    slices = {metric.slice for metric in scores.metrics} - {"all"}
    if scores.info.view in ("selection", "errors"):
        return slices
    if scores.info.view == "groups":
        named = {row["name"] for own in attributes_of(scores).values() for row in own["groups"]}
        rated = {m.slice for m in scores.metrics if m.info.role == "context"}
        return (slices & (named | rated)) - set(scores.details)
    return set()


def in_brief(figures: Sequence[M], result: Result | None) -> list[M]:
    """Return the figures for a terminal or a card, which have no room for many groups.

    Of an attribute they give the main figure of bias, and any other only if it got worse.
    """
    if result is None:
        return distinct(figures)
    many = {s.spec: groups(s) for s in _crowded(result)}
    attributes = {s.spec: attributes_of(s) for s in result.benchmarks}

    def is_shown(m: M) -> bool:
        is_main = m.info.role == "bias" and m.info.headline and m.info.has_interval
        is_lesser = m.slice in attributes.get(m.spec, ()) and not is_main
        is_worse = getattr(m, "verdict", "") == "worse"
        return m.slice not in many.get(m.spec, ()) and (is_worse or not is_lesser)

    return list(filter(is_shown, distinct(figures)))


def left_out(result: Result) -> list[str]:
    names = run_names(result.benchmarks)
    return [
        f"{names[s.spec]}: the report and the JSON give each of its {len(groups(s))} groups."
        for s in _crowded(result)
    ]


def _crowded(result: Result) -> list[Scores]:
    """Return the runs with too many groups to list. One that ranks them has its findings said."""
    runs = result.benchmarks
    return [s for s in runs if len(groups(s)) > (0 if attributes_of(s) else _MOST_GROUPS)]
