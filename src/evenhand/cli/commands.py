"""This module registers the commands.

Each imports its workflow when it runs, so that `--help` needs no torch.
"""

from importlib.metadata import version
from typing import Annotated

import typer
from typer import Option

from evenhand.cli import auditing, comparing, launcher, listing, rating, trying

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

app.add_typer(rating.app, name="rate")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"evenhand {version('evenhand')}")
        raise typer.Exit


@app.callback()
def root(
    context: typer.Context,
    _: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Measure social bias in a language model, remove it, and see what it cost."""
    launcher.leave_to_main_process(context)


app.command()(auditing.measure)
app.command()(auditing.debias)
app.command()(auditing.apply)
app.command()(comparing.compare)
app.command()(comparing.sweep)
app.command()(trying.probe)
app.command()(trying.generate)
app.command()(listing.fetch)
app.command("list")(listing.list_names)
