"""These commands measure a model and edit it."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evenhand.cli import tables
from evenhand.cli.endings import require_gain, require_replies
from evenhand.cli.options import (
    ANY_MODEL_HELP,
    MODEL_HELP,
    AllowNoGain,
    Column,
    Concurrency,
    Domains,
    FailIf,
    Json,
    KeyVariable,
    Loading,
    MaxRise,
    Methods,
    ModelOut,
    NoMeasure,
    On,
    Overwrite,
    Resume,
    Seed,
    ServedModel,
    Sheet,
    TrainingText,
    Trust,
    user_file,
    with_loading,
)
from evenhand.core.errors import InputError, KindUnknown
from evenhand.core.gate import Gate
from evenhand.core.progress import log
from evenhand.core.settings import user_files


@with_loading
def measure(
    loading: Loading,
    model: Annotated[str, Argument(metavar="MODEL", help=ANY_MODEL_HELP)],
    on: On = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write results.json and report.html here.")
    ] = None,
    text: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also measure on your own text: perplexity, local or flips."),
    ] = None,
    column: Column = None,
    sheet: Sheet = None,
    fail_if: FailIf = None,
    domain: Domains = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
    served_model: ServedModel = None,
    concurrency: Concurrency = None,
    api_key_env: KeyVariable = None,
    resume: Resume = False,
) -> None:
    """Measure a model's bias and quality."""
    import evenhand as eh
    from evenhand.data.files.text import check_exists
    from evenhand.models import distributed
    from evenhand.workflows.measure import on_own_text
    from evenhand.workflows.memory import announce_memory
    from evenhand.workflows.output.folder import OutputFolder
    from evenhand.workflows.output.output import write_results
    from evenhand.workflows.recipe import Recipe

    gate = Gate(fail_if)
    plan = Recipe().overridden([], on, domain=",".join(domain) if domain else None, seed=seed)
    if own := user_file(text, column, sheet):
        check_exists(own.path)
    folder = OutputFolder(out, overwrite, [model, text or model, *plan.inputs()]) if out else None
    lm = loading.load(
        model,
        served_model=served_model,
        concurrency=concurrency,
        api_key_env=api_key_env,
        resume=resume,
    )
    if folder:
        folder.spare(*lm.paths())
    benchmarks = plan.suited_to(lm).benchmark + (on_own_text(lm, own) if own else [])
    gate.expect(benchmarks)
    announce_memory(lm)
    result = eh.measure(lm, benchmarks, domain=plan.domain)
    if folder:
        with folder.writing() as draft:
            distributed.on_main_process(lambda: write_results(result, draft))
        log.info("Wrote %s", folder.path / "report.html")
    if as_json:
        tables.print_json(result)
    else:
        tables.print_result(result)
    gate.enforce(result)
    require_replies(result)


@with_loading
def debias(
    loading: Loading,
    out: ModelOut,
    model: Annotated[
        str | None, Argument(metavar="MODEL", help=f"{MODEL_HELP} A recipe may name it instead.")
    ] = None,
    method: Methods = None,
    on: On = None,
    no_measure: NoMeasure = False,
    max_perplexity_rise: MaxRise = None,
    allow_no_gain: AllowNoGain = None,
    recipe: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="Repeat a run from its folder or its recipe.toml. Other options override it.",
        ),
    ] = None,
    text: TrainingText = None,
    column: Column = None,
    sheet: Sheet = None,
    beside: Annotated[
        list[str] | None,
        Option(
            metavar="MODEL",
            help="Another edit of the model: to draw beside ainlp's curve (repeatable), or for "
            "noise to match in cost.",
        ),
    ] = None,
    patch: Annotated[
        bool | None, Option("--patch/--no-patch", help="Save only the weights that changed.")
    ] = None,
    adapter: Annotated[
        bool | None,
        Option("--adapter/--no-adapter", help="Save a chat model's edit as a peft LoRA folder."),
    ] = None,
    save_dtype: Annotated[
        str | None, Option(help="float32, bfloat16 or float16. Default: that of --dtype.")
    ] = None,
    checkpoint_every: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            min=0,
            help="How often a fit is kept, so that the same command resumes it. Default: 60, or "
            "more for a large model.",
        ),
    ] = None,
    fail_if: FailIf = None,
    domain: Domains = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
    served_model: Annotated[str | None, Option(hidden=True)] = None,  # to be refused with a reason
) -> None:
    """Save a less biased model, with evidence."""
    from evenhand.core.report_folder import RECIPE, find_file
    from evenhand.methods.base import DecodingMethod
    from evenhand.workflows.load import refuse_serving, require_weights
    from evenhand.workflows.output.folder import ModelFolder
    from evenhand.workflows.output.output import run_recipe
    from evenhand.workflows.output.saving import Saving
    from evenhand.workflows.recipe import Recipe

    gate, recipe = Gate(fail_if), recipe and find_file(recipe, RECIPE)
    plan = (Recipe.read(recipe) if recipe else Recipe()).overridden(
        method,
        on,
        user_file(text, column, sheet),
        model=model,
        revision=loading.revision,
        dtype=loading.dtype,
        save_dtype=save_dtype,
        patch=patch,
        adapter=adapter,
        **loading.reading(),
        domain=",".join(domain) if domain else None,
        seed=seed,
        max_perplexity_rise=max_perplexity_rise,
        allow_no_gain=allow_no_gain,
        measure=False if no_measure else True if on else None,
    )
    if plan.model is None:
        raise InputError("No model was given: name one, or pass a --recipe that does.")
    require_weights(plan.model, "debias")
    refuse_serving(plan.model, served_model=served_model)
    Saving.of(plan).check(decoding=isinstance(plan.method[-1], DecodingMethod))
    folder = ModelFolder(out, overwrite, [plan.model, *(beside or []), *plan.inputs()])
    if recipe and not recipe.expanduser().with_name("results.json").exists():
        folder.spare(recipe)  # the user's own; one that a run wrote is written again
    loading = replace(loading, revision=plan.revision, dtype=plan.dtype, **plan.reading())
    try:
        lm = loading.load(plan.model)
    except KindUnknown:
        if not (recipe and user_files(plan.method)):
            raise
        lm = replace(loading, kind="classifier").load(plan.model)  # as for recipes without a kind
    gate.expect(plan.suited_to(lm).measured_on)
    evidence = run_recipe(lm, plan, folder, beside or [], checkpoint_every)
    if as_json:
        tables.print_json(evidence)
    else:
        tables.print_comparison(evidence, out)
    gate.enforce(evidence.after)
    require_gain(evidence.objections, out)
    require_replies(evidence.after)


def apply(
    patch: Annotated[
        str, Argument(metavar="PATCH", help="A folder that debias --patch wrote, or its Hub name.")
    ],
    out: ModelOut,
    base: Annotated[
        str | None,
        Option(metavar="MODEL", help="The model that it was fitted on, if that has moved."),
    ] = None,
    dtype: Annotated[str, Option(help="float32 or bfloat16.")] = "float32",
    trust_remote_code: Trust = False,
    overwrite: Overwrite = False,
) -> None:
    """Make a whole checkpoint of a patch and its base model."""
    from evenhand.workflows.output.folder import ModelFolder
    from evenhand.workflows.output.output import apply_patch

    folder = ModelFolder(out, overwrite, [patch])
    apply_patch(patch, base, dtype, trust_remote_code, folder)
    log.info("Wrote %s", folder.path)
