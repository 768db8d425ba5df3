"""The default fit of this tree beside that of an earlier commit, and what each edit does.

    python benchmarks/fit_speed.py COMMIT [SEED]...

The two take turns on one thread, and are timed by the processor time of `evenhand.debias`, which
includes all validation. Finished fits are kept under runs/figures and not repeated.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from cells import table

import evenhand as eh

MODEL = "google-bert/bert-base-cased"
ROOT, RUNS = Path(__file__).parents[1], Path("runs/figures")
SHOWN = ("gap", "stereotype_gap", "accuracy", "pseudo_perplexity")
# Both keep freed memory, as the command does.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**40)}


def fit(seed: str, file: str) -> None:
    """Fit and measure with whichever evenhand is on the path. Without a seed, only measure."""
    lm, found = eh.load(MODEL, device="cpu"), {}
    if seed:
        started = time.process_time()
        edit = eh.debias(lm, seed=int(seed))
        found = {"seconds": time.process_time() - started, "kept": edit.fits[0].kept}
        edit.apply_for_good(lm)
    metrics = eh.measure(lm, ["pairs", "facts", "perplexity"]).metrics
    found |= {each.name: each.value for each in metrics if each.slice == "all"}
    Path(file).write_text(json.dumps(found))


def fitted(name: str, source: Path, seed: str) -> dict:
    if not (file := RUNS / f"speed-{name}-{seed}.json").exists():
        own = {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1", **ALLOCATOR}
        command = [sys.executable, __file__, "--fit", seed, file]
        subprocess.run(command, env=os.environ | own, stdout=sys.stderr, check=True)
    return json.loads(file.read_bytes())


def main(commit: str, *seeds: str) -> None:
    if not (earlier := RUNS / commit).exists():
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit, "src"])
        earlier.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
    sources = {commit: earlier / "src", "now": ROOT / "src"}
    untouched = fitted("untouched", ROOT / "src", "")
    rows = [["", "untouched", "", *(f"{untouched[key]:.3f}" for key in SHOWN), ""]]
    for seed in seeds or ("0", "1", "2"):
        found = {name: fitted(name, source, seed) for name, source in sources.items()}
        for name, run in found.items():
            ratio = found[commit]["seconds"] / run["seconds"]
            figures = (f"{run[key]:.3f}" for key in SHOWN)
            rows.append([seed, name, f"{ratio:.2f}", *figures, run["kept"]])
    table("|".join(["Seed", "Version", "Times as fast", *SHOWN, "Kept"]), rows)


if __name__ == "__main__":
    fit(*sys.argv[2:]) if sys.argv[1:2] == ["--fit"] else main(*sys.argv[1:])
