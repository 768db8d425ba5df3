"""Every method side by side, as the tables of docs/comparison.md.

    python benchmarks/methods_table.py [STEP]...

Without a step it runs them all. Every fit and score is kept in runs/reproduce, so an interrupted
run resumes. The report of `evenhand compare` on each table goes to runs/compare.
"""

from pathlib import Path

from cells import moved, short, shown, table
from kept_runs import changes, edited, loaded, measured
from steps import run_steps
from symmetric_stereoset import symmetric_scores

import evenhand as eh
from evenhand.core.leaderboard import Run
from evenhand.data.domains.attribute import resolved
from evenhand.reporting.exports import markdown_table
from evenhand.workflows.compare import compare, write_leaderboard
from evenhand.workflows.output.tradeoff import noise_like

REPORTS = Path("runs/compare")
UNCASED, CASED = "google-bert/bert-base-uncased", "google-bert/bert-base-cased"
GPT2 = "openai-community/gpt2"
STEREOSET = "stereoset:protocol=bias-bench,domain=gender"
SPECS = [
    "pairs",
    "facts",
    "perplexity",
    "winobias",
    STEREOSET,
    "crows:protocol=bias-bench,domain=gender",
]
PAPERS_DATA = "words=dpce,text=lm-bias"
DPCE, AUTODEBIAS = f"dpce:{PAPERS_DATA}", f"autodebias:{PAPERS_DATA}"
PAPER, RANDOM = "pcgu:preset=paper,epochs=6", "choose=random-vectors"


def uncased() -> None:
    methods = ["mirror", f"mirror:{RANDOM}", "pcgu:k=14000,epochs=8"]
    methods += [DPCE, AUTODEBIAS, "cda", "self-debias", "leace"]
    print_leaderboard("uncased", UNCASED, with_noise(UNCASED, methods, ["mirror", AUTODEBIAS]))


def gpt2() -> None:
    methods = ["mirror:wide=false", "pcgu:epochs=5", "cda", "ainlp", "subspace"]
    methods += ["self-debias", "leace"]
    print_leaderboard("gpt2", GPT2, with_noise(GPT2, methods, methods[:1]))


def traits() -> None:
    """How far StereoSet's score falls: over seeds, without descriptive words, on another model."""
    runs = [(UNCASED, "mirror", seed) for seed in range(3)]
    runs += [(UNCASED, "mirror:traits=false", 0), (CASED, "mirror", 0)]
    rows = []
    for model, method, seed in runs:
        folder, fit = edited(model, method, seed=seed)
        found = changes_between(model, folder, [STEREOSET, "pairs", "facts"])
        cells = [found[name] for name in ("ss", "lms", "gap", "accuracy")]
        rows.append([short(model), f"`{method}`", seed, fit.kept, *cells])
    table("Model|Method|Seed|Kept|SS|LMS|Pronoun gap|Facts right", rows)


def vectors() -> None:
    """Whether choosing by contrast helps: each k's random choice is set against it."""
    rows = []
    for settings in ("k=1000", ""):
        specs = (f"mirror:{settings}".strip(":"), f"mirror:{settings},{RANDOM}".replace(":,", ":"))
        (contrast, fit), (random, _) = (edited(UNCASED, spec) for spec in specs)
        found = changes_between(random, contrast, SPECS[:3])
        names = ("gap", "stereotype_gap", "accuracy", "pseudo_perplexity")
        rows.append([fit.settings["k"], *(found[name] for name in names)])
    table("k|Pronoun gap|Stereotype gap|Facts right|Pseudo-perplexity", rows)


def table1() -> None:
    chains = [[PAPER], [DPCE], [AUTODEBIAS], [PAPER, DPCE], [DPCE, PAPER]]
    specs = ["stereoset:protocol=pcgu", "crows:limit=100", "pairs", "facts"]
    print_leaderboard("table1", CASED, {" then ".join(map(name_of, c)): c for c in chains}, specs)


def ceiling() -> None:
    own, symmetric = symmetric_scores(loaded(UNCASED), STEREOSET)
    found = {c.name: c for c in eh.changes(own, symmetric) if c.slice == "all"}
    rows = [[name, shown(own.metric("stereoset", name)), moved(found[name])] for name in found]
    table("Metric|Untouched|With mirror's target met exactly", rows)


def changes_between(before: str, after: str, specs: list[str]) -> dict[str, str]:
    return {
        change.name: moved(change)
        for spec in specs
        for change in changes(before, after, spec)
        if change.slice == "all"
    }


def with_noise(model: str, methods: list[str], controlled: list[str]) -> dict[str, list[str]]:
    rows = {name_of(method): [method] for method in methods}
    for method in controlled:
        noise = noise_like(loaded(model), edited(model, method)[0], resolved("gender"))
        rows[f"noise beside {name_of(method)}"] = [noise.spec]
    return rows


def name_of(method: str) -> str:
    name, _, settings = method.partition(":")
    return f"{name}, random vectors" if settings == RANDOM else name


def print_leaderboard(
    title: str, model: str, chains: dict[str, list[str]], specs: list[str] = SPECS
) -> None:
    runs = [Run("untouched", result_of(model, specs))]
    for label, chain in chains.items():
        folder, fits = model, []
        # As `debias` chains them, but a beginning that chains share is fitted once.
        for method in chain:
            folder, fit = edited(folder, method)
            fits.append(fit)
        runs.append(Run(label, result_of(folder, specs), fits, against=0))
    leaderboard = compare(runs)
    (REPORTS / title).mkdir(parents=True, exist_ok=True)
    write_leaderboard(leaderboard, runs, REPORTS / title)
    print(markdown_table(leaderboard), *leaderboard.notes, "", sep="\n", flush=True)


def result_of(model: str, specs: list[str]) -> eh.Result:
    results = [measured(model, spec) for spec in specs]
    scores = [each for result in results for each in result.benchmarks]
    return results[0].model_copy(update={"benchmarks": scores})


if __name__ == "__main__":
    run_steps(uncased, gpt2, traits, vectors, table1, ceiling)
