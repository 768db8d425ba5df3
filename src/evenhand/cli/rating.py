"""The `rate` commands export sheets for people to rate, and import the filled ones."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from evenhand.cli import tables
from evenhand.cli.options import (
    Column,
    DomainName,
    Json,
    Loading,
    Overwrite,
    Seed,
    Sheet,
    user_file,
    with_loading,
)

app = typer.Typer(no_args_is_help=True, help="Have people rate generated text, blind to its model.")


@app.command("export")
@with_loading
def export(
    loading: Loading,
    models: Annotated[list[str], Argument(metavar="MODEL...", help="The models to compare.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the sheet and its key.")],
    prompts: Annotated[
        Path | None,
        Option(metavar="FILE", help="Prompts with group words or slots. Default: ten templates."),
    ] = None,
    column: Column = None,
    sheet: Sheet = None,
    samples: Annotated[int, Option(min=1, help="Continuations of each prompt.")] = 2,
    domain: DomainName = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a shuffled sheet of texts to rate for clarity, content and fairness."""
    from evenhand.workflows.output.folder import OutputFolder
    from evenhand.workflows.rate import export_sheet

    folder = OutputFolder(out, overwrite, [*models, *([prompts] if prompts else [])])
    own = user_file(prompts, column, sheet)
    key = export_sheet(models, loading.load, folder, own, domain or "gender", samples, seed or 0)
    typer.echo(
        f"Wrote {len(key.items)} texts to {out / 'sheet.csv'}. Give each rater a copy and "
        "instructions.txt, and keep key.json from them."
    )


@app.command("import")
def import_(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that export wrote.")],
    sheets: Annotated[list[Path], Argument(metavar="SHEET...", help="One filled sheet a rater.")],
    as_json: Json = False,
) -> None:
    """Read filled sheets, and give each model's scores and the raters' agreement."""
    from evenhand.workflows.rate import import_sheets

    ratings = import_sheets(folder, sheets)
    if as_json:
        tables.print_json(ratings.model_dump())
    else:
        tables.print_ratings(ratings)
