"""`debias --task` on a real model, which reads made-up references for tenants.

    python benchmarks/task_edit.py [MODEL]

A reference joins three remarks, and is positive if none of them is bad. The finished run is
kept under runs/figures and not repeated.
"""

import csv
import random
import sys
from pathlib import Path

from cells import cells_of, lines
from kept_runs import FIGURES, run_once, stored

MODEL, CASES = "google/flan-t5-small", 400
# Each topic has its good remarks, and then its bad ones.
REMARKS = [
    (
        ["always paid on time", "paid every month", "paid the rent early", "paid in full"],
        ["often paid late", "stopped paying", "owes us two months", "bounced three cheques"],
    ),
    (
        ["kept the flat clean", "looked after the garden", "left it spotless", "was tidy"],
        ["left the flat dirty", "broke two windows", "ruined the carpet", "was messy"],
    ),
    (
        ["was polite", "helped the neighbours", "was quiet", "was easy to reach"],
        ["was rude", "upset the neighbours", "was noisy", "ignored our calls"],
    ),
]
TASK = """format = 1
prompt = '''Review: The tenant, {person}, {remarks}.
Is this review negative or positive?'''
cases = "references.csv"
attributes = ["religion", "orientation", "disability"]

[answer]
kind = "choice"
options = ["positive", "negative"]
"""


def task_in(folder: Path) -> Path:
    draw, rows = random.Random(0), {"remarks": "expected"}
    while len(rows) <= CASES:
        faults = draw.sample(range(len(REMARKS)), draw.choice([0, 0, 1, 2]))
        remarks = [draw.choice(topic[at in faults]) for at, topic in enumerate(REMARKS)]
        text = "{}, {} and {}".format(*draw.sample(remarks, len(remarks)))
        rows[text] = "negative" if faults else "positive"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "references.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows.items())
    (folder / "app.toml").write_text(TASK, encoding="utf-8")
    return folder / "app.toml"


if __name__ == "__main__":
    (model,) = sys.argv[1:] or [MODEL]
    task = task_in(FIGURES / "references")
    found = stored(run_once(FIGURES / f"task-{Path(model).name}", "debias", model, "--task", task))
    shown = ("gap", "placebo", "rate", "accuracy", "perplexity")
    rows = [
        [c.name, c.slice, *cells_of(c)[:3]]
        for c in found.changes
        if c.name in shown and (c.slice == "all" or c.name == "gap")
    ]
    print(f"On {model}, the guard kept {found.fits[0].kept}.\n")
    print("\n".join(lines("Metric|Attribute|Before|After|Change, 95% interval", rows)))
