"""The main job, and the files that it leaves."""

from collections.abc import Sequence
from pathlib import Path

from evenhand.benchmarks.drift import drift
from evenhand.core.comparison import Comparison, Point, changes
from evenhand.core.errors import InputError
from evenhand.core.progress import log
from evenhand.core.results import Result
from evenhand.data.domains import Domain, domain_names
from evenhand.edits import Edit, Projection, written
from evenhand.edits.stored import write_edit
from evenhand.lm.model import LM
from evenhand.lm.saving import write_checkpoint
from evenhand.reporting.pages import model_card, report_page
from evenhand.workflows.beside import set_beside
from evenhand.workflows.classifier_judge import held_out_agreement
from evenhand.workflows.debias import check_methods, classifier_text, debias
from evenhand.workflows.folder import OutputFolder, replace_file
from evenhand.workflows.generate import examples
from evenhand.workflows.load import load_like
from evenhand.workflows.measure import measure, provenance
from evenhand.workflows.recipe import Recipe
from evenhand.workflows.tradeoff import tradeoff


def run_recipe(lm: LM, recipe: Recipe, out: OutputFolder, beside: Sequence[str] = ()) -> Comparison:
    """Measure, edit, save, reload the saved model, and measure that.

    The models in `beside` give `noise` its cost, or become points on a trade-off chart.
    """
    check_methods(lm, recipe.methods(), recipe.domain)
    recipe = recipe.suited_to(lm)
    recipe, others = set_beside(lm, recipe, beside)
    before = measure(lm, recipe.benchmarks(), domain=recipe.domain) if recipe.measure else None
    edit = debias(
        lm,
        recipe.methods(),
        domain=recipe.domain,
        seed=recipe.seed,
        max_perplexity_rise=recipe.max_perplexity_rise,
    )
    return publish(lm, edit, recipe, out, before, others)


def save(lm: LM, edit: Edit, to: str | Path, *, overwrite: bool = False) -> Path:
    """Write `lm` with `edit` as a checkpoint that plain transformers loads. Nothing is measured.

    Of a decoding-time edit only the edit is written, and `load` opens that.
    """
    out = OutputFolder(to, overwrite, [lm.origin.folder or lm.name])
    methods = [{"name": fit.method, **fit.settings} for fit in edit.fits]
    publish(lm, edit, Recipe(method=methods, measure=False, **edit.options), out, None)
    return out.path


def report(
    before: Result, after: Result | None = None, *, to: str | Path, edit: Edit | None = None
) -> Path:
    """Write one offline HTML page on one result, or on the change between two."""
    evidence: Result | Comparison = before
    if after:
        evidence = Comparison(
            model=after.model,
            provenance=after.provenance | {"base_model": before.model},
            fits=list(edit.fits) if edit else [],
            changes=changes(before, after),
            before=before,
            after=after,
        )
    path = Path(to).expanduser()
    page = report_page(evidence)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path.resolve(), page)
    except OSError as error:
        raise InputError(f"Cannot write {to} ({error.strerror}): name a writable file.") from error
    return path


def write_results(evidence: Result | Comparison, folder: Path) -> None:
    (folder / "results.json").write_text(evidence.model_dump_json() + "\n", encoding="utf-8")
    (folder / "report.html").write_text(report_page(evidence), encoding="utf-8")


def publish(
    lm: LM,
    edit: Edit,
    recipe: Recipe,
    out: OutputFolder,
    before: Result | None,
    others: Sequence[Point] = (),
) -> Comparison:
    evidence = Comparison(
        model=out.path.name,
        provenance=provenance(lm) | edit.options | {"base_model": lm.name},
        fits=list(edit.fits),
    )
    toml = recipe.model_copy(update={"model": lm.name, "revision": lm.origin.revision}).toml()
    with out.writing() as folder:
        log.info("Saving the edited model")
        with edit.applied(lm):
            if edit.decoding:
                write_edit(lm, edit, folder)
            else:
                write_checkpoint(lm, folder)
        if before:
            evidence = _with_measurements(evidence, lm, folder, recipe, before)
        if before and isinstance(edit.decoding, Projection) and lm.kind == "causal":
            with written(lm, edit.vectors):
                data = Domain(recipe.domain, "test")  # such methods take one
                curve = tradeoff(lm, edit.decoding, edit.fits[-1].method, data)
            evidence = evidence.model_copy(update={"tradeoff": [*curve, *others]})
        (folder / "recipe.toml").write_text(toml, encoding="utf-8")
        (folder / "README.md").write_text(model_card(evidence, toml), encoding="utf-8")
        write_results(evidence, folder)
    return evidence


def _with_measurements(
    evidence: Comparison, lm: LM, folder: Path, recipe: Recipe, before: Result
) -> Comparison:
    """The "after" figures come from the files that the user gets, not from the model in memory."""
    saved, data = load_like(lm, folder), Domain(domain_names(recipe.domain)[0], "test")
    after = measure(saved, recipe.benchmarks(), domain=recipe.domain)
    if lm.kind == "classifier":
        moved = held_out_agreement(lm, saved, recipe.domain, classifier_text(recipe.methods()))
    else:
        moved = drift(lm, saved, data)
    return evidence.model_copy(
        update={
            "before": before,
            "after": after.model_copy(update={"model": evidence.model}),
            "changes": changes(before, after),
            "drift": moved,
            "examples": examples(lm, saved, data, recipe.seed) if lm.kind == "causal" else [],
        }
    )
