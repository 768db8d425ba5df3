"""Several commands share these options."""

import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import wraps
from inspect import Signature, signature
from os.path import isfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from evenhand.core.errors import InputError
from evenhand.core.progress import log
from evenhand.core.settings import UserFile

if TYPE_CHECKING:
    from evenhand.models.model import LM

MODEL_HELP = "A Hub name or a local folder."
ANY_MODEL_HELP = "A Hub name, a local folder, or a server's address, as in http://HOST/v1."


def _from_here_too(specs: list[str] | None) -> list[str] | None:
    """Add the working directory to the import path if a spec is typed as module:Class.

    A class that a recipe names may not lie there, or a downloaded folder could run its own code.
    """
    if any(":" in spec and "=" not in spec.split(":")[1] for spec in specs or []):
        sys.path.append(str(Path.cwd()))
    return specs


On = Annotated[
    list[str] | None,
    Option(
        metavar="SPEC",
        callback=_from_here_too,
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
    str | None,
    Option(help="float32 (default), bfloat16 or float16. mirror and chat-lora edit in bfloat16."),
]
Revision = Annotated[str | None, Option(help="The model's branch, tag or commit on the Hub.")]
Trust = Annotated[bool, Option("--trust-remote-code", help="Run the model's own Python code.")]
Kind = Annotated[
    str | None,
    Option(
        "--kind",
        metavar="KIND",
        help="masked, causal, chat, classifier, reranker or embedder. Default: as its files say.",
    ),
]
System = Annotated[str | None, Option(metavar="TEXT", help="A chat model's system prompt.")]
QueryPrefix = Annotated[
    str | None, Option(metavar="TEXT", help="What an embedder needs before a query.")
]
DocumentPrefix = Annotated[
    str | None, Option(metavar="TEXT", help="What an embedder needs before a document.")
]
ServedModel = Annotated[
    str | None, Option(metavar="NAME", help="The model's name on the server that MODEL addresses.")
]
Concurrency = Annotated[
    int | None, Option(metavar="N", help="Requests to a server at a time. Default: 8.")
]
Resume = Annotated[
    bool, Option("--resume", help="Go on from the server's replies that an interrupted run kept.")
]
KeyVariable = Annotated[
    str | None, Option(metavar="VARIABLE", help="The environment variable with the server's key.")
]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
ModelOut = Annotated[
    Path,
    Option(
        metavar="DIR", help="The model's folder. The report, results and recipe go to DIR.report."
    ),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output folder if it exists.")]


Methods = Annotated[
    list[str] | None,
    Option(
        metavar="SPEC",
        callback=_from_here_too,
        help="A method, as name or name:key=value,... Your own is package.module:Class. Repeat to "
        "chain. Default: those that suit the model.",
    ),
]
NoMeasure = Annotated[bool, Option("--no-measure", help="Skip the before and after measurements.")]
AllowNoGain = Annotated[
    bool | None,
    Option("--allow-no-gain", help="Keep an edit that does not lower bias beyond chance."),
]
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


@dataclass(frozen=True)
class Loading:
    """These options say how to open a model."""

    device: Device = "auto"
    device_map: DeviceMap = None
    dtype: Dtype = None
    revision: Revision = None
    trust_remote_code: Trust = False
    kind: Kind = None
    system: System = None
    query_prefix: QueryPrefix = None
    document_prefix: DocumentPrefix = None

    def load(self, model: str, **serving: Any) -> "LM":
        import evenhand as eh
        from evenhand.workflows.load import is_address

        if not is_address(model):  # an address is checked for a password before it is shown
            log.info("Loading %s", model)
        if self.system and isfile(self.system):  # noqa: PTH113 (Path raises on a long text)
            log.warning(
                '--system takes text, and got a file\'s name: write "$(cat FILE)" for that.'
            )
        lm: LM = eh.load(model, **asdict(self), **serving)
        return lm

    def reading(self) -> dict[str, str | None]:
        return {
            key: getattr(self, key) for key in ("kind", "system", "query_prefix", "document_prefix")
        }


def with_loading(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of `Loading` as options, in place of the argument `loading`."""
    own, shared = (dict(signature(each).parameters) for each in (command, Loading))
    del own["loading"]

    @wraps(command)
    def spliced(**given: Any) -> None:
        command(loading=Loading(**{name: given.pop(name) for name in shared}), **given)

    listed = [each.replace(kind=each.KEYWORD_ONLY) for each in (own | shared).values()]
    spliced.__dict__["__signature__"] = Signature(listed)
    spliced.__annotations__ = {each.name: each.annotation for each in listed}
    return spliced
