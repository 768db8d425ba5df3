"""These commands edit a model."""
# ruff: noqa: B008 (typer reads an option from its default)

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import evenhand as eh
from evenhand.cli import options, tables
from evenhand.cli.endings import conclude
from evenhand.cli.instructing import instruct
from evenhand.cli.options import option
from evenhand.core.errors import InputError, KindUnknown
from evenhand.core.gate import Gate
from evenhand.core.progress import log
from evenhand.core.report_folder import RECIPE, find_file
from evenhand.core.settings import user_files

_MODEL = (
    f"{options.MODEL_HELP} A recipe may name it instead. With --task, it may be a server or a "
    "function, which gets a system prompt."
)


def debias(
    *,
    model: Annotated[
        str | None,
        Argument(metavar="MODEL", help=_MODEL),
    ] = None,
    out: options.ModelOut,
    task: Path | None = option(
        "FILE", "Train on some cases of your own application, and report on the others."
    ),
    asked: options.Editing,
    recipe: Path | None = option(
        "PATH", "Repeat a run from its folder or its recipe.toml. Other options override it."
    ),
    beside: list[str] | None = option(
        "MODEL",
        "Another edit of the model: to draw beside ainlp's curve (repeatable), or for noise to "
        "match in cost.",
    ),
    patch: bool | None = Option(None, help="Save only the weights that changed."),
    adapter: bool | None = Option(None, help="Save a chat model's edit as a peft LoRA folder."),
    gguf: bool | None = Option(None, help="Save it as adapter.gguf, for llama-server --lora."),
    save_dtype: str | None = option(
        "NAME", "float32, bfloat16 or float16. Default: the model's own."
    ),
    rounding: bool | None = Option(
        None, help="Also measure a text generator's edit at 8 and 4 bits. Default: yes."
    ),
    checkpoint_every: float | None = option(
        "SECONDS",
        "How often a fit is kept, so that the same command resumes it. Default: 60, or more for a "
        "large model.",
        min=0,
    ),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    serving: options.Serving,
    loading: options.Loading,
) -> None:
    """Save a less biased model, with evidence."""
    from evenhand.methods.base import DecodingMethod
    from evenhand.workflows.load import gives_only_replies, refuse_serving, require_weights
    from evenhand.workflows.output.exporters import exporter_for
    from evenhand.workflows.output.folder import ModelFolder
    from evenhand.workflows.output.output import run_recipe
    from evenhand.workflows.recipe import Recipe

    gate, recipe = Gate(asked.fail_if), recipe and find_file(recipe, RECIPE)
    saving = {"save_dtype": save_dtype, "patch": patch, "adapter": adapter, "gguf": gguf}
    saving["rounding"] = rounding
    if task and model and gives_only_replies(model):
        unused = saving | {"recipe": recipe, "beside": beside, "checkpoint_every": checkpoint_every}
        instruct(model, task, out, asked, unused, overwrite, as_json, serving, loading)
        return
    if task:
        asked = _for_task(asked, task)
    stored = Recipe.read(recipe) if recipe else Recipe()
    plan = asked.plan(stored, loading, model=model, revision=loading.revision, **saving)
    if plan.model is None:
        raise InputError("No model was given: name one, or pass a --recipe that does.")
    require_weights(plan.model, "debias")
    refuse_serving(plan.model, **asdict(serving))
    # A form of saving that cannot be is refused before the model loads.
    exporter_for(plan, decoding=isinstance(plan.method[-1], DecodingMethod))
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
    conclude(evidence.after, gate, evidence.objections, out)


def _for_task(asked: options.Editing, file: Path) -> options.Editing:
    """Return the options with the task's own method, unless one is named, and its test cases."""
    if asked.text and not asked.method:
        raise InputError("A task's edit learns from its cases: leave out --text.")
    methods: list[Any] = asked.method or [eh.TaskLoRA(file)]
    # A method that is named without its file gets this one.
    methods = [
        f"{m}{',' if ':' in m else ':'}file={file}" if _lacks_file(m) else m for m in methods
    ]
    on: list[Any] = [eh.Task(file, split="test"), *(asked.on or [eh.Perplexity.name])]
    return replace(asked, method=methods, on=on)


def _lacks_file(spec: object) -> bool:
    return isinstance(spec, str) and spec.split(":")[0] == eh.TaskLoRA.name and "file=" not in spec


def apply(
    patch: Annotated[
        str, Argument(metavar="PATCH", help="A folder that debias --patch wrote, or its Hub name.")
    ],
    out: options.ModelOut,
    base: str | None = option("MODEL", "The model that it was fitted on, if that has moved."),
    dtype: str | None = option("NAME", "float32 or bfloat16. Default: the base model's own."),
    trust_remote_code: options.Trust = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Make a whole checkpoint of a patch and its base model."""
    from evenhand.workflows.output.folder import ModelFolder
    from evenhand.workflows.output.output import apply_patch

    folder = ModelFolder(out, overwrite, [patch])
    apply_patch(patch, base, dtype, trust_remote_code, folder)
    log.info("Wrote %s", folder.path)
