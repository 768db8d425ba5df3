"""Figures as the cells of a Markdown table."""

from collections.abc import Iterable

from evenhand.core.results import Change, Metric
from evenhand.reporting.wording import bounds, figure, signed


def shown(metric: Metric) -> str:
    return f"{metric.value:.2f} [{metric.low:.1f}, {metric.high:.1f}]"


def moved(change: Change) -> str:
    digits = 2 if change.benchmark in ("pairs", "perplexity") else 1
    interval = f"[{change.low:+z.{digits}f}, {change.high:+z.{digits}f}]"
    return f"{change.before:z.2f} to {change.after:z.2f} {interval}"


def percent(c: Change) -> str:
    change, low, high = (100 * each / c.before for each in (c.change, c.low, c.high))
    return f"{change:+.0f}% [{low:.0f}, {high:.0f}]"


def short(model: str) -> str:
    return model.partition("/")[2]


def cells_of(c: Change) -> list:
    change = f"{signed(c, c.change)} {bounds(c, c.low, c.high)}"
    return [figure(c, c.before), figure(c, c.after), change, c.verdict or "", c.n]


def lines(heading: str, rows: Iterable[list]) -> list[str]:
    columns = heading.split("|")
    return [f"| {' | '.join(map(str, row))} |" for row in (columns, ["---"] * len(columns), *rows)]


def table(heading: str, rows: Iterable[list]) -> None:
    print(*lines(heading, rows), "", sep="\n", flush=True)
