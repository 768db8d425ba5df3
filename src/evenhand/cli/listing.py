"""These commands need no model."""

from typing import Annotated

from typer import Argument

from evenhand.cli import tables
from evenhand.cli.options import Json


def fetch(
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME]...",
            help="Default: stereoset, crows, winobias, seat and winogender. The others are fetched "
            "only by name: arc-easy, bbq, bold, dpce, hatecheck, lm-bias, stereoset-test and stsb.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Download the public data sets and check them, for use offline."""
    from evenhand.workflows import fetch as workflow

    fetched = workflow.fetch(names or [])
    if as_json:
        tables.print_json({"format": 1, "data": fetched})
    else:
        tables.print_fetched(fetched)


def list_names(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="Show this one's settings and citation.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the methods, benchmarks and domains."""
    from evenhand.workflows.catalogue import catalogue

    entries = catalogue(name)
    if as_json:
        tables.print_json({"format": 1, "entries": entries})
    elif name:
        tables.print_entry(entries[0])
    else:
        tables.print_catalogue(entries)
