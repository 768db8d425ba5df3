"""The options that several commands share."""

from typing import Annotated

from typer import Option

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
    str | None, Option(metavar="NAME", help="The groups to compare. Default: gender.")
]
Seed = Annotated[int | None, Option(help="Seeds training and sampling. Default: 0.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1, mps, ...")]
Dtype = Annotated[str, Option(help="float32, bfloat16 or float16. Editing needs float32.")]
Revision = Annotated[str | None, Option(help="The model's branch, tag or commit on the Hub.")]
Trust = Annotated[bool, Option("--trust-remote-code", help="Run the model's own Python code.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output folder if it exists.")]
