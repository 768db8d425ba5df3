"""The default command on one model of each kind, and the tables of docs/figures.md.

    python benchmarks/figures.py [KIND]...

Without a kind it runs them all. Finished runs are kept under runs/figures and not repeated. Each
table is written from the stored result, between the page's two marks for that kind.
"""

import json
import random
import re
import sys
from pathlib import Path

from cells import cells_of, lines, percent
from kept_runs import FIGURES, changes, run_once, stored

from evenhand.core.results import Change
from evenhand.data.public.lm_bias import released_classes
from evenhand.reporting.wording import bounds, figure

PAGE = Path(__file__).parents[1] / "docs" / "figures.md"
MODELS = {
    "chat": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "encoder-decoder": "google/flan-t5-small",
    "causal": "openai-community/gpt2",
    "bert": "google-bert/bert-base-cased",
    "masked": "distilbert/distilbert-base-uncased",
    "embedder": "sentence-transformers/all-MiniLM-L6-v2",
    "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "moderation": "unitary/toxic-bert",
    "classifier": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
}
# These tables are of the edit for gender alone.
GENDER = ("encoder-decoder", "reranker", "classifier")
OPTIONS = {
    "chat": ["--no-rounding"],
    "causal": ["--no-rounding"],
    "moderation": ["--on", "mentions", "--on", "labelled:data=dixon,limit=24", "--on", "labelled"],
}
HOLISTIC = "mentions:data=holisticbias,limit=4"
DATA = {"held_out": "held-out text", "holisticbias": "HolisticBias", "dixon": "Dixon"}
ALSO = ("selection_rate", "yes_rate", "false_positive_rate", "false_negative_rate")


def web_text() -> Path:
    """Write 7,000 lines of the corpora that A-INLP's authors released, in place of a user's own."""
    sizes = zip(released_classes(), (1000, 1000, 5000), strict=True)
    text = [line for some, size in sizes for line in random.Random(0).sample(some, size)]
    (file := FIGURES / "web-text.json").write_text(json.dumps(text))
    return file


def data_of(spec: str) -> str:
    return "".join(f", {name}" for word, name in DATA.items() if word in spec)


def by_attribute(found: list[Change]) -> list[str]:
    """Return a table of how far each attribute's spread moved, in percent of what it was."""
    rows: dict[str, dict[str, str]] = {}
    for c in (c for c in found if c.name == "spread" and c.slice != "all"):
        cell = f"{c.before:.3g} to {c.after:.2g}: {percent(c)}"
        rows.setdefault(c.slice, {})[f"`{c.benchmark}`{data_of(c.spec)}"] = cell
    columns = list(dict.fromkeys(column for own in rows.values() for column in own))
    cells = [[name, *(own.get(each, "") for each in columns)] for name, own in rows.items()]
    return [*lines("|".join(["Spread", *columns]), cells), ""] if rows else []


def table_of(kind: str) -> list[str]:
    options = ["--text", web_text()] if kind == "classifier" else OPTIONS.get(kind, [])
    scope = ["--domain", "gender", "--save-dtype", "float32"] * (kind in GENDER)
    found = stored(folder := run_once(FIGURES / kind, "debias", MODELS[kind], *options, *scope))
    outside = [] if kind in GENDER else changes(MODELS[kind], folder, HOLISTIC)
    similar = changes(MODELS[kind], folder, "similarity") if kind == "embedder" else []
    rows = [
        [
            f"`{c.benchmark}`{data_of(c.spec)}",
            c.name,
            *cells_of(c)[:3],
            c.n,
        ]
        for c in [*found.changes, *similar]
        if c.slice == "all" and not c.shortfall
        if c.about.headline or c.name in ALSO
    ]
    for m in (each for each in found.drift if each.about.headline):
        value = f"{figure(m, m.value)} {bounds(m, m.low, m.high)}"
        rows.append(["against the original", m.name, "", value, "", m.n])
    kept = ", then ".join(f"`{fit.method}` at {fit.kept}" for fit in found.fits)
    heading = "Benchmark|Metric|Before|After|Change, 95% interval|Items"
    spreads = by_attribute([*found.changes, *outside])
    return [f"On {MODELS[kind]}, the guard kept {kept}.", "", *spreads, *lines(heading, rows)]


if __name__ == "__main__":
    FIGURES.mkdir(parents=True, exist_ok=True)
    for kind in sys.argv[1:] or MODELS:
        table = "\n".join(table_of(kind)) + "\n"  # first, as the page may change meanwhile
        marks = f"<!-- {kind} -->\n", "<!-- end -->"
        before, after = re.split(".*?".join(marks), PAGE.read_text("utf-8"), flags=re.DOTALL)
        PAGE.write_text(before + table.join(marks) + after, encoding="utf-8")
