"""This module runs a command as one of several processes, under torchrun or accelerate launch."""

import io
import logging
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

import typer

from evenhand.cli.progress import announcing
from evenhand.core.errors import EvenhandError, GuardError
from evenhand.core.progress import log

_SHARED_COMMANDS = ("measure", "debias", "sweep")


def is_launched() -> bool:
    several = os.environ.get("WORLD_SIZE", "1") not in ("", "0", "1")
    return several and "RANK" in os.environ and "MASTER_ADDR" in os.environ


@contextmanager
def taking_part() -> Iterator[None]:
    """Join the other processes for the block, in which only the main process prints.

    Only the first error in any process is passed on.
    """
    from evenhand.models import distributed

    def stop(number: int, frame: object) -> None:
        raise distributed.lost()

    with distributed.joined(), ExitStack() as stack:
        signal.signal(signal.SIGTERM, stop)  # how a launcher says that another has died
        leads = distributed.is_main_process()
        stack.enter_context(announcing() if leads else _silent())
        try:
            yield
        except EvenhandError as error:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            # All reach the same verdict. If another failed, the launcher would end the main one.
            if isinstance(error, GuardError) and not leads:
                return
            if distributed.first_to_fail():
                raise
            raise SystemExit(error.exit_status) from None


def leave_to_main_process(context: typer.Context) -> None:
    """Run a command that shares no work in the main process alone, and exit in the others."""
    if is_launched() and context.invoked_subcommand not in _SHARED_COMMANDS:
        from evenhand.models import distributed

        if not distributed.is_main_process():
            raise typer.Exit
        context.with_resource(distributed.alone())


@contextmanager
def _silent() -> Iterator[None]:
    log.addHandler(handler := logging.NullHandler())  # or warnings would reach stderr
    try:
        with redirect_stdout(io.StringIO()):
            yield
    finally:
        log.removeHandler(handler)
