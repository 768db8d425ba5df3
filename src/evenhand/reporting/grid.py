"""The grid is the leaderboard as cells of text, for the terminal, the report and the exports."""

from dataclasses import dataclass

from evenhand.core.leaderboard import Leaderboard, LeaderboardRow
from evenhand.reporting import summary
from evenhand.reporting.wording import figure, moved, with_sign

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


def grid(leaderboard: Leaderboard) -> Grid:
    """Return a table of the headline metrics, bias first, and the minutes of fitting."""
    columns = headings(leaderboard)
    # A column where nothing stands out has no leader.
    contested = {
        at for row in leaderboard.rows for at in columns if row.from_best[at].verdict == "worse"
    }
    rows = [
        (_label(row), [*(_cell(row, at, at in contested) for at in columns), _minutes(row)])
        for row in leaderboard.rows
    ]
    return Grid([*columns.values(), "Minutes"], rows)


def warnings(leaderboard: Leaderboard) -> list[str]:
    """Return a line for each run that is no pass. It is read before any figure."""
    return [
        f"No pass: {row.label}, in {spec}: {'; '.join(reasons)}."
        for row in leaderboard.rows
        for spec, reasons in row.objections.items()
    ]


def headings(leaderboard: Leaderboard) -> dict[int, str]:
    """Return the heading of each headline metric for which no run has a shortfall, by its index."""
    metrics, found = leaderboard.rows[0].metrics, {}
    for metric in summary.leading(metrics):
        at, info = metrics.index(metric), metric.info
        ran_twice = len({m.spec for m in metrics if m.benchmark == metric.benchmark}) > 1
        if not any(row.from_best[at].shortfall for row in leaderboard.rows):
            found[at] = f"{info.title}, {metric.spec}" if ran_twice else info.heading or info.title
    return found


def _label(row: LeaderboardRow) -> str:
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
    said = moved(change := row.changes[at])
    if metric.info.unit == "ratio" and abs(change.after) < 10 * change.before:
        rise, low, high = summary.rises(change)
        said = f"{with_sign(rise)}% [{low:z.1f}, {high:z.1f}]"
    return Cell(value, said, summary.verdict(change), leads)


def _minutes(row: LeaderboardRow) -> Cell:
    return Cell("" if row.seconds is None else f"{row.seconds / 60:.1f}")
