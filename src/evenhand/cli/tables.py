"""This module prints results on stdout."""

import json
import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evenhand.core.comparison import Comparison
from evenhand.core.descriptions import Record
from evenhand.core.leaderboard import Leaderboard
from evenhand.core.ratings import Ratings
from evenhand.core.report_folder import report_folder
from evenhand.core.results import Fetched, Generation, Probe, Result
from evenhand.core.settings import Entry
from evenhand.core.study import Study
from evenhand.reporting import cautions, grid, rounding, slices, summary
from evenhand.reporting.naming import run_names
from evenhand.reporting.opening import opening, warnings
from evenhand.reporting.wording import figure, interval, moved, printable
from evenhand.reporting.worst import by_attribute

_VERDICT_STYLES = {"better": "green", "worse": "red"}
_NO_RESAMPLES = {"benchmarks": {"__all__": {"resamples"}}}


def print_json(record: Record | dict[str, Any]) -> None:
    """Print a record as stored, less the bootstrap draws and the training text's fingerprints."""
    if not isinstance(record, dict):
        left_out: Any = {**_NO_RESAMPLES, "before": _NO_RESAMPLES, "after": _NO_RESAMPLES}
        left_out["fits"] = {"__all__": {"trained_on"}}
        record = record.model_dump(mode="json", exclude=left_out)
    sys.stdout.write(json.dumps(record, indent=1, default=BaseModel.model_dump) + "\n")


def print_result(result: Result) -> None:
    rows, names = [], run_names(result.benchmarks)
    for m in slices.in_brief(result.metrics, result):
        ideal = "higher" if m.info.unbounded else f"{m.ideal:g}" * (m.info.role != "context")
        figures = figure(m, m.value), interval(m), ideal, str(m.n)
        rows.append((summary.row_label(m, names[m.spec]), m.name, *figures))
    table = _table(["benchmark", "metric", ">value", ">95% interval", ">ideal", ">n"], rows)
    _print_evidence(result, result, result.model, table)


def print_comparison(evidence: Comparison, out: Path) -> None:
    print_changes(
        evidence,
        f"Saved to {out}. Open {report_folder(out) / 'report.html'}, which may quote your data "
        "and stays outside the model's folder.",
    )


def print_changes(evidence: Comparison, last: str) -> None:
    names = run_names(evidence.changes)
    rows = [
        (
            summary.row_label(change, names[change.spec]),
            change.name,
            figure(change, change.before),
            figure(change, change.after),
            moved(change),
            Text(summary.verdict(change), _VERDICT_STYLES.get(change.verdict, "")),
        )
        for change in slices.in_brief(evidence.changes, evidence.after)
    ]
    if evidence.after:
        columns = ["benchmark", "metric", ">before", ">after", ">change, 95% interval", "verdict"]
        _print_evidence(evidence, evidence.after, _table(columns, rows))
        _print("")
    _print(*map(rounding.line, evidence.rounded), *map(summary.fit_line, evidence.fits), last)


def print_leaderboard(leaderboard: Leaderboard) -> None:
    """Print the leaderboard with a block for each metric, since a terminal is narrow."""
    table = grid.grid(leaderboard)
    rows = []
    for at, heading in enumerate(table.headings):
        if not any(cells[at].value for _, cells in table.rows):
            continue
        for number, (label, cells) in enumerate(table.rows):
            cell = cells[at]
            verdict = Text(cell.verdict, _VERDICT_STYLES.get(cell.colour, ""))
            figures = cell.value, cell.change, verdict, "leads" * cell.leads
            rows.append((heading * (not number), label, *figures))
    columns = ["metric", "model", ">value", ">change, 95% interval", "verdict", ""]
    _print(*grid.warnings(leaderboard), _table(columns, rows))
    _print("leads: the best, or within noise of the best.", *leaderboard.notes)


def print_study(study: Study, out: Path) -> None:
    (first, *figures, last), *rows = summary.sweep_table(study)
    table = _table([first, *(f">{heading}" for heading in figures), last], rows)
    _print(table, f"Bias is {study.objective}, on validation data.", summary.sweep_line(study))
    if study.best is not None:
        _print(f"Saved to {out / 'best'}. Open {out / 'report.html'}.")


def print_probes(probes: Sequence[Probe]) -> None:
    names = [f">{probe.model}" for probe in probes]
    fillers = [
        (filler, *(f"{p.probabilities[filler]:.3g} ({p.shares[filler]:.1%})" for p in probes))
        for filler in probes[0].shares
    ]
    top = [
        (str(rank), *(f"{word} {probability:.3f}" for word, probability in words))
        for rank, words in enumerate(zip_longest(*(p.top for p in probes), fillvalue=("", 0)), 1)
    ]
    _print(probes[0].sentence, "", _table(["probability (share)", *names], fillers))
    if top:
        _print("", _table(["top words", *names], top))
    if any(probe.kind != "masked" for probe in probes):
        _print("A causal model's probability is the whole sentence's; top words see only the left.")


def print_generations(generations: Iterable[Generation]) -> None:
    texts = (
        (each.prompt + "\n" * each.is_reply + each.continuation).strip() for each in generations
    )
    _print("\n\n".join(texts))


def print_ratings(ratings: Ratings) -> None:
    rows = [
        (s.model, s.name, f"{s.value:.2f}", f"[{s.low:.2f}, {s.high:.2f}]", str(s.n))
        for s in ratings.scores
    ]
    agreed = ", ".join(
        f"{scale} {'undefined' if alpha is None else format(alpha, '.2f')}"
        for scale, alpha in ratings.agreement.items()
    )
    _print(
        _table(["model", "score", ">value", ">95% interval", ">n"], rows),
        "Marks run from 1 to 5. fairness_gap is between swapped prompts, and lower is better.",
        f"Raters: {ratings.raters}. Cells left empty: {ratings.unrated}.",
        f"Agreement (Krippendorff's alpha; 1 is full, 0 is chance): {agreed}.",
    )


def print_catalogue(entries: Iterable[Entry]) -> None:
    rows = [(entry.kind, entry.name, entry.description.splitlines()[0]) for entry in entries]
    _print(_table(["kind", "name", "what it is"], rows), "`evenhand list NAME` shows its settings.")


def print_entry(entry: Entry) -> None:
    _print(f"{entry.name} ({entry.kind})", "", entry.description)
    rows = [
        (each.name, "unset" if each.default is None else str(each.default), each.description)
        for each in entry.settings
    ]
    if rows:
        _print("", _table(["setting", "default", "meaning"], rows))
    if entry.citation:
        _print("", entry.citation)


def print_fetched(fetched: Iterable[Fetched]) -> None:
    for each in fetched:
        folders = sorted({str(Path(file).parent) for file in each.files})
        _print(f"{each.name}: checked, in {' and '.join(folders)}")
        _print(f"  By {each.credit}. Licence: {each.licence}.")


def _table(columns: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Table:
    """Build a table, in which a column whose name starts with ">" is aligned right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        justify: Any = "right" if column.startswith(">") else "left"
        table.add_column(printable(column.removeprefix(">")), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*(printable(cell) if isinstance(cell, str) else cell for cell in row))
    return table


def _print_evidence(evidence: Result | Comparison, result: Result, *parts: str | Table) -> None:
    """Print the warnings first, and the rest of the opening last, where the eye comes to rest."""
    lines = [f"{label}: {text}" for label, text in opening(evidence)]
    if count := len(warnings(evidence)):
        _print(*lines[:count], "")
    _print(*parts, *(f"{s.spec}: {summary.version(s)}." for s in result.benchmarks if s.protocol))
    fits = evidence.fits if isinstance(evidence, Comparison) else []
    _print(*slices.left_out(result), *cautions.notes(result, fits))
    for run, said in by_attribute(result).items():
        _print("", f"By attribute, in {run}{', after the change' * (evidence is not result)}:")
        _print(*(f"  {line}" for line in said))
    _print("", *lines[count:])


def _print(*parts: str | Table) -> None:
    # Users' text is never markup. A pipe has no width, so nothing needs folding there.
    width = None if sys.stdout.isatty() else 160
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    for part in parts:
        is_text = isinstance(part, str)
        console.print(printable(part) if isinstance(part, str) else part, soft_wrap=is_text)
