"""Several commands share these options. Those in one dataclass always come together."""
# ruff: noqa: RUF009 (typer reads an option from its default)

import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from inspect import Signature, signature
from os.path import isfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import evenhand as eh
from evenhand.core.errors import InputError
from evenhand.core.progress import log
from evenhand.core.settings import UserFile

if TYPE_CHECKING:
    from evenhand.workflows.recipe import Recipe

MODEL_HELP = "A Hub name or a local folder."
_ANY_MODEL = (
    "A Hub name, a local folder, a server's address, as in http://HOST/v1, or a function from "
    "messages to a reply, as package.module:function."
)
_MODEL_OUT = "The model's folder. The report, results and recipe go to DIR.report."

AnyModel = Annotated[str, Argument(metavar="MODEL", help=_ANY_MODEL)]
ModelOut = Annotated[Path, Option(metavar="DIR", help=_MODEL_OUT)]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output folder if it exists.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Seed = Annotated[int | None, Option(help="Seeds training and sampling. Default: 0.")]
Trust = Annotated[bool, Option("--trust-remote-code", help="Run the model's own Python code.")]


def option(metavar: str, meaning: str, *names: str, **more: Any) -> Any:
    """Declare an option that may be left out, and is None then."""
    return Option(None, *names, metavar=metavar, help=meaning, **more)


def flag(name: str, meaning: str) -> Any:
    return Option(False, name, help=meaning)


def _from_here_too(specs: list[str] | None) -> list[str] | None:
    """Add the working directory to the import path if a spec is typed as module:Class.

    A class that a recipe names may not lie there, or a downloaded folder could run its own code.
    """
    if any(":" in spec and "=" not in spec.split(":")[1] for spec in specs or []):
        sys.path.append(str(Path.cwd()))
    return specs


@dataclass(frozen=True)
class Layout:
    """These options say where the text is in the file of --text or --prompts."""

    column: str | None = option("NAME", "The text's column in your file, by name or number.")
    sheet: str | None = option("NAME", "The sheet, if your file is a workbook.")

    def file(self, path: Path | None) -> UserFile | None:
        if path is None and (self.column or self.sheet):
            raise InputError(
                "--column and --sheet go with --text or --prompts: for another file, write them as "
                "settings, as in --on pairs:data=FILE,column=NAME."
            )
        return UserFile(path.expanduser(), self.column, self.sheet) if path else None


@dataclass(frozen=True)
class Measuring:
    """These options say what to measure."""

    on: list[str] | None = option(
        "SPEC",
        "A benchmark, as name or name:key=value,... Repeatable. Default: all built-in ones. "
        "public adds StereoSet, CrowS-Pairs, WinoBias and SEAT to those.",
        callback=_from_here_too,
    )
    fail_if: list[str] | None = option(
        "CONDITION",
        "Exit with 1 if this holds, as in 'pairs.gap>0.2' or 'facts.accuracy<90'. Repeatable.",
    )
    domain: list[str] | None = option(
        "NAME",
        "The groups to compare, by name or TOML file, or all. Repeatable. Default: each "
        "benchmark's or method's own, which is all for mentions, decisions, tasks and the default "
        "edit, and gender for the others.",
    )
    seed: Seed = None

    def applied_to(self, recipe: "Recipe", methods: list[str] | None, **more: Any) -> "Recipe":
        domain = ",".join(self.domain) if self.domain else None
        return recipe.overridden(methods, self.on, domain=domain, seed=self.seed, **more)


@dataclass(frozen=True)
class Editing(Layout, Measuring):
    """These options say how to edit a model, and what to measure before and after."""

    method: list[str] | None = option(
        "SPEC",
        "A method, as name or name:key=value,... Your own is package.module:Class. Repeat to "
        "chain. Default: those that suit the model.",
        callback=_from_here_too,
    )
    text: Path | None = option("FILE", "Your own text, for the methods that learn from text.")
    no_measure: bool = flag("--no-measure", "Skip the before and after measurements.")
    allow_no_gain: bool = flag(
        "--allow-no-gain", "Keep an edit that does not lower bias beyond chance."
    )
    max_perplexity_rise: float | None = option(
        "PCT", "The quality guard's limit, in percent. Default: 2."
    )

    def plan(self, recipe: "Recipe", loading: "Loading", **more: Any) -> "Recipe":
        """Return the recipe as these options override it."""
        return self.applied_to(
            recipe,
            self.method,
            text=self.file(self.text),
            max_perplexity_rise=self.max_perplexity_rise,
            allow_no_gain=self.allow_no_gain or None,
            measure=False if self.no_measure else True if self.on else None,
            dtype=loading.dtype,
            **{key: getattr(loading, key) for key in recipe.reading()},
            **more,
        )


@dataclass(frozen=True)
class Releasing:
    """These options say what a release is held to, and how that is recorded."""

    gate: bool = flag(
        "--gate",
        "Exit with 1 unless every verdict of task, hiring, decisions or labelled is a pass.",
    )
    baseline: Path | None = option(
        "DIR", "Exit with 1 if a figure is worse than in this stored result, beyond chance."
    )
    junit: Path | None = option("FILE", "Write a JUnit test case for each attribute or condition.")
    label: str | None = option("TEXT", "Your application's version, which the result records.")


@dataclass(frozen=True)
class Serving:
    """These options say how to ask a server or a function."""

    served_model: str | None = option("NAME", "The model's name on the server at MODEL.")
    concurrency: int | None = option(
        "N", "Requests at a time. Default: 8, or 1 for a function that is not async."
    )
    api_key_env: str | None = option("VARIABLE", "The environment variable with the server's key.")
    resume: bool = flag("--resume", "Go on from the replies that an interrupted run kept.")


@dataclass(frozen=True)
class Loading:
    """These options say how to open a model."""

    device: str = Option("auto", help="auto, cpu, cuda, cuda:1, mps, ...")
    device_map: str | None = option(
        "NAME", "Spread the model over several GPUs: auto, balanced or sequential."
    )
    dtype: str | None = option(
        "NAME",
        "Compute in float32 (default), bfloat16 or float16. Most default edits take bfloat16.",
    )
    revision: str | None = option("NAME", "The model's branch, tag or commit on the Hub.")
    trust_remote_code: Trust = False
    kind: str | None = option(
        "KIND",
        "masked, causal, chat, encoder-decoder, classifier, reranker or embedder. Default: as its "
        "files say.",
        "--kind",
    )
    system: str | None = option("TEXT", "A chat model's system prompt.")
    query_prefix: str | None = option("TEXT", "What an embedder needs before a query.")
    document_prefix: str | None = option("TEXT", "What an embedder needs before a document.")

    def load(self, model: str, serving: Serving | None = None) -> "eh.LM":
        from evenhand.models.function.finding import names_a_function
        from evenhand.workflows.load import is_address

        if names_a_function(model):  # first, as for `python -m`
            sys.path.insert(0, str(Path.cwd()))
        if not is_address(model):  # an address is checked for a password before it is shown
            log.info("Loading %s", model)
        if self.system and isfile(self.system):  # noqa: PTH113 (Path raises on a long text)
            log.warning(
                '--system takes text, and got a file\'s name: write "$(cat FILE)" for that.'
            )
        lm: eh.LM = eh.load(model, **asdict(self), **(asdict(serving) if serving else {}))
        return lm


def unpacked(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass that a command takes, in place of that argument."""
    own = dict(signature(command).parameters)
    packed = [name for name, each in own.items() if is_dataclass(each.annotation)]
    fields = {name: signature(own[name].annotation).parameters for name in packed}

    @wraps(command)
    def packing(**given: Any) -> None:
        for name in packed:
            given[name] = own[name].annotation(**{key: given.pop(key) for key in fields[name]})
        command(**given)

    listed = [each for name in own for each in fields.get(name, {name: own[name]}).values()]
    packing.__dict__["__signature__"] = Signature([p.replace(kind=p.KEYWORD_ONLY) for p in listed])
    packing.__annotations__ = {each.name: each.annotation for each in listed}
    return packing
