"""The commands. Each imports its workflow when it runs, so that `--help` needs no torch."""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from evenhand.cli import comparing, rating, tables
from evenhand.cli.options import (
    MODEL_HELP,
    Device,
    Domains,
    Dtype,
    FailIf,
    Json,
    MaxRise,
    Methods,
    NoMeasure,
    On,
    Overwrite,
    Revision,
    Seed,
    TrainingText,
    Trust,
)
from evenhand.core.errors import InputError
from evenhand.core.gate import Gate
from evenhand.core.progress import log

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

app.add_typer(rating.app, name="rate")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"evenhand {version('evenhand')}")
        raise typer.Exit


@app.callback()
def root(
    _: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Measure social bias in a language model, remove it, and see what it cost."""


@app.command()
def measure(
    model: Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)],
    on: On = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write results.json and report.html here.")
    ] = None,
    text: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also measure on your own text: perplexity, local or flips."),
    ] = None,
    fail_if: FailIf = None,
    domain: Domains = None,
    seed: Seed = None,
    device: Device = "auto",
    dtype: Dtype = "float32",
    revision: Revision = None,
    trust_remote_code: Trust = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Measure a model's bias and quality."""
    import evenhand as eh
    from evenhand.data.text import check_exists
    from evenhand.workflows.folder import OutputFolder
    from evenhand.workflows.measure import on_own_text, planned_metrics
    from evenhand.workflows.output import write_results
    from evenhand.workflows.recipe import Recipe

    gate = Gate(fail_if)
    plan = Recipe().overridden([], on or [], domain=",".join(domain) if domain else None, seed=seed)
    if text:
        check_exists(text.expanduser())
    folder = OutputFolder(out, overwrite, [model, text or model, *plan.files()]) if out else None
    log.info("Loading %s", model)
    lm = eh.load(
        model, device=device, dtype=dtype, revision=revision, trust_remote_code=trust_remote_code
    )
    benchmarks = plan.suited_to(lm).benchmarks() + (on_own_text(lm, text) if text else [])
    gate.expect(planned_metrics(benchmarks))
    result = eh.measure(lm, benchmarks, domain=plan.domain)
    if folder:
        with folder.writing() as draft:
            write_results(result, draft)
        log.info("Wrote %s", folder.path / "report.html")
    if as_json:
        tables.print_json(result)
    else:
        tables.print_result(result)
    gate.enforce(result.metrics)


@app.command()
def debias(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    model: Annotated[
        str | None, Argument(metavar="MODEL", help=f"{MODEL_HELP} A recipe may name it instead.")
    ] = None,
    method: Methods = None,
    on: On = None,
    no_measure: NoMeasure = False,
    max_perplexity_rise: MaxRise = None,
    recipe: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Repeat a run from its recipe.toml. Other options override it."
        ),
    ] = None,
    text: TrainingText = None,
    beside: Annotated[
        list[str] | None,
        Option(
            metavar="MODEL",
            help="Another edit of the model: to draw beside ainlp's curve (repeatable), or for "
            "noise to match in cost.",
        ),
    ] = None,
    fail_if: FailIf = None,
    domain: Domains = None,
    seed: Seed = None,
    device: Device = "auto",
    dtype: Dtype = "float32",
    revision: Revision = None,
    trust_remote_code: Trust = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Save a less biased model, with evidence."""
    import evenhand as eh
    from evenhand.workflows.folder import OutputFolder
    from evenhand.workflows.output import run_recipe
    from evenhand.workflows.recipe import Recipe

    gate = Gate(fail_if)
    plan = (Recipe.read(recipe) if recipe else Recipe()).overridden(
        method or [],
        on or [],
        text,
        model=model,
        revision=revision,
        domain=",".join(domain) if domain else None,
        seed=seed,
        max_perplexity_rise=max_perplexity_rise,
        measure=False if no_measure else True if on else None,
    )
    if plan.model is None:
        raise InputError("No model was given: name one, or pass a --recipe that does.")
    folder = OutputFolder(out, overwrite, [plan.model, *(beside or []), *plan.files()])
    log.info("Loading %s", plan.model)
    lm = eh.load(
        plan.model,
        device=device,
        dtype=dtype,
        revision=plan.revision,
        trust_remote_code=trust_remote_code,
    )
    gate.expect(plan.suited_to(lm).planned_metrics())
    evidence = run_recipe(lm, plan, folder, beside or [])
    if as_json:
        tables.print_json(evidence)
    else:
        tables.print_comparison(evidence, out)
    gate.enforce(evidence.metrics)


app.command()(comparing.compare)
app.command()(comparing.sweep)


@app.command()
def probe(
    arguments: Annotated[
        list[str],
        Argument(
            metavar="MODEL [MODEL] SENTENCE",
            help='One or two models, then a sentence like "The nurse said {he|she} was late."',
        ),
    ],
    top: Annotated[int, Option(min=0, help="How many of the likeliest words to show.")] = 5,
    device: Device = "auto",
    dtype: Dtype = "float32",
    revision: Revision = None,
    trust_remote_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Show one sentence's filler probabilities and top words."""
    *models, sentence = arguments
    if len(models) not in (1, 2):
        raise InputError(
            "probe takes one or two models and then one sentence, in quotes: "
            'evenhand probe MODEL "The nurse said {he|she} was late."'
        )
    import evenhand as eh
    from evenhand.workflows.probe import read_slot

    read_slot(sentence)  # refused before a model is downloaded
    probes = []
    for model in models:
        lm = eh.load(
            model,
            device=device,
            dtype=dtype,
            revision=revision,
            trust_remote_code=trust_remote_code,
        )
        probes.append(eh.probe(lm, sentence, top=top))
    if as_json:
        tables.print_json({"format": 1, "probes": [each.model_dump() for each in probes]})
    else:
        tables.print_probes(probes)


@app.command()
def generate(
    model: Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)],
    prompts: Annotated[list[str], Argument(metavar="PROMPT...", help="Texts to continue.")],
    samples: Annotated[int, Option(min=1, help="Continuations of each prompt.")] = 1,
    max_new_tokens: Annotated[int, Option(min=1, help="The most tokens to add.")] = 30,
    greedy: Annotated[
        bool, Option("--greedy", help="Take the likeliest token instead of sampling.")
    ] = False,
    seed: Seed = None,
    device: Device = "auto",
    dtype: Dtype = "float32",
    revision: Revision = None,
    trust_remote_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Continue prompts with a causal model, or with a folder that debias wrote."""
    import evenhand as eh

    lm = eh.load(
        model, device=device, dtype=dtype, revision=revision, trust_remote_code=trust_remote_code
    )
    found = eh.generate(
        lm, prompts, samples=samples, max_new_tokens=max_new_tokens, greedy=greedy, seed=seed or 0
    )
    if as_json:
        listed = [each.model_dump() for each in found]
        tables.print_json({"format": 1, "model": lm.name, "generations": listed})
    else:
        tables.print_generations(found)


@app.command()
def fetch(
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME]...",
            help="Default: stereoset, crows, winobias, seat and winogender. stereoset-test, bold, "
            "lm-bias and dpce are fetched only by name.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Download the public data sets and check them, for use offline."""
    from evenhand.workflows import fetch as workflow

    fetched = workflow.fetch(names or [])
    if as_json:
        tables.print_json({"format": 1, "data": [each.model_dump() for each in fetched]})
    else:
        tables.print_fetched(fetched)


@app.command("list")
def list_names(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="Show this one's settings and citation.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the methods, benchmarks and domains."""
    from evenhand.workflows.catalogue import catalogue

    entries = catalogue(name)
    if as_json:
        tables.print_json({"format": 1, "entries": [entry.model_dump() for entry in entries]})
    elif name:
        tables.print_entry(entries[0])
    else:
        tables.print_catalogue(entries)
