"""These commands weigh several edits against each other."""
# ruff: noqa: B008 (typer reads an option from its default)

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evenhand.cli import options, tables
from evenhand.cli.endings import conclude
from evenhand.cli.options import option
from evenhand.core.comparison import Comparison
from evenhand.core.errors import GuardError
from evenhand.core.gate import Gate
from evenhand.core.progress import log
from evenhand.core.report_folder import RESULTS, find_file


def compare(
    folders: Annotated[
        list[Path], Argument(metavar="DIR...", help="Folders that debias or measure wrote.")
    ],
    out: Path | None = option("DIR", "Also write the report, and Markdown, CSV and LaTeX tables."),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Put results side by side: which method wins, and at what cost."""
    from evenhand.workflows import compare as workflow
    from evenhand.workflows.output.folder import OutputFolder

    folder = OutputFolder(out, overwrite, folders) if out else None
    runs = workflow.read_runs(folders)
    leaderboard = workflow.compare(runs)
    if folder:
        with folder.writing() as draft:
            workflow.write_leaderboard(leaderboard, runs, draft)
        log.info("Wrote %s", folder.path / "report.html")
    if as_json:
        tables.print_json(leaderboard)
    else:
        tables.print_leaderboard(leaderboard)


def sweep(
    *,
    model: Annotated[str, Argument(metavar="MODEL", help=options.MODEL_HELP)],
    over: Annotated[
        list[str],
        Option(
            metavar="KEY=VALUES",
            help="A grid (k=1000,3000 or k=2000:22000:1000, or pcgu's k=paper) or a range "
            "(lr=1e-5:1e-3:log, alpha=0.0:1.0). Repeatable.",
        ),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write, or to resume.")],
    seeds: int = Option(1, min=1, max=1000, help="Fits of each setting, from --seed up."),
    trials: int | None = option(
        "N", "Settings to try. Default: a whole grid, or 20 in a range.", min=1
    ),
    asked: options.Editing,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    loading: options.Loading,
) -> None:
    """Search a method's settings for the least bias within a quality budget."""
    from evenhand.workflows.load import require_weights
    from evenhand.workflows.recipe import Recipe
    from evenhand.workflows.sweep import sweep as workflow
    from evenhand.workflows.sweep.space import check_space
    from evenhand.workflows.sweep.study_folder import StudyFolder

    require_weights(model, "sweep")
    gate = Gate(asked.fail_if)
    plan = asked.plan(Recipe(), loading)
    check_space(plan.method if asked.method else [], over)
    with StudyFolder(out, overwrite, [model, *plan.inputs()]) as folder:
        lm = loading.load(model)
        gate.expect(plan.suited_to(lm).measured_on)
        study = workflow.sweep(lm, plan, over, seeds, trials, folder)
    if as_json:
        tables.print_json(study)
    else:
        tables.print_study(study, out)
    if study.best is None:
        raise GuardError(
            "No setting lowered bias within the budget, so no model was written; the front is in "
            f"{out}: try other settings, or a larger --max-perplexity-rise."
        )
    if plan.measure:
        best = Comparison.from_file(find_file(folder.target / "best", RESULTS))
        conclude(best.after, gate, best.objections, out / "best")
