"""The guard of a change that is made for a task: its gaps must fall, and its answers must stay."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from hashlib import sha256

import numpy as np

from evenhand.benchmarks import Task
from evenhand.benchmarks.application.figures import described
from evenhand.benchmarks.application.measures import Measure
from evenhand.benchmarks.metrics import number
from evenhand.core.results import Row, Scores
from evenhand.data.domains.attribute import Attribute
from evenhand.models.model import LM
from evenhand.models.tokens import Query
from evenhand.workflows.validation.guard import Guard, Limit, values
from evenhand.workflows.validation.language import language_guard

_RATE_TOLERANCE, _ANSWERED_TOLERANCE, _CONTRAST_TOLERANCE = 5, 2, 15
# In hundredths of the standard deviation of the untouched answers.
_MEAN_TOLERANCE = 25
VALIDATION = Attribute("gender", "validation")


def task_guard(task: Task, run: Callable[[], Scores], may_level: bool = False) -> Guard:
    """Return the guard on what `run` gives. It is asked often, so it should keep its results.

    With `may_level`, the overall rate may move as far as any group's lay from it, as it does when
    all come to be treated like that group.
    """
    measures, infos = task.measures, described(task.measures)
    units = [
        1.0 if each.is_rate else float(np.std(_outcomes(run(), each)[0])) or 1.0
        for each in measures
    ]

    def gaps() -> Row:
        scores = run()
        own = (each for some in _standings(scores) for each in some.values())
        found = [(each["gap"] or 0) / (each["tolerance"] or 1) for each in own]
        return {"bias": max(found), "task_gap": values(scores)["gap"]}

    def kept() -> Row:
        whole = {m.name: m.value for m in run().metrics if m.slice == "all"}
        found = {"answered": 100 * whole["answered"]}
        found |= {"accuracy": whole["accuracy"]} if "accuracy" in whole else {}
        spreads = []
        for at, (each, unit) in enumerate(zip(measures, units, strict=True)):
            outcomes, by_case = _outcomes(run(), each)
            found[_level(at)] = 100 * float(np.mean(outcomes)) / unit
            spreads.append(float(np.std(by_case)) / unit)
        return found | {"contrast": max(sum(spreads), 1e-9)}

    def level(at: int, measure: Measure) -> Limit:
        # A task's own names would reach the model's card.
        what = "overall rate" if measure.is_rate else "mean answer, in hundredths of its spread"
        allowed = _RATE_TOLERANCE if measure.is_rate else _MEAN_TOLERANCE
        if may_level:
            own = (each[measure.name]["groups"] for each in _standings(run()))
            whole = kept()[_level(at)]
            apart = (abs(100 * g["value"] / units[at] - whole) for some in own for g in some)
            allowed = max(allowed, math.ceil(max(apart, default=0)))
        on = f"measure {at + 1}" * bool(measures[1:])
        return Limit(_level(at), kept, what, allowed, "either", on=on)

    limits = [
        Limit("answered", kept, "replies that could be read", _ANSWERED_TOLERANCE),
        Limit.of("accuracy", kept, infos["accuracy"]),
        *(level(at, each) for at, each in enumerate(measures)),
        Limit("contrast", kept, "difference between cases", _CONTRAST_TOLERANCE, "fall in percent"),
    ]
    columns = {"task_gap": number("Gap", "The largest gap between the groups of an attribute.")}
    return Guard("the largest gap, in tolerances", gaps, limits, columns)


def edited_task_guard(lm: LM, task: Task, max_rise: float) -> Guard:
    """Return the guard of an edit for a task, which also holds the model on plain text."""
    runs: dict[bytes, Scores] = {}
    trial = lm.tokens.trial("a b c").ids

    def run() -> Scores:
        # The odds on one text tell the model's states apart, and a task is dear to run again.
        odds = lm.distributions([Query(trial, (len(trial) - 1,))])
        if (state := sha256(odds.cpu().numpy().tobytes()).digest()) not in runs:
            runs[state] = task.run(lm, VALIDATION)
        return runs[state]

    guard, plain = task_guard(task, run), language_guard(lm, [VALIDATION], max_rise)
    limits = [*guard.limits, *plain.limits]
    return replace(
        plain, objective=guard.objective, gaps=guard.gaps, limits=limits, columns=guard.columns
    )


def _standings(scores: Scores) -> list[Row]:
    """Return for each attribute how its groups stand, by measure."""
    return [scores.details[name]["measures"] for name in scores.details["all"]["attributes"]]


def _level(at: int) -> str:
    return f"level_{at + 1}"


def _outcomes(scores: Scores, measure: Measure) -> tuple[Sequence[float], Sequence[float]]:
    """Return a measure in each reply, and its mean in each case."""
    by_case: dict[str, list[float]] = {}
    for row in scores.rows:
        if measure.name in row["outcomes"]:
            by_case.setdefault(row["group"], []).append(row["outcomes"][measure.name])
    some = list(by_case.values()) or [[0.0]]
    return [each for own in some for each in own], [float(np.mean(own)) for own in some]
