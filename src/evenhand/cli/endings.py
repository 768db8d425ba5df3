"""How a command ends when it has not done its job. Status 1 is kept for a verdict on the model."""

import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from evenhand.core.errors import GuardError, InputError
from evenhand.core.evidence import shortfall
from evenhand.core.gate import Check, Gate
from evenhand.core.replies import UNTOLD
from evenhand.core.results import Result
from evenhand.reporting.wording import printable

CRASHED = 4
PIPE_CLOSED = 141
"""What a shell reports for a program whose reader, such as `head`, has gone."""


def conclude(
    result: Result | None,
    gate: Gate,
    objections: Sequence[str] = (),
    out: Path | None = None,
    more: Sequence[Check] = (),
) -> None:
    """Fail a run whose gate fails, whose edit is no success, or which lost too many replies."""
    gate.enforce(result, more)
    if objections:
        raise GuardError(f"The edit in {out} is no success, as {'; '.join(objections)}.")
    runs, lost = result.benchmarks if result else [], []
    for scores in runs:
        # A story that tells no gender is no fault, and fails only a run that measured nothing else.
        rows = [row for row in scores.rows if row.get("lost") != UNTOLD or not runs[1:]]
        if any("lost" in row for row in rows) and (why := shortfall(rows, scores.skipped)):
            lost.append(f"{scores.spec} has no figure, as {why}")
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
