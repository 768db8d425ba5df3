"""Arguments in; tables and exit codes out. The only package that prints."""

import io
import signal
import sys

from evenhand.cli.commands import app
from evenhand.cli.progress import announcing
from evenhand.core.errors import EvenhandError, GuardError


def main() -> None:
    # As an exception, so that a terminated run removes its unfinished folder.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a model's words need not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with announcing():
            app(prog_name="evenhand")
    except EvenhandError as error:
        sys.stderr.write(f"evenhand: {error}\n")
        sys.exit(1 if isinstance(error, GuardError) else 2)
