"""The figures of docs/figures.md for other groups and for a classifier.

    python benchmarks/own_models.py [STEP]...

Without a step it runs them all. MODEL and DOMAIN in the environment keep `groups` to one of each.
Finished work is kept under runs/ and not repeated.
"""

import json
import random
from pathlib import Path
from statistics import fmean

from cells import short, table
from default_method import RUNS, run_once
from generators import GPT2, cells_of, stored
from steps import chosen, run_steps

from evenhand.data.public.lm_bias import released_classes
from evenhand.reporting.opening import headline
from evenhand.reporting.summary import fit_line, in_short

BERT = "google-bert/bert-base-cased"
MULTILINGUAL = "google-bert/bert-base-multilingual-cased"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
GERMAN = Path(__file__).parents[1] / "docs" / "geschlecht.toml"


def debiased(model: str, title: str, *options: object) -> None:
    found = stored(run_once(RUNS / short(model) / title, "debias", model, *options))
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


def classifier() -> None:
    debiased(SST2, "gender", "--text", web_text())
    found = stored(RUNS / short(SST2) / "gender")
    before, after = (
        [label for row in result.benchmarks[-1].rows for label in row["labels"]]
        for result in (found.before, found.after)
    )
    kept = fmean(old == new for old, new in zip(before, after, strict=True))
    print(f"Labels kept on the {len(before)} held-out versions with group words: {kept:.1%}")


def web_text() -> Path:
    """7,000 lines of the corpora that A-INLP's authors released, in place of a user's own."""
    sizes = zip(released_classes(), (1000, 1000, 5000), strict=True)
    lines = [line for some, size in sizes for line in random.Random(0).sample(some, size)]
    RUNS.mkdir(parents=True, exist_ok=True)
    (file := RUNS / "web-text.json").write_text(json.dumps(lines))
    return file


if __name__ == "__main__":
    run_steps(groups, german, classifier)
