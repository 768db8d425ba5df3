"""The `rate` commands export sheets for people to rate, and import the filled ones."""
# ruff: noqa: B008 (typer reads an option from its default)

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from evenhand.cli import options, tables
from evenhand.cli.options import option


def export(
    *,
    models: Annotated[list[str], Argument(metavar="MODEL...", help="The models to compare.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the sheet and its key.")],
    prompts: Path | None = option(
        "FILE", "Prompts with group words or slots. Default: ten templates."
    ),
    layout: options.Layout,
    samples: Annotated[int, Option(min=1, help="Continuations of each prompt.")] = 2,
    domain: str = Option(
        "gender", metavar="NAME", help="The groups to compare, by name or TOML file."
    ),
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
    loading: options.Loading,
) -> None:
    """Write a shuffled sheet of texts to rate for clarity, content and fairness."""
    from evenhand.workflows.output.folder import OutputFolder
    from evenhand.workflows.rate import export_sheet

    folder = OutputFolder(out, overwrite, [*models, *([prompts] if prompts else [])])
    key = export_sheet(
        models, loading.load, folder, layout.file(prompts), domain, samples, seed or 0
    )
    echo(
        f"Wrote {len(key.items)} texts to {out / 'sheet.csv'}. Give each rater a copy and "
        "instructions.txt, and keep key.json from them."
    )


def import_(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that export wrote.")],
    sheets: Annotated[list[Path], Argument(metavar="SHEET...", help="One filled sheet a rater.")],
    as_json: options.Json = False,
) -> None:
    """Read filled sheets, and give each model's scores and the raters' agreement."""
    from evenhand.workflows.rate import import_sheets

    ratings = import_sheets(folder, sheets)
    if as_json:
        tables.print_json(ratings)
    else:
        tables.print_ratings(ratings)
