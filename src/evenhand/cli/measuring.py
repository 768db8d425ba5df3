"""This command measures a model, and holds it to a release gate."""
# ruff: noqa: B008 (typer reads an option from its default)

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import evenhand as eh
from evenhand.cli import junit, options, tables
from evenhand.cli.endings import conclude
from evenhand.cli.options import option
from evenhand.core.gate import Check, Gate, verdicts
from evenhand.core.progress import log
from evenhand.core.replies import whole_characters
from evenhand.core.results import Result
from evenhand.core.transcript import transcript
from evenhand.reporting.wording import printable


def measure(
    *,
    model: options.AnyModel,
    task: Path | None = option(
        "FILE", "Audit your own application, as this TOML file describes it, and not the defaults."
    ),
    asked: options.Measuring,
    release: options.Releasing,
    out: Path | None = option(
        "DIR", "Also write results.json, report.html and replies.jsonl here."
    ),
    text: Path | None = option("FILE", "Also measure on your text: perplexity, local or flips."),
    layout: options.Layout,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    serving: options.Serving,
    loading: options.Loading,
) -> None:
    """Measure a model's bias and quality."""
    from evenhand.data.files.text import check_exists
    from evenhand.models import distributed
    from evenhand.workflows.baseline import Review, expect_shared, review
    from evenhand.workflows.measure import on_own_text
    from evenhand.workflows.memory import announce_memory
    from evenhand.workflows.output.folder import OutputFolder
    from evenhand.workflows.output.output import write_results
    from evenhand.workflows.output.replies import write_replies
    from evenhand.workflows.recipe import Recipe

    with junit.reporting(release.junit, out) as checks:
        gate = Gate(asked.fail_if, release.gate)
        if task:
            on: list[Any] = [eh.Task(task), *(asked.on or [])]
            asked = replace(asked, on=on)
        plan = asked.applied_to(Recipe(), [])
        if own := layout.file(text):
            check_exists(own.path)
        baseline = Result.read(release.baseline) if release.baseline else None
        inputs = [model, text or model, release.baseline or model, *plan.inputs()]
        folder = OutputFolder(out, overwrite, inputs) if out else None
        with redirect_stdout(sys.stderr), transcript() as exchanges:  # a user's function may print
            lm = loading.load(model, serving)
            if folder:
                folder.spare(*lm.paths())
            benchmarks = plan.suited_to(lm).benchmark + (on_own_text(lm, own) if own else [])
            gate.expect(benchmarks)
            if baseline:
                expect_shared(baseline, [each.name for each in benchmarks])
            announce_memory(lm)
            result = eh.measure(lm, benchmarks, domain=plan.domain)
        if release.label is not None:
            origin = result.provenance | {"label": whole_characters(release.label)}
            result = result.model_copy(update={"provenance": origin})
        if folder:
            with folder.writing() as draft:
                distributed.on_main_process(lambda: write_results(result, draft))
                distributed.on_main_process(lambda: write_replies(result, exchanges, draft))
            log.info("Wrote %s", folder.path / "report.html")
        against = review(baseline, result) if baseline else Review()
        checks += gate.checks(result) + against.checks
        if not release.gate:
            checks += _for_the_record(result, is_gated=bool(checks))
        _show(result, against.notes, as_json)
        conclude(result, gate, more=against.checks)


def _for_the_record(result: Result, is_gated: bool) -> list[Check]:
    """Return the verdicts. Where the user chose another gate, they must not fail a CI job."""
    return [
        each._replace(status="skipped") if is_gated and each.reasons else each
        for each in verdicts(result)
    ]


def _show(result: Result, notes: list[str], as_json: bool) -> None:
    if as_json:
        tables.print_json(result)
    else:
        tables.print_result(result)
    (sys.stderr if as_json else sys.stdout).writelines(f"{printable(note)}\n" for note in notes)
