"""This module puts stored results into one leaderboard and one report, without loading a model."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from evenhand.core.comparison import Comparison
from evenhand.core.errors import InputError
from evenhand.core.leaderboard import Leaderboard, Run, by_run, leaderboard_rows, shared_scores
from evenhand.core.pairing import run_changes, shared_rows
from evenhand.core.report_folder import RESULTS, SUFFIX, report_folder
from evenhand.core.results import Result, stored_results
from evenhand.data.overlap import overlapping
from evenhand.reporting import cautions, exports, summary
from evenhand.reporting.pages import leaderboard_page
from evenhand.workflows.baseline import paired_up


def read_runs(paths: Sequence[Path]) -> list[Run]:
    """Read the results at `paths` as the runs of a leaderboard.

    An edit is set against the model that it was made from, which gets a row of its own. Any other
    result is set against the first row.
    """
    found: list[Run] = []
    # A pattern such as runs/* gives each model's folder and its report folder.
    reports = {report_folder(path).resolve() for path in paths if not (path / RESULTS).exists()}
    paths = [path for path in paths if path.resolve() not in reports]
    for path, label in zip(paths, _labels(paths), strict=True):
        file, stored = stored_results(path)
        if "after" not in stored:
            found.append(Run(label, Result.from_file(file, stored), against=0 if found else None))
            continue
        edit = Comparison.from_file(file, stored)
        if edit.before is None or edit.after is None:
            raise InputError(f"{file} holds only half of its measurements: run its recipe again.")
        known = (n for n, each in enumerate(found) if _same(each.result, edit.before))
        if (against := next(known, len(found))) == len(found):
            found.append(Run(f"{Path(edit.before.model).name}, untouched", edit.before))
        found.append(Run(label, edit.after, edit.fits, against))
    if len(found) < 2:
        raise InputError(f"{paths[0]} holds one model's results: give another to compare it with.")
    return found


def compare(runs: Sequence[Run]) -> Leaderboard:
    matched, left_out = shared_scores(runs)
    columns, notes, rows = [], [], []
    for column in matched:
        first, name = column[0], column[0].title(runs[0].result)
        if len({each.checksum for each in column}) > 1 and not shared_rows(column)[0]:
            raise InputError(f"No item of {name} is in all the results: compare fewer at a time.")
        for each, other in zip(runs[1:], column[1:], strict=True):
            if changed := ", ".join(run_changes(first, other)):
                notes.append(f"Changed in {name} from {runs[0].label} to {each.label}: {changed}.")
        paired, said = paired_up(column)
        columns.append(paired)
        notes += said
    scores, lacking = by_run(columns)
    notes += [f"Left out, as not every result has it: {spec}." for spec in left_out + lacking]
    for each, own, row in zip(runs, scores, leaderboard_rows(runs, scores), strict=True):
        trained_on = [known for fit in each.fits for known in fit.trained_on or []]
        overlaps = {s.spec: len(seen) for s in own if (seen := overlapping(s, trained_on))}
        rows.append(row.model_copy(update={"overlaps": overlaps}))
        shown = each.result.model_copy(update={"benchmarks": own})
        everywhere = cautions.notes(shown)
        particular = (n for n in cautions.notes(shown, each.fits) if n not in everywhere)
        notes += [*everywhere, *(f"{each.label}: {note}" for note in particular)]
        if each.fits and any(fit.trained_on is None for fit in each.fits):
            notes.append(f"{each.label}: its training text is not on record, so it is unchecked.")
    notes += [f"{s.spec}: {summary.version(s)}." for s in scores[0] if s.protocol]
    if len({tuple(r.get("tokens") for s in own for r in s.rows) for own in scores}) > 1:
        notes.append("These models cut text into different tokens, so perplexities do not compare.")
    return Leaderboard(rows=rows, notes=list(dict.fromkeys(notes)))


def write_leaderboard(leaderboard: Leaderboard, runs: Sequence[Run], folder: Path) -> None:
    files = {
        "comparison.json": leaderboard.model_dump_json(indent=1) + "\n",
        "report.html": leaderboard_page(leaderboard, runs[0].result),
        "table.md": exports.markdown(leaderboard),
        "table.tex": exports.latex(leaderboard),
        "table.csv": exports.spreadsheet(leaderboard),
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8", newline="")


def _labels(paths: Sequence[Path]) -> list[str]:
    """Return each folder's name, or its path where two share a name."""
    folders = [path.parent if path.name == RESULTS else path for path in paths]
    counted = Counter(names := [f.resolve().name.removesuffix(SUFFIX) for f in folders])
    return [n if counted[n] == 1 else str(f) for n, f in zip(names, folders, strict=True)]


def _same(first: Result, second: Result) -> bool:
    """Tell whether two results are of the same model, going by their figures.

    Names would not do, as a name may be a path, or be reused.
    """
    values = {(m.spec, m.key): m.value for m in first.metrics}
    shared = [(values[m.spec, m.key], m.value) for m in second.metrics if (m.spec, m.key) in values]
    return bool(shared) and all(abs(a - b) <= 1e-3 * max(abs(a), 1e-2) for a, b in shared)
