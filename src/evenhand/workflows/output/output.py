"""This module runs a recipe, and writes the models, results and reports that users get."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from evenhand.benchmarks.drift import Agreement, Drift, ReplyDrift
from evenhand.core.arguments import as_path, require_type
from evenhand.core.comparison import Comparison, Example, Point, changes
from evenhand.core.errors import InputError
from evenhand.core.progress import log
from evenhand.core.report_folder import PAGE, RECIPE, RESULTS, find_file, write_base
from evenhand.core.results import Result
from evenhand.core.settings import build, user_files
from evenhand.data.files.text import read_text, read_toml
from evenhand.edits import Edit, Projection
from evenhand.methods import METHODS
from evenhand.methods.base import DecodingMethod
from evenhand.methods.resuming import Checkpoints
from evenhand.models import distributed
from evenhand.models.capabilities import (
    CausalLogits,
    Chat,
    Classification,
    Logits,
    Weights,
    require_model,
)
from evenhand.models.model import LM
from evenhand.models.placement import Placement, name_of
from evenhand.models.quiet import quiet_transformers
from evenhand.models.reading import Reading
from evenhand.reporting.pages import model_card, report_page
from evenhand.workflows import gain
from evenhand.workflows.debias import check_methods, validated_fit
from evenhand.workflows.generate import samples_of
from evenhand.workflows.load import base_and_edit, stored_edit
from evenhand.workflows.measure import checked_runs, measure, provenance
from evenhand.workflows.memory import announce_memory
from evenhand.workflows.output import survival
from evenhand.workflows.output.exporters import Checkpoint, Exporter, exporter_for
from evenhand.workflows.output.folder import ModelFolder, replace_file
from evenhand.workflows.output.redaction import redacted
from evenhand.workflows.output.tradeoff import add_baselines, tradeoff
from evenhand.workflows.recipe import Recipe
from evenhand.workflows.scopes import task_of


def run_recipe(
    lm: LM,
    recipe: Recipe,
    out: ModelFolder,
    beside: Sequence[str] = (),
    checkpoint_every: float | None = None,
) -> Comparison:
    """Measure, edit, save, reload the saved model, and measure that. `lm` is used up.

    The models in `beside` give `noise` its cost, or become points on a trade-off chart.
    """
    out.spare(*lm.origin.paths())
    recipe = recipe.suited_to(lm)
    check_methods(lm, recipe.method, recipe.attributes)
    exporter = exporter_for(recipe, isinstance(recipe.method[-1], DecodingMethod), lm)
    exporter.check(lm, recipe.method)
    announce_memory(lm, recipe.method)
    recipe, others = add_baselines(lm, recipe, beside, out)
    before = measure(lm, recipe.benchmark, domain=recipe.domain) if recipe.measure else None
    with Checkpoints(out.path.with_name(f".{out.path.name}.resume"), checkpoint_every) as kept:
        edit = validated_fit(lm, recipe.method, recipe.options(), kept)
        return publish(lm, edit, recipe, out, before, others)


def save(
    lm: LM,
    edit: Edit,
    to: str | Path,
    *,
    overwrite: bool = False,
    dtype: str | torch.dtype | None = None,
    patch: bool = False,
    adapter: bool = False,
    gguf: bool = False,
) -> Path:
    """Write `lm` with `edit` as a checkpoint that plain transformers loads. Nothing is measured.

    With `patch`, and of a decoding-time edit, only the edit is written, and `load` opens that.
    With `adapter`, a chat model's edit is written as a peft LoRA folder. With `gguf`, and of a GGUF
    file, it is written as `adapter.gguf`. The recipe and the record of the fit, which may quote
    the user's text, go to the folder `TO.report`.
    """
    require_model(lm).require(Weights, "save", "give the checkpoint")
    require_type(edit, Edit, "save", "pass what evenhand.debias returns")
    methods = [build({"name": fit.method, **fit.settings}, METHODS, "method") for fit in edit.fits]
    dtypes = {"dtype": name_of(lm.model.dtype), "save_dtype": name_of(dtype) if dtype else None}
    forms = {"patch": patch, "adapter": adapter, "gguf": gguf}
    recipe = Recipe(method=methods, measure=False, **edit.options | forms | dtypes)
    exporter_for(recipe, bool(edit.decoding), lm).check(lm, methods)
    out = ModelFolder(as_path(to, "to"), overwrite, [*lm.origin.paths(), *recipe.inputs()])
    publish(lm, edit, recipe, out, None)
    return out.path


def report(
    before: Result, after: Result | None = None, *, to: str | Path, edit: Edit | None = None
) -> Path:
    """Write one offline HTML page on one result, or on the change between two."""
    for result in (before, before if after is None else after):
        require_type(result, Result, "report", "pass what evenhand.measure returns")
    if edit is not None:
        require_type(edit, Edit, "report's edit", "pass what evenhand.debias returns")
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
    path = as_path(to, "to")
    page = report_page(evidence)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path.resolve(), page)
    except OSError as error:
        raise InputError(f"Cannot write {to} ({error.strerror}): name a writable file.") from error
    return path


def write_results(evidence: Result | Comparison, folder: Path) -> None:
    (folder / RESULTS).write_text(evidence.model_dump_json() + "\n", encoding="utf-8")
    (folder / PAGE).write_text(report_page(evidence), encoding="utf-8")


def publish(
    lm: LM,
    edit: Edit,
    recipe: Recipe,
    out: ModelFolder,
    before: Result | None,
    others: Sequence[Point] = (),
) -> Comparison:
    """Write the edited model to `out` and its recipe and results beside it, and return those.

    Given a result from `before`, the saved model is measured too, and takes `lm`'s memory.
    """
    exporter = exporter_for(recipe, bool(edit.decoding), lm)
    form = exporter.form(lm, edit)
    origin = {"base_model": lm.name} | ({"saved_as": form} if form else {})
    origin["domain"] = recipe.domain or ("all" if recipe.attributes[1:] else "gender")
    evidence = Comparison(
        model=out.path.name, provenance=provenance(lm) | edit.options | origin, fits=list(edit.fits)
    )
    toml = recipe.of(lm).toml()
    with out.writing_both() as (folder, beside):
        log.info("Saving the edited model")
        distributed.on_main_process(lambda: write_base(beside, lm.origin.address))
        distributed.on_main_process(lambda: exporter.write(lm, edit, folder))
        if before and isinstance(edit.decoding, Projection) and lm.offers(CausalLogits):
            with replace(edit, decoding=None).applied(lm):
                attribute = recipe.attributes[0].at("test")  # such methods take one
                curve = tradeoff(lm, edit.decoding, edit.fits[-1].method, attribute)
            evidence = evidence.model_copy(update={"tradeoff": [*curve, *others]})
        if before:
            evidence = _with_measurements(evidence, lm, edit, folder, exporter, recipe, before)
        distributed.on_main_process(lambda: _write_papers(evidence, toml, lm, folder, beside))
    return evidence


def apply_patch(
    patch: str, base: str | None, dtype: str | None, trust_remote_code: bool, out: ModelFolder
) -> None:
    """Write the base model with a patch, as the folder that `debias` would have written."""
    if not (stored := stored_edit(patch)):
        raise InputError(f"{patch} holds no patch: give a folder that debias --patch wrote.")
    for name in (RESULTS, RECIPE):  # downloads those that an earlier release put in the folder
        stored.has(name)
    results, recipe = (find_file(stored.folder, name) for name in (RESULTS, RECIPE))
    settings = read_toml(recipe) if recipe.is_file() else {}
    reading = Reading(
        query_prefix=settings.get("query_prefix"), document_prefix=settings.get("document_prefix")
    )
    lm, edit = base_and_edit(
        stored, Placement.named("cpu", dtype or "float32"), trust_remote_code, base, reading
    )
    if edit.decoding:
        raise InputError(
            f"The edit in {patch} acts while decoding, which no checkpoint can hold: open it with "
            "evenhand.load."
        )
    out.spare(stored.folder, *lm.origin.paths())
    evidence = Comparison(model="", provenance=provenance(lm) | {"base_model": lm.name})
    if results.is_file():
        evidence = Comparison.from_file(results)
    exporter = Checkpoint(None, lm.model.dtype if dtype else None)
    origin = evidence.provenance | {"saved_as": exporter.form(lm, edit)}
    evidence = evidence.model_copy(update={"model": out.path.name, "provenance": origin})
    toml = read_text(recipe) if recipe.is_file() else ""
    toml = toml.replace("\npatch = true\n", "\npatch = false\n", 1)
    with out.writing_both() as (folder, beside):
        write_base(beside, lm.origin.address)
        exporter.write(lm, edit, folder)
        _write_papers(evidence, toml, lm, folder, beside)


def _write_papers(evidence: Comparison, toml: str, lm: LM, folder: Path, beside: Path) -> None:
    """Write the card into the model's folder, and all that is private beside it."""
    base, _ = lm.origin.public_address
    with quiet_transformers():
        carried = lm.origin.card()
    public = redacted(evidence, base.removeprefix("./"))
    card = model_card(
        public,
        carried,
        has_own_code=lm.origin.trust_remote_code,
        has_local_base=base.startswith("./"),
        is_multimodal="text_config" in lm.origin.stored_config(),
    )
    (folder / "README.md").write_text(card, encoding="utf-8")
    if toml:
        (beside / RECIPE).write_text(toml, encoding="utf-8")
    write_results(evidence, beside)


def _with_measurements(
    evidence: Comparison,
    lm: LM,
    edit: Edit,
    folder: Path,
    exporter: Exporter,
    recipe: Recipe,
    before: Result,
) -> Comparison:
    """Return the evidence with the measurements of the saved model added.

    The "after" figures come from the files that the user gets, not from the model in memory.
    """
    attribute = recipe.attributes[0].at("test")
    drift: Drift | Agreement | None = None
    if lm.offers(Classification):
        file = next(iter(user_files(recipe.method)), None)
        drift = Agreement(lm, recipe.attributes, file, "test")
    elif lm.offers(Chat):
        drift = ReplyDrift(lm, "test")
    elif lm.offers(Logits):
        drift = Drift(lm, attribute)
    shown = [] if task_of(recipe.method, recipe.attributes) else recipe.attributes
    old_texts = samples_of(lm, shown, recipe.seed) if shown else {}
    when_rounded = survival.benchmarks_for(lm, edit, recipe)
    lm.release()
    saved = exporter.opened(lm, folder)
    moved = drift.of(saved) if drift else []
    del drift
    after = measure(saved, recipe.benchmark, domain=recipe.domain)
    examples = [
        Example(prompt=prompt, before=old_texts[prompt], after=text)
        for prompt, text in (samples_of(saved, shown, recipe.seed) if shown else {}).items()
    ]
    found, objections = changes(before, after), []
    if gain.needs_gain(recipe.method, recipe.options()):
        runs = checked_runs(saved, recipe.benchmark, recipe.domain)
        objections = list(gain.on_the_test(recipe.method, recipe.attributes, runs, found))
    saved.release()
    rounded = when_rounded and survival.after_rounding(lm, edit, folder, recipe, when_rounded)
    return evidence.model_copy(
        update={
            "rounded": list(rounded),
            "objections": objections,
            "before": before,
            "after": after.model_copy(update={"model": evidence.model}),
            "changes": found,
            "drift": moved,
            "examples": examples,
        }
    )
