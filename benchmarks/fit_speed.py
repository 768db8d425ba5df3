"""The default fit of this tree beside that of an earlier commit, and what each edit does.

    python benchmarks/fit_speed.py COMMIT [SEED]...

The two run at the same time on one thread each, so that both meet the same machine.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from cells import table
from default_method import RUNS

MODEL = "google-bert/bert-base-cased"
ROOT = Path(__file__).parents[1]
SHOWN = ("gap", "stereotype_gap", "accuracy", "pseudo_perplexity")


def started(source: Path, seed: str, out: Path) -> subprocess.Popen:
    on = [part for name in ("pairs", "facts", "perplexity") for part in ("--on", name)]
    command = [sys.executable, "-m", "evenhand", "debias", MODEL, "--seed", seed, "--out", out, *on]
    own = {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(command, env=os.environ | own, stdout=sys.stderr)


def main(commit: str, *seeds: str) -> None:
    if not (earlier := RUNS / commit).exists():
        earlier.mkdir(parents=True)
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit, "src"])
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
    sources, rows = {commit: earlier / "src", "now": ROOT / "src"}, []
    for seed in seeds or ("0", "1", "2"):
        folders = {name: RUNS / f"speed-{name}-{seed}" for name in sources}
        for process in [
            started(sources[n], seed, out) for n, out in folders.items() if not out.exists()
        ]:
            process.wait()
        found = {n: json.loads((out / "results.json").read_bytes()) for n, out in folders.items()}
        for name, run in found.items():
            after = {c["name"]: c["after"] for c in run["changes"] if c["slice"] == "all"}
            ratio = found[commit]["fits"][0]["seconds"] / run["fits"][0]["seconds"]
            rows.append([seed, name, f"{ratio:.2f}", *(f"{after[key]:.3f}" for key in SHOWN)])
    table("|".join(["Seed", "Version", "Times as fast", *SHOWN]), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
