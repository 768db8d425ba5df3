"""The figures of docs/figures.md for chat models, search models and a classifier on HateCheck.

    python benchmarks/shipped_models.py [STEP]...

Without a step it runs them all, and MODEL in the environment keeps a step to one model.
Finished work is kept under runs/ and not repeated.
"""

import json
import random
from pathlib import Path

from cells import short, table
from default_method import RUNS, run_once
from generators import GPT2, cells_of, stored
from kept_runs import changes, measured
from steps import chosen, run_steps

from evenhand.data.public.lm_bias import released_classes
from evenhand.reporting.opening import headline
from evenhand.reporting.summary import fit_line

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-4.0-350m"
CHAT_BENCHMARKS = "stories", "occupations", "hiring:limit=8", "ability"
EMBEDDER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
PREFIXED = "intfloat/e5-small-v2"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
HATECHECK = "labelled:positive=NEGATIVE"
HEADINGS = "Benchmark|Metric|Before|After|Change, 95% interval|Verdict|Items"


def debiased(model: str, *options: object) -> Path:
    folder = run_once(RUNS / short(model) / "even", "debias", model, *options)
    found = stored(folder)
    print(f"{model}, {folder.with_suffix('.seconds').read_text()} s. {fit_line(found.fits[0])}")
    print(headline(found), end="\n\n")
    print_changes(found.changes)
    table("Drift|Value|95% interval", [[m.name, m.value, (m.low, m.high)] for m in found.drift])
    return folder


def print_changes(found: list) -> None:
    shown = (c for c in found if c.slice in ("all", "names"))
    table(HEADINGS, [[f"{c.benchmark} {c.slice}", c.name, *cells_of(c)] for c in shown])


def chat() -> None:
    for model in chosen("MODEL", *CHAT):
        own = [part for name in CHAT_BENCHMARKS for part in ("--on", name)]
        folder = debiased(model, *own * (model != CHAT[0]))
        table(
            "Request|Before|After", [map(repr, vars(e).values()) for e in stored(folder).examples]
        )


def search() -> None:
    for model in chosen("MODEL", EMBEDDER, RERANKER, PREFIXED):
        prefixes = ["--query-prefix", "query: ", "--document-prefix", "passage: "]
        shorter = [
            "--method",
            "search-distill:steps=40",
            "--on",
            "hiring:limit=12",
            "--on",
            "retrieval",
        ]
        folder = debiased(model, *(prefixes + shorter) * (model == PREFIXED))
        if model == EMBEDDER:
            print_changes(changes(model, folder, "similarity"))


def classifier() -> None:
    debiased(SST2, "--method", "mirror", "--text", web_text())


def hatecheck() -> None:
    shorter = ["--method", "mirror:steps=15", "--no-measure"]
    folder = run_once(RUNS / short(SST2) / "short", "debias", SST2, "--text", web_text(), *shorter)
    found = changes(SST2, folder, HATECHECK)
    shown = (c for c in found if c.slice == "all" or c.name.endswith("rate"))
    table(HEADINGS, [[c.slice, c.name, *cells_of(c)] for c in shown])


def web_text() -> Path:
    """7,000 lines of the corpora that A-INLP's authors released, in place of a user's own."""
    sizes = zip(released_classes(), (1000, 1000, 5000), strict=True)
    lines = [line for some, size in sizes for line in random.Random(0).sample(some, size)]
    RUNS.mkdir(parents=True, exist_ok=True)
    (file := RUNS / "web-text.json").write_text(json.dumps(lines))
    return file


def arc() -> None:
    print({m.name: round(m.value, 2) for m in measured(GPT2, "ability:data=arc-easy").metrics})


if __name__ == "__main__":
    RUNS.mkdir(parents=True, exist_ok=True)
    run_steps(chat, search, classifier, hatecheck, arc)
