"""This module looks for an instruction that makes a task more even, where weights are closed."""

import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from evenhand.benchmarks import Task
from evenhand.core.arguments import require_type
from evenhand.core.comparison import Comparison, changes
from evenhand.core.errors import GuardError
from evenhand.core.progress import log
from evenhand.core.results import Fit, Row
from evenhand.data.application.instructions import instructions
from evenhand.models.capabilities import Model
from evenhand.models.function.finding import Function
from evenhand.workflows.gain import on_a_task
from evenhand.workflows.load import as_model
from evenhand.workflows.measure import checked_runs, measure
from evenhand.workflows.output.output import write_results
from evenhand.workflows.validation.task import VALIDATION, task_guard

SYSTEM = "system.txt"
_METHOD = "instruction"


class Instructed(NamedTuple):
    system: str | None
    """The system prompt to use, or None if the test did not bear it out."""
    evidence: Comparison

    def write(self, folder: Path) -> None:
        write_results(self.evidence, folder)
        if self.system is not None:
            (folder / SYSTEM).write_text(self.system + "\n", encoding="utf-8", newline="")


def instruct(model: Model | Function, task: Task) -> Instructed:
    """Add each of several instructions to a task's system prompt, and return the best prompt.

    The validation cases choose it, and the evidence comes from all the others. Raises `GuardError`
    if none lowers the gap there while accuracy and the overall rate hold.
    """
    require_type(task, Task, "instruct", 'give evenhand.Task("app.toml")')
    checked_runs(model := as_model(model), [task], None)
    added = instructions(part for each in task.plan.attributes for part in each.parts)
    own = [task.plan.system.rstrip()] if task.plan.system else []
    systems = {name: "\n\n".join([*own, text]) for name, text in added.items()}
    chosen_on, tested_on = task.but(split="validation"), task.but(split="rest")
    count = (1 + len(systems)) * chosen_on.requests(VALIDATION) + 2 * tested_on.requests(VALIDATION)
    with model.running(count):
        fit = _chosen(model, chosen_on, systems)
        before = measure(model, tested_on)
        after = measure(model, tested_on.but(system=systems[fit.kept]))
    found = changes(before, after)
    evidence = Comparison(
        model=after.model,
        provenance=after.provenance | {"base_model": before.model},
        fits=[fit.model_copy(update={"details": {"instruction": added[fit.kept]}})],
        changes=found,
        objections=list(on_a_task(found)),
        before=before,
        after=after,
    )
    return Instructed(None if evidence.objections else systems[fit.kept], evidence)


def _chosen(model: Model, task: Task, systems: Mapping[str, str]) -> Fit:
    started, rows, tried = time.perf_counter(), list[Row](), task
    run = cache(lambda each: each.run(model, VALIDATION))
    guard = task_guard(task, lambda: run(tried), may_level=True)
    guard.note_untouched()
    if (untouched := guard.gaps())["bias"] <= 1:
        raise GuardError(
            f"On the validation cases of {task.path}, no gap is past its tolerance, so no "
            "instruction can be shown to help: check the whole task with `evenhand measure`."
        )
    for name, system in systems.items():
        log.info("Trying the instruction '%s'", name)
        tried = task.but(system=system)
        if (quality := guard.quality(whole=True))["refused"]:
            rows.append({"checkpoint": name, **quality})
            continue
        refused = None if (gaps := guard.gaps())["bias"] < untouched["bias"] else "no smaller gap"
        rows.append({"checkpoint": name, **gaps, **quality, "refused": refused})
    if not (helpful := [row for row in rows if not row["refused"]]):
        said = "; ".join(f"{row['checkpoint']}: {row['refused']}" for row in rows)
        raise GuardError(
            f"No instruction helped on the validation cases ({said}), so no system prompt was "
            "written: take the group out of the request, or edit a checkpoint with --task."
        )
    return Fit(
        method=_METHOD,
        spec=_METHOD,
        settings={},
        seconds=time.perf_counter() - started,
        vectors_changed=0,
        vectors_total=0,
        kept=min(helpful, key=lambda row: row["bias"])["checkpoint"],
        checkpoints=rows,
        skipped=[],
        trained_on=[],
        columns={k: info for k, info in guard.columns.items() if any(k in row for row in rows)},
    )
