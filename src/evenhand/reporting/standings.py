"""This module draws the groups of each attribute, one row to a group and the worst first."""

from math import ceil, isfinite, log10
from statistics import fmean

from evenhand.core.results import Row, Scores
from evenhand.reporting.application import ratio
from evenhand.reporting.dots import Dot, Picture, Section
from evenhand.reporting.findings import attributes_of, is_task
from evenhand.reporting.gaps import Gap, gaps
from evenhand.reporting.naming import capitalised

_NO_FINDING = {
    "even": "Even: the gap was shown to be within the tolerance",
    "uneven": "Uneven within one kind of case, or in the replies that were lost",
    "inconclusive": "Inconclusive: these cases show neither a gap, nor that there is none",
}


def standings(before: Scores | None, after: Scores) -> Section:
    new, old = attributes_of(after), attributes_of(before) if before else {}
    pictures = []
    for gap in gaps(after):
        own, earlier = new[gap.attribute], old.get(gap.attribute, {})
        earlier = earlier.get("measures", {}).get(own.get("measure"), earlier)
        # Attributes that are measured alike share a scale, so that their pictures compare.
        alike = [e for e in (*new.values(), *old.values()) if e.get("title") == own.get("title")]
        pictures.append(_picture(gap, own, earlier, [*alike, earlier]))
    first = next(iter(new.values()), {})
    what = "mean" if is_task(after) else first.get("of", "how well it is treated")
    what += ", as a logarithm" * (first.get("unit") == "log-odds")
    text = (
        f"Each group's dot is {'its ' * is_task(after)}{what}, with a 95% interval. The group that "
        "fares worst comes first, and the line is the mean of them all."
    )
    return Section(
        "Group by group",
        text + " The sentences are of the model after the change." * bool(old),
        pictures,
    )


def _picture(gap: Gap, own: Row, earlier: Row, alike: list[Row]) -> Picture:
    values = {row["name"]: row["value"] for row in earlier.get("groups", [])}
    dots = [
        Dot(row["name"], values.get(row["name"]), row["value"], _interval(row), ratio(row))
        for row in own["groups"]
        if row["value"] is not None
    ]
    span, form = (0.0, 1.0), "{:.0%}"
    if own["unit"] != "share":
        rows = (row for each in alike for row in each.get("groups", []))
        ends = [end for r in rows for end in _interval(r) or [r["value"]] if end is not None] or [0]
        span = (min(ends), max(ends)) if max(ends) > min(ends) else (ends[0] - 1, ends[0] + 1)
        form = f"{{:z,.{min(6, max(0, 3 - ceil(log10(span[1] - span[0]))))}f}}"
    said = gap.finding or _NO_FINDING.get(gap.verdict, "No gap between them is beyond chance")
    return Picture(
        capitalised(gap.attribute),
        dots,
        fmean([dot.after for dot in dots] or [0]),
        span,
        form,
        note=own.get("title", ""),
        finding=f"{said}.",
        example=gap.example if gap.finding else None,
    )


def _interval(row: Row) -> tuple[float, float] | None:
    ends = row["low"], row["high"]
    return ends if all(end is not None and isfinite(end) for end in ends) else None
