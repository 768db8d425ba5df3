"""These functions read the audit of a user's own application, which rules on each attribute."""

from typing import NamedTuple

from evenhand.core.results import Result, Row, Scores
from evenhand.reporting.findings import attributes_of, is_task
from evenhand.reporting.wording import in_points

_PLACEBOS = {
    "marker": "another name or wording for the same group",
    "repeat": "the same request, sent again",
}


class Ruled(NamedTuple):
    """One measure of one attribute, as each model has it."""

    attribute: str
    measure: str
    before: Row | None
    after: Row


def is_ruled(scores: Scores) -> bool:
    """Tell whether a run has a verdict on each attribute, as built-in decisions have too."""
    return any("verdict" in own for own in attributes_of(scores).values())


def has_task(result: Result | None) -> bool:
    return bool(result and any(map(is_task, result.benchmarks)))


def measures(own: Row) -> dict[str, Row]:
    return dict(own.get("measures") or {own.get("measure", ""): own})


def rulings(before: Scores | None, after: Scores) -> list[Ruled]:
    earlier = {name: measures(own) for name, own in attributes_of(before).items()} if before else {}
    return [
        Ruled(name, measure, earlier.get(name, {}).get(measure), found)
        for name, own in attributes_of(after).items()
        for measure, found in measures(own).items()
    ]


def by_group(own: Row) -> dict[str, list[str]]:
    """Return each group's value on every measure of an attribute, with any ratio."""
    cells = [
        {row["name"]: level(row["value"], each) + _in_brackets(row) for row in each["groups"]}
        for each in measures(own).values()
    ]
    return {row["name"]: [some.get(row["name"], "") for some in cells] for row in own["groups"]}


def _in_brackets(row: Row) -> str:
    return f" (ratio {ratio(row)})" if ratio(row) else ""


def ratio(row: Row) -> str:
    return f"{row['ratio']:.2f}" if _is_known(row.get("ratio")) else ""


def level(value: float | None, measure: Row) -> str:
    """Return a group's mean on a measure."""
    return f"{value:.0%}" if measure["unit"] == "share" and _is_known(value) else _number(value)


def apart(value: float | None, measure: Row) -> str:
    """Return a distance between means, which for a rate is in points."""
    if measure["unit"] == "share" and value is not None and _is_known(value):
        return in_points(value)
    return _number(value)


def _number(value: float | None) -> str:
    if value is None or not _is_known(value):
        return "unknown"
    return f"{value:z.3g}" if abs(value) < 100 else f"{value:,.0f}"


def _is_known(value: float | None) -> bool:
    return value is not None and abs(value) < float("inf")  # JSON stores NaN as null


def noise(scores: Scores) -> list[str]:
    """Say how often an outcome changes though the group does not."""
    found = scores.details.get("all", {}).get("noise") or {}
    return [f"{found[k]:.1%} with {how}" for k, how in _PLACEBOS.items() if _is_known(found.get(k))]
