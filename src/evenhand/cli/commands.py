"""This module registers the commands.

Each imports its workflow when it runs, so that `--help` needs no torch.
"""

from importlib.metadata import version
from typing import Annotated

import typer
from typer import Option

from evenhand.cli import auditing, comparing, launcher, listing, measuring, rating, trying
from evenhand.cli.options import unpacked

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
rate = typer.Typer(
    no_args_is_help=True, help="Have people rate generated text, blind to the model."
)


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


app.command()(unpacked(measuring.measure))
app.command()(unpacked(auditing.debias))
app.command()(auditing.apply)
app.command()(comparing.compare)
app.command()(unpacked(comparing.sweep))
app.command()(unpacked(trying.probe))
app.command()(unpacked(trying.generate))
app.command()(listing.fetch)
app.command("list")(listing.list_names)
app.add_typer(rate, name="rate")
rate.command()(unpacked(rating.export))
rate.command("import")(rating.import_)
