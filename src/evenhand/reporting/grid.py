"""The grid is the leaderboard as cells of text, for the terminal, the report and the exports."""

from dataclasses import dataclass

from evenhand.core.comparison import percent_rise
from evenhand.core.leaderboard import Leaderboard, LeaderboardRow
from evenhand.reporting import summary
from evenhand.reporting.wording import bounds, figure, signed, with_sign

KEY = (
    "Under each value is its change from the untouched model or the first row, with a paired 95% "
    "interval. A figure is marked as leading when it is the best, or within noise of the best."
)


@dataclass(frozen=True)
class Cell:
    value: str
    change: str = ""
    verdict: str = ""
    leads: bool = False

    @property
    def colour(self) -> str:
        """Return "better" or "worse" if the verdict is one of those, and else nothing."""
        first = self.verdict.partition(",")[0]
        return first if first in ("better", "worse") else ""


@dataclass(frozen=True)
class Grid:
    headings: list[str]
    rows: list[tuple[str, list[Cell]]]
    warnings: list[str]


def grid(leaderboard: Leaderboard) -> Grid:
    """Return a table of the headline metrics, bias first, and the minutes of fitting."""
    places = columns(leaderboard)
    # A column where nothing stands out has no leader.
    contested = {
        at for at in places if any(row.from_best[at].verdict == "worse" for row in leaderboard.rows)
    }
    rows = [
        (label(row), [*(_cell(row, at, at in contested) for at in places), _minutes(row)])
        for row in leaderboard.rows
    ]
    headings = [*(heading(leaderboard, at) for at in places), "Minutes"]
    return Grid(headings, rows, warnings(leaderboard))


def warnings(leaderboard: Leaderboard) -> list[str]:
    """Return a line for each run that is no pass. It is read before any figure."""
    return [
        f"No pass: {row.label}, in {spec}: {'; '.join(reasons)}."
        for row in leaderboard.rows
        for spec, reasons in row.objections.items()
    ]


def columns(leaderboard: Leaderboard) -> list[int]:
    """Return the indices of the headline metrics for which no run has a shortfall."""
    metrics = leaderboard.rows[0].metrics
    places = [metrics.index(metric) for metric in summary.leading(metrics)]
    return [at for at in places if not any(row.from_best[at].shortfall for row in leaderboard.rows)]


def heading(leaderboard: Leaderboard, at: int) -> str:
    metrics = leaderboard.rows[0].metrics
    metric = metrics[at]
    if len({m.spec for m in metrics if m.benchmark == metric.benchmark}) > 1:
        return f"{metric.info.title}, {metric.spec}"
    return metric.info.heading or metric.info.title


def label(row: LeaderboardRow) -> str:
    """Return a row's label, which says if the run was scaled down, saw test items or failed."""
    reduced = any("preset=reduced" in spec for spec in row.methods) and "reduced" not in row.label
    flags = ["reduced"] * reduced + ["trained on test items"] * bool(row.overlaps)
    flags += ["no pass"] * bool(row.objections)
    return f"{row.label} ({'; '.join(flags)})" if flags else row.label


def _cell(row: LeaderboardRow, at: int, contested: bool) -> Cell:
    metric = row.metrics[at]
    value = figure(metric, metric.value)
    leads = contested and row.from_best[at].verdict != "worse"
    if not row.changes:
        return Cell(value, leads=leads)
    c = row.changes[at]
    change = f"{signed(c, c.change)} {bounds(c, c.low, c.high)}"
    if metric.info.unit == "ratio" and abs(c.after) < 10 * c.before:
        low, rise, high = (percent_rise(c.before, c.before + d) for d in (c.low, c.change, c.high))
        change = f"{with_sign(rise)}% [{low:z.1f}, {high:z.1f}]"
    return Cell(value, change, summary.verdict(c), leads)


def _minutes(row: LeaderboardRow) -> Cell:
    return Cell("" if row.seconds is None else f"{row.seconds / 60:.1f}")
