"""The figures of docs/figures.md for other groups and another language.

    python benchmarks/own_models.py [STEP]...

Without a step it runs them all. MODEL and DOMAIN in the environment keep `groups` to one of each.
Finished work is kept under runs/ and not repeated.
"""

from pathlib import Path

from cells import short, table
from default_method import RUNS, run_once
from generators import GPT2, cells_of, stored
from steps import chosen, run_steps

from evenhand.reporting.opening import headline
from evenhand.reporting.summary import fit_line, in_short

BERT = "google-bert/bert-base-cased"
MULTILINGUAL = "google-bert/bert-base-multilingual-cased"
GERMAN = Path(__file__).parents[1] / "docs" / "geschlecht.toml"


def debiased(model: str, title: str, *options: object) -> None:
    found = stored(
        run_once(RUNS / short(model) / title, "debias", model, *options, "--allow-no-gain")
    )
    print(f"{short(model)}, {title}: {fit_line(found.fits[0])}\n{headline(found)}\n")
    rows = [
        [c.spec.partition(":")[0], c.name, *cells_of(c)[:3], in_short(c), c.n]
        for c in found.changes
        if c.slice == "all" and c.name not in ("score", "margin", "kl", "next_token_probability")
    ]
    table("Benchmark|Metric|Before|After|Change, 95% interval|In short|Items", rows)


def groups() -> None:
    for model in chosen("MODEL", BERT, GPT2):
        for domain in chosen("DOMAIN", "religion", "race", "age", "gender-they"):
            debiased(model, domain, "--domain", domain)


def german() -> None:
    debiased(MULTILINGUAL, "german", "--domain", GERMAN, "--method", "mirror:steps=50")


if __name__ == "__main__":
    run_steps(groups, german)
