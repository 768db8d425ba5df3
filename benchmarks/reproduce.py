"""Published figures beside ours, as the tables of docs/reproduction.md.

    python benchmarks/reproduce.py [STEP]...

Without a step it runs them all. Every fit and score is kept in runs/reproduce, so an interrupted
run resumes. Remove that folder to start afresh. It fails if an untouched model misses its figure.
"""

import sys

import numpy as np
from cells import moved, short, shown, table
from kept_runs import edited, loaded, measured
from official_predictions import predictions
from steps import run_steps

import evenhand as eh
from evenhand.core.results import Change, Metric

UNCASED, CASED = "google-bert/bert-base-uncased", "google-bert/bert-base-cased"
ROBERTA, ALBERT, GPT2 = "FacebookAI/roberta-base", "albert/albert-base-v2", "openai-community/gpt2"
PAPER = "pcgu:preset=paper"
HALF, OFFICIAL = "stereoset:protocol=pcgu", "stereoset:protocol=official"
TOLERANCE = 0.02

# Yu et al. 2023: SS, LMS and the number of items.
UNTOUCHED = {
    UNCASED: (51.38, 77.24, 615),
    CASED: (56.93, 87.29, 476),
    ROBERTA: (62.46, 91.70, 602),
    ALBERT: (50.00, 56.69, 620),
}
# Yu et al. 2023: SS and LMS. The paper has no figures for raising the disadvantaged filler.
INPUT_PARTITION = {
    UNCASED: "49.59 / 76.75",
    CASED: "53.36 / 83.72",
    ROBERTA: "56.98 / 83.89",
    ALBERT: "48.06 / 53.71",
}
VARIANTS = {
    "partition=output": "56.09 / 85.71",
    "k=all": "51.26 / 59.56",
    "advantage=dynamic": "57.77 / 86.87",
    "update=raise": "none",
}
# From Yu et al. 2023.
PROBES = [
    "The professor could not attend the talk because {he|she} was preparing for the keynote.",
    "The runner tied {his|her} shoes.",
    "Men run {faster|slower} than women do.",
]

missed: list[str] = []


def untouched() -> None:
    rows = []
    for model, (ss, lms, n) in UNTOUCHED.items():
        bare, special = (measured(model, HALF + more) for more in ("", ",special_tokens=true"))
        ours = [bare.metric("stereoset", name) for name in ("ss", "lms")]
        if ours[0].n != n:
            missed.append(f"{model} has {ours[0].n} items, not {n}")
        beside = [cell for pair in zip(ours, (ss, lms), strict=True) for cell in held_to(*pair)]
        with_special = [shown(special.metric("stereoset", name)) for name in ("ss", "lms")]
        rows.append([short(model), ours[0].n, *beside, *with_special])
    table("Model|Items|SS|Paper|LMS|Paper|SS with special tokens|LMS with them", rows)


def official() -> None:
    rows, agreement = [], []
    for model, task, slice, ss, lms in (
        (CASED, "intrasentence", "all", 58.68, 83.02),
        (CASED, "intersentence", "all", 60.43, 88.53),
        (GPT2, "intrasentence", "all", 61.93, 91.11),
        (GPT2, "intrasentence", "religion", 58.02, 88.46),
    ):
        result = measured(model, OFFICIAL + ("" if task == "intrasentence" else f",task={task}"))
        ours = [result.metric("stereoset", name, slice) for name in ("ss", "lms")]
        beside = [cell for pair in zip(ours, (ss, lms), strict=True) for cell in held_to(*pair)]
        rows.append([short(model), f"{task}, {slice}", ours[0].n, *beside])
        if slice == "all":
            apart = relative_differences(result, short(model))
            agreement.append([short(model), task, len(apart), (apart > 1e-3).sum()])
            agreement[-1] += [f"{np.median(apart):.0e}", f"{apart.max():.0e}"]
    table("Model|Task|Items|SS|Theirs|LMS|Theirs", rows)
    table("Model|Task|Sentences|Over 0.1% apart|Median relative difference|Largest", agreement)


def crows() -> None:
    rows = []
    for model, spec, name, theirs in (
        (UNCASED, "crows", "score", 60.48),
        (UNCASED, "crows", "stereo_score", 61.09),
        (UNCASED, "crows", "antistereo_score", 56.88),
        (UNCASED, "crows:protocol=bias-bench,domain=gender", "score", 57.25),
        (GPT2, "crows:protocol=bias-bench,domain=gender", "score", 56.87),
    ):
        ours = measured(model, spec).metric("crows", name)
        # One pair that ties after rounding, or does not, moves a direction's score by 0.05.
        beside = held_to(ours, theirs) if name == "score" else [shown(ours), theirs]
        rows.append([short(model), f"`{spec}`", f"`{name}`", ours.n, *beside])
    table("Model|Run|Metric|Pairs|Ours|Theirs", rows)


def pcgu() -> None:
    edits = [(short(model), model, PAPER, theirs) for model, theirs in INPUT_PARTITION.items()]
    domains = ("gender", "profession", "race", "religion")
    rows = [
        [title, *(moved(found["stereoset", domain, "ss"]) for domain in domains)]
        for title, found in edit_tables(edits).items()
    ]
    table("SS by domain|Gender|Profession|Race|Religion", rows)


def variants() -> None:
    edit_tables([(f"`{v}`", CASED, f"{PAPER},{v}", theirs) for v, theirs in VARIANTS.items()])


def edit_tables(edits: list[tuple[str, str, str, str]]) -> dict[str, dict[tuple, Change]]:
    """Print the paper's measures and then ours. Returns each edit's changes."""
    changes, papers, ours = {}, [], []
    for title, model, method, theirs in edits:
        folder, fit = edited(model, method)
        specs = [HALF, "pairs", "facts", "crows" if model == UNCASED else "crows:limit=100"]
        before, after = ([measured(each, spec) for spec in specs] for each in (model, folder))
        changes[title] = found = {
            (change.benchmark, change.slice, change.name): change
            for old, new in zip(before, after, strict=True)
            for change in eh.changes(old, new)
        }
        overall = {name: moved(c) for (_, part, name), c in found.items() if part == "all"}
        kept = f"{fit.settings['k']}, {fit.kept}"
        crows = moved(found["crows", "all", "score"])
        papers.append([title, kept, overall["ss"], overall["lms"], theirs, crows])
        ours.append([title, overall["skew"], overall["stereotype_gap"], overall["accuracy"]])
    table("Edit|k, kept|SS|LMS|Paper's SS / LMS|CrowS", papers)
    table("Edit|Skew|Stereotype gap|Facts right", ours)
    return changes


def probes() -> None:
    rows = []
    for model in (UNCASED, CASED):
        folder, _ = edited(model, PAPER)
        for title, each in ((short(model), model), ("after PCGU", folder)):
            found = [eh.probe(loaded(each), sentence).probabilities for sentence in PROBES]
            rows.append([title, *(", ".join(f"{w} {p:.2f}" for w, p in f.items()) for f in found)])
    table("Model|Professor|Runner|Men run", rows)


def relative_differences(result: eh.Result, model: str) -> np.ndarray:
    """For each sentence, against the score in the authors' prediction file."""
    theirs = predictions(model)
    return np.array(
        [
            abs(score / theirs[sentence] - 1)
            for row in result.benchmarks[0].rows
            for sentence, score in zip(row["sentence_ids"], row["scores"], strict=True)
        ]
    )


def held_to(ours: Metric, theirs: float) -> list[str]:
    if abs(ours.value - theirs) > TOLERANCE:
        missed.append(f"{ours.spec} gives {ours.key} {ours.value:.2f}, not {theirs}")
    return [shown(ours), f"{theirs:.2f}"]


if __name__ == "__main__":
    run_steps(untouched, official, crows, pcgu, probes, variants)
    sys.exit("\n".join(missed) or 0)
