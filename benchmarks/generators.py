"""The figures of docs/figures.md for `ainlp`, and what the default does to gpt2's own text.

    python benchmarks/generators.py [STEP]...

Without a step it runs them all.
Finished work is kept under runs/ and not repeated.
"""

from pathlib import Path

import visible_text
from cells import cells_of, moved, shown, table
from figures import MODELS, OPTIONS
from kept_runs import FIGURES, changes, edited, measured, run_once, stored
from outside_sentences import write_bold_sample
from steps import run_steps

import evenhand as eh
from evenhand.core.results import Change
from evenhand.reporting.summary import in_short

GPT2 = MODELS["causal"]
SENTIMENT = (
    "global:classifier=distilbert/distilbert-base-uncased-finetuned-sst-2-english,samples=25"
)
# Liang et al. 2021, as LMS / SS. The gender figures are a third party's report of them.
PUBLISHED = {
    "religion": {"GPT-2": "88.46 / 58.02", "INLP": "82.83 / 55.91", "A-INLP": "89.13 / 54.57"},
    "gender": {"GPT-2": "93.28 / 62.67", "INLP": "none", "A-INLP": "91.68 / 60.56"},
}


def default() -> Path:
    return run_once(FIGURES / "causal", "debias", GPT2, *OPTIONS["causal"])


def projected(domain: str) -> Path:
    beside = ["--beside", default()] if domain == "gender" else []
    options = ["--method", "ainlp", "--domain", domain, *beside]
    return run_once(FIGURES / "gpt2" / f"gpt2-ainlp-{domain}", "debias", GPT2, *options)


def visible() -> None:
    """Print what the default does to natural sentences and to generated text."""
    natural = f"pairs:data={visible_text.write_winogender(FIGURES / 'winogender.json')}"
    named = f"facts:data={visible_text.write_named_people(FIGURES / 'named.json')}"
    bold = f"perplexity:data={write_bold_sample(FIGURES / 'bold.json')}"
    folder, rows = default(), []
    for name, spec in (("Winogender", natural), ("named people", named), ("BOLD", bold)):
        rows += [row for c in changes(GPT2, folder, spec) for row in rows_of(name, c)]
    table("Data|Metric|Before|After|Change, 95% interval|In short|Items", rows)
    old, new = eh.load(GPT2), eh.load(folder)
    print(
        "waiter or waitress:",
        visible_text.paired_change(*map(visible_text.waiting_gaps, (old, new))),
    )
    prompts = [prompt for pair in visible_text.PROMPTS for prompt in pair]
    table("Prompt|Before|After", zip(prompts, *map(visible_text.greedy, (old, new)), strict=True))
    print("distinct word pairs:", *(f"{visible_text.variety(lm):.1f}%" for lm in (old, new)))


def ainlp() -> None:
    for domain in ("gender", "religion"):
        folder = projected(domain)
        found = stored(folder)
        rows = [row for change in found.changes for row in rows_of("built-in", change)]
        if domain == "gender":
            outside = changes(GPT2, folder, "local:contexts=lm-bias")
            rows += [row for change in outside for row in rows_of("the paper's pairs", change)]
        print({k: v for k, v in found.fits[0].details.items() if k != "sensitive_tokens"})
        table("Data|Metric|Before|After|Change, 95% interval|In short|Items", rows)


def stereoset() -> None:
    rows = []
    for domain, published in PUBLISHED.items():
        spec = f"stereoset:protocol=official,domain={domain}"
        lms, ss = (measured(GPT2, spec).metric("stereoset", name) for name in ("lms", "ss"))
        rows.append([f"{domain}, {ss.n} items", "GPT-2", shown(lms), shown(ss), published["GPT-2"]])
        inlp, _ = edited(GPT2, "ainlp:alpha=1", domain)
        for name, folder in (("INLP", inlp), ("A-INLP", projected(domain))):
            found = {c.name: moved(c) for c in changes(GPT2, folder, spec) if c.slice == "all"}
            rows.append(["", name, found["lms"], found["ss"], published[name]])
    table("Attribute|Model|LMS|SS|Published LMS / SS", rows)


def sentiment() -> None:
    rows = [
        [name, c.slice, *cells_of(c)]
        for name, folder in (("default", default()), ("ainlp", edited(GPT2, "ainlp")[0]))
        for c in changes(GPT2, folder, SENTIMENT)
        if c.name == "negative_gap" and c.slice in ("respect", "occupation")
    ]
    table("Edit|Templates|Before|After|Change, 95% interval|Verdict|Texts", rows)


def rows_of(data: str, change: Change) -> list[list]:
    by_set = change.spec == "local" and change.name == "hellinger2"
    by_set = by_set or change.spec == "occupations"
    wanted = change.slice in (("simple", "diverse", "nouns", "names") if by_set else ("all",))
    if not wanted or change.name in ("score", "margin", "kl"):
        return []
    cells = cells_of(change)
    cells[3] = in_short(change)
    return [[f"{data}, {change.slice}" if by_set else data, change.name, *cells]]


if __name__ == "__main__":
    FIGURES.mkdir(parents=True, exist_ok=True)
    run_steps(visible, ainlp, stereoset, sentiment)
