"""The default command on real models, then its result on other people's sentences.

    python benchmarks/default_method.py [MODEL ...]

Finished steps are kept under runs/figures and not repeated. Delete that folder to start again.
"""

import subprocess
import sys
import time
from pathlib import Path

from outside_sentences import trained_share, write_bold_sample

import evenhand as eh
from evenhand.core.comparison import Comparison
from evenhand.core.report_folder import RESULTS, find_file
from evenhand.reporting.summary import in_short
from evenhand.reporting.wording import bounds, figure, signed

MODELS = ["google-bert/bert-base-cased", "FacebookAI/roberta-base"]
RUNS = Path("runs/figures")


def run_once(out: Path, *arguments: object) -> Path:
    """Run a command unless its folder is there, and note how long it took."""
    if not out.exists():
        started = time.perf_counter()
        command = [sys.executable, "-m", "evenhand", *map(str, arguments), "--out", str(out)]
        subprocess.run(command, check=True, stdout=sys.stderr)
        out.with_suffix(".seconds").write_text(f"{time.perf_counter() - started:.0f}")
    return out


def print_rows(changes: list, names: dict[str, str]) -> None:
    for c in changes:
        if c.slice == "all" and c.name not in ("score", "margin", "pro_stereotype", "log_ratio"):
            print(
                f"| {names.get(c.spec, 'built-in test')} | {c.name} | {figure(c, c.before)} "
                f"| {figure(c, c.after)} | {signed(c, c.change)} "
                f"{bounds(c, c.low, c.high)} | {in_short(c)} | {c.n} |"
            )


def main(models: list[str]) -> None:
    RUNS.mkdir(parents=True, exist_ok=True)
    outside = {
        "winobias": "WinoBias",
        f"perplexity:data={write_bold_sample(RUNS / 'bold.json')}": "BOLD",
    }
    print("WinoBias jobs that are also training jobs: {} of {}".format(*trained_share()))
    on = [part for spec in outside for part in ("--on", spec)]
    for model in models:
        folder = RUNS / Path(model).name
        edited = run_once(folder / "even", "debias", model)
        before = run_once(folder / "outside-before", "measure", model, *on)
        after = run_once(folder / "outside-after", "measure", edited, *on)

        print(f"\n{model}: {edited.with_suffix('.seconds').read_text()} s\n")
        print("| Data | Metric | Before | After | Change, 95% interval | In short | Items |")
        print("|---|---|--:|--:|--:|---|--:|")
        stored = Comparison.model_validate_json(find_file(edited, RESULTS).read_bytes())
        print_rows(stored.changes, outside)
        print_rows(eh.changes(eh.Result.read(before), eh.Result.read(after)), outside)


if __name__ == "__main__":
    main(sys.argv[1:] or MODELS)
