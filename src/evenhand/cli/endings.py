"""How a command ends when it has not done its job. Status 1 is kept for a verdict on the model."""

import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from evenhand.core.errors import GuardError, InputError
from evenhand.reporting.wording import printable

if TYPE_CHECKING:
    from evenhand.core.results import Result

CRASHED = 4
PIPE_CLOSED = 141
"""What a shell reports for a program whose reader, such as `head`, has gone."""


def require_replies(result: "Result | None") -> None:
    """Fail a run in which a benchmark lost too many replies to give a figure."""
    lost = [
        f"{scores.spec} has no figure, as {why}"
        for scores in (result.benchmarks if result else [])
        if any("lost" in row for row in scores.rows)
        and (why := next((each.shortfall for each in scores.metrics if each.shortfall), None))
    ]
    if lost:
        raise InputError(
            f"{'; '.join(lost)}: read the replies with --json, and mend the prompt or the server, "
            "or choose other benchmarks with --on."
        )


def crash(error: BaseException) -> NoReturn:
    """Show an error that nothing expected, and exit."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, BrokenPipeError):
        cause = cause.__context__
    if cause and isinstance(error, SystemExit):  # typer and rich have silenced the output
        sys.exit(PIPE_CLOSED)
    sys.stderr.write(printable("".join(traceback.format_exception(error))))
    sys.stderr.write("evenhand: The run crashed, which is no verdict on the model.\n")
    sys.exit(CRASHED)


def require_gain(objections: Sequence[str], out: Path) -> None:
    """End a run whose saved edit did not lower bias on the test."""
    if objections:
        raise GuardError(f"The edit in {out} is no success, as {'; '.join(objections)}.")
