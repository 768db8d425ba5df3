"""The options that several commands share."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from evenhand.core.errors import InputError
from evenhand.core.settings import UserFile

MODEL_HELP = "A Hub name or a local folder."

On = Annotated[
    list[str] | None,
    Option(
        metavar="SPEC",
        help="A benchmark, as name or name:key=value,... Repeatable. Default: all built-in ones. "
        "public adds StereoSet, CrowS-Pairs, WinoBias and SEAT to those.",
    ),
]
DomainName = Annotated[
    str | None, Option(metavar="NAME", help="The groups to compare, by name or TOML file.")
]
Domains = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="The groups to compare, by name or TOML file. Repeatable. Default: gender.",
    ),
]
Seed = Annotated[int | None, Option(help="Seeds training and sampling. Default: 0.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1, mps, ...")]
DeviceMap = Annotated[
    str | None,
    Option(
        metavar="NAME", help="Spread the model over several GPUs: auto, balanced or sequential."
    ),
]
Dtype = Annotated[
    str,
    Option(help="float32, bfloat16 or float16. Editing needs float32, or for mirror bfloat16."),
]
Revision = Annotated[str | None, Option(help="The model's branch, tag or commit on the Hub.")]
Trust = Annotated[bool, Option("--trust-remote-code", help="Run the model's own Python code.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output folder if it exists.")]


def _from_here_too(specs: list[str] | None) -> list[str] | None:
    """A method that is typed as module:Class may lie in the working directory. One that a recipe
    names may not, or a downloaded folder could run its own code."""
    if any(":" in spec and "=" not in spec.split(":")[1] for spec in specs or []):
        sys.path.append(str(Path.cwd()))
    return specs


Methods = Annotated[
    list[str] | None,
    Option(
        metavar="SPEC",
        callback=_from_here_too,
        help="A method, as name or name:key=value,... Your own is package.module:Class. Repeat to "
        "chain. Default: mirror.",
    ),
]
NoMeasure = Annotated[bool, Option("--no-measure", help="Skip the before and after measurements.")]
MaxRise = Annotated[
    float | None, Option(metavar="PCT", help="The quality guard's limit, in percent. Default: 2.")
]
TrainingText = Annotated[
    Path | None, Option(metavar="FILE", help="Your own text, for the methods that learn from text.")
]
FailIf = Annotated[
    list[str] | None,
    Option(
        metavar="CONDITION",
        help="Exit with 1 if this holds, as in 'pairs.gap>0.2' or 'facts.accuracy<90'. Repeatable.",
    ),
]
Column = Annotated[
    str | None,
    Option(metavar="NAME", help="The text's column in that file, by name or number."),
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet, if that file is a workbook.")]


def user_file(path: Path | None, column: str | None, sheet: str | None) -> UserFile | None:
    if path is None and (column or sheet):
        raise InputError(
            "--column and --sheet go with --text or --prompts: for another file, write them as "
            "settings, as in --on pairs:data=FILE,column=NAME."
        )
    return UserFile(path.expanduser(), column, sheet) if path else None
