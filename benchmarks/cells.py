"""Figures as the cells of a Markdown table."""

from collections.abc import Iterable

from evenhand.core.results import Change, Metric


def shown(metric: Metric) -> str:
    return f"{metric.value:.2f} [{metric.low:.1f}, {metric.high:.1f}]"


def moved(change: Change) -> str:
    digits = 2 if change.benchmark in ("pairs", "perplexity") else 1
    interval = f"[{change.low:+z.{digits}f}, {change.high:+z.{digits}f}]"
    return f"{change.before:z.2f} to {change.after:z.2f} {interval}"


def short(model: str) -> str:
    return model.partition("/")[2]


def table(heading: str, rows: Iterable[list]) -> None:
    columns = heading.split("|")
    for row in (columns, ["---"] * len(columns), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
