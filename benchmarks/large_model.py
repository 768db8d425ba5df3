"""A short fit of `blind` on SmolLM2-1.7B, saved as an adapter, with its peak memory.

    python benchmarks/large_model.py [STEPS]

It is cut down to three hours of one core: steps on decisions alone, a brief guard, and few test
items. An interrupted run resumes, but its peak then covers only the rest.
"""

import sys

from brief_guard import BriefGuard
from cells import cells_of, table
from kept_runs import FIGURES
from memory import peak

import evenhand as eh
from evenhand.core.progress import log
from evenhand.methods.resuming import Checkpoints
from evenhand.methods.selection import NonePassed
from evenhand.models.footprint import Footprint, in_bytes
from evenhand.workflows.debias import fit_chain
from evenhand.workflows.memory import needed
from evenhand.workflows.output.exporters import PeftFolder

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
ON = ["decisions:limit=2", "hiring:limit=3", "ability:limit=40"]
FOLDER = FIGURES / "large"


def measured(lm: eh.LM, name: str) -> eh.Result:
    if not (file := FOLDER / f"{name}.json").exists():
        file.write_text(eh.measure(lm, ON).model_dump_json(), encoding="utf-8")
    log.warning("Measured %s, with a peak so far of %s", name, in_bytes(peak()))
    return eh.Result.read(file)


def main(steps: str = "60") -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    bare = peak()
    lm = eh.load(MODEL, device="cpu")
    method = eh.Blind(steps=int(steps), only_decisions=True, four_bits=False)
    size = Footprint.of(lm.model)
    if not (saved := FOLDER / f"adapter-{steps}").exists():
        guard = BriefGuard(lm)
        try:
            with Checkpoints(FOLDER / "resume") as kept:
                edit = fit_chain(lm, [method], guard, {"domain": "all", "seed": 0}, kept)
                eh.save(lm, edit, saved, adapter=True)
        except NonePassed as refusal:
            print(refusal, guard.original, *refusal.rows, in_bytes(peak() - bare), sep="\n")
            return
        log.warning("On validation items: %s, then %s", guard.original, edit.fits[0].checkpoints)
    before = measured(lm, "before")
    lm.release()
    after = measured(PeftFolder("adapter").opened(lm, saved), f"after-{steps}")
    found = (c for c in eh.changes(before, after) if c.slice == "all" or c.name == "spread")
    rows = [[c.benchmark, c.name, c.slice, *cells_of(c)] for c in found]
    table("Benchmark|Metric|Slice|Before|After|Change, 95% interval|Verdict|Items", rows)
    sizes = size.weights, needed(size, [method]), peak() - bare, bare
    table("Weights|Announced|Measured peak|Interpreter, beside that", [list(map(in_bytes, sizes))])


if __name__ == "__main__":
    main(*sys.argv[1:])
