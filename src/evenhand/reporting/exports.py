"""This module exports tables as Markdown, LaTeX and CSV. Names and notes stay text in each."""

from collections.abc import Callable

from evenhand.core.leaderboard import Leaderboard
from evenhand.core.study import Point, Study
from evenhand.data.files.sheets import as_csv
from evenhand.reporting.grid import KEY, Cell, grid, warnings
from evenhand.reporting.wording import in_markdown

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
} | {sign: f"\\{sign}" for sign in "&%$#_{}"}


def markdown(leaderboard: Leaderboard) -> str:
    notes = "".join(f"- {in_markdown(note)}\n" for note in _notes(leaderboard))
    return f"{markdown_table(leaderboard)}\n{KEY} Those are in bold.\n\n{notes}".rstrip() + "\n"


def markdown_table(leaderboard: Leaderboard) -> str:
    def shown(cell: Cell) -> str:
        value = f"**{cell.value}**" if cell.leads else cell.value
        return f"{value}<br>{cell.change}" if cell.change else value

    heading, *rows = _rows(leaderboard, in_markdown, shown)
    rule = ["---", *["--:"] * (len(heading) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, rule, *rows))


def latex(leaderboard: Leaderboard) -> str:
    """Return the leaderboard as a LaTeX `tabular` that needs no package."""

    def shown(cell: Cell) -> str:
        value = rf"\textbf{{{cell.value}}}" if cell.leads else cell.value
        change = _in_latex(cell.change)
        return rf"\shortstack[r]{{{value}\\{{\scriptsize {change}}}}}" if change else value

    heading, *rows = (" & ".join(row) + r" \\" for row in _rows(leaderboard, _in_latex, shown))
    columns = "l" + "r" * len(grid(leaderboard).headings)
    lines = [f"% {' '.join(note.split())}" for note in (KEY, *_notes(leaderboard))]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\hline", heading, r"\hline", *rows]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])


def spreadsheet(leaderboard: Leaderboard) -> str:
    """Return the leaderboard as CSV, with every figure unrounded, one to a row."""
    of_metric = ["spec", "protocol", "split", "slice", "name", "n", "ideal", "value", "low", "high"]
    of_change = ["change", "low", "high", "verdict"]
    heading = ["label", "methods", "seconds", *of_metric, "against", "change", "change_low"]
    heading += ["change_high", "verdict", "verdict_against_best", "items_trained_on"]
    rows = [
        [
            *(row.label, " then ".join(row.methods), row.seconds),
            *(getattr(metric, key) for key in of_metric),
            row.against,
            *(getattr(row.changes[at], key) if row.changes else None for key in of_change),
            *(row.from_best[at].verdict, row.overlaps.get(metric.spec, 0)),
        ]
        for row in leaderboard.rows
        for at, metric in enumerate(row.metrics)
    ]
    return as_csv([heading, *rows])


def points_spreadsheet(study: Study, front_only: bool) -> str:
    """Return a sweep's points as CSV: the settings, and then every figure."""
    keys = [key for key in Point.model_fields if key != "values"]
    rows = [
        [*(point.values[name] for name in study.plan.over), *(getattr(point, key) for key in keys)]
        for point in study.points
        if point.on_front or not front_only
    ]
    return as_csv([[*study.plan.over, *keys], *rows])


def _notes(leaderboard: Leaderboard) -> list[str]:
    return [*warnings(leaderboard), *leaderboard.notes]


def _rows(
    leaderboard: Leaderboard, text: Callable[[str], str], cell: Callable[[Cell], str]
) -> list[list[str]]:
    table = grid(leaderboard)
    rows = [[text(label), *map(cell, cells)] for label, cells in table.rows]
    return [["Model", *map(text, table.headings)], *rows]


def _in_latex(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in " ".join(text.split()))
