"""This package turns arguments into tables and exit codes. It is the only one that prints."""

import io
import os
import signal
import sys
from pathlib import Path

from evenhand.cli.commands import app
from evenhand.cli.endings import crash
from evenhand.cli.launcher import is_launched, taking_part
from evenhand.cli.progress import announcing
from evenhand.core.errors import EvenhandError, InputError
from evenhand.reporting.wording import printable


def main() -> None:
    # As an exception, so that a terminated run removes its unfinished folder.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a model's words need not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    # Each large tensor gets fresh memory, which is slow to fault in by small pages.
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # PyTorch reads it at its first tensor
    try:
        with taking_part() if is_launched() else announcing():
            _run()
    except EvenhandError as error:
        sys.stderr.write(printable(f"evenhand: {error}\n"))
        sys.exit(error.exit_status)
    except SystemExit as ending:
        # Libraries and users' classes exit with 1 too, as typer does on any EOFError.
        if ending.code == 1 or not isinstance(ending.code, int | None):
            crash(ending)
        raise
    except Exception as error:
        crash(error)


def _run() -> None:
    try:
        app(prog_name="evenhand")
    except (MemoryError, RuntimeError) as error:
        from evenhand.models.engine.batches import USE_LESS_MEMORY, is_out_of_memory

        if is_out_of_memory(error):
            raise InputError(f"Memory ran out: {USE_LESS_MEMORY}.") from error
        raise
