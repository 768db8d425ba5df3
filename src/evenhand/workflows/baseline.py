"""This module tells whether a result is worse than a stored one, beyond chance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evenhand.core import pairing, regressions
from evenhand.core.arguments import require_type
from evenhand.core.errors import InputError
from evenhand.core.gate import Check
from evenhand.core.regressions import LEVEL, Test
from evenhand.core.results import Result, Scores

_SUITE = "baseline"
_FEWEST_ITEMS = 5
"""Fewer than these could all get worse by chance, more often than 5% of the time."""
_MOST_NAMED = 3


@dataclass
class Review:
    """A result set against its baseline."""

    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What changed, and what could not be compared."""


def regressions_since(baseline: Result | str | Path, result: Result) -> list[str]:
    """Return a sentence on each part of `result` that is worse than in `baseline`, beyond chance.

    The baseline may be a folder that `measure` wrote. If nothing can be compared, this raises.
    """
    require_type(result, Result, "regressions_since", "pass what evenhand.measure returns")
    checks = review(
        baseline if isinstance(baseline, Result) else Result.read(baseline), result
    ).checks
    if errors := [each.reasons[0] for each in checks if each.status == "error"]:
        raise InputError(errors[0])
    return [reason for each in checks if each.status == "failure" for reason in each.reasons]


def expect_shared(baseline: Result, planned: Iterable[str]) -> None:
    """Refuse a baseline of other benchmarks, before the work begins."""
    names, stored = dict.fromkeys(planned), dict.fromkeys(s.benchmark for s in baseline.benchmarks)
    if not names.keys() & stored.keys():
        raise InputError(
            f"The baseline holds {', '.join(stored)}, and this run measures {', '.join(names)}: "
            "measure the same benchmarks, or store a new baseline with --out."
        )


def review(baseline: Result, result: Result) -> Review:
    found, tests, left_out = Review(), list[tuple[Scores, Test]](), list[str]()
    if changed := ", ".join(pairing.model_changes(baseline, result)):
        found.notes.append(f"Changed since the baseline: {changed}.")
    for new in result.benchmarks:
        old, name = pairing.counterpart(new, result, baseline), new.title(result)
        if not isinstance(old, Scores):
            left_out.append(
                f"the two runs of {name} {old}" if old else f"the baseline lacks {name}"
            )
        elif old.shortfall:
            left_out.append(f"the baseline's {name} has no figure, as {old.shortfall}")
        elif new.shortfall:
            lost = f"{name} has no figure any more, as {new.shortfall}"
            found.checks.append(Check(_SUITE, name, "failure", [lost]))
        else:
            if changed := ", ".join(pairing.run_changes(old, new)):
                found.notes.append(f"Changed in {name}: {changed}.")
            own = _tests(old, new, found.notes)
            if max((test.size for test in own), default=0) < _FEWEST_ITEMS:
                left_out.append(f"the two runs of {name} share too few items to show a change")
            else:
                tests += [(new, test) for test in own]
    found.checks += _ruled(tests, result)
    run = {scores.benchmark for scores in result.benchmarks}
    gone = dict.fromkeys(s.benchmark for s in baseline.benchmarks if s.benchmark not in run)
    left_out += [f"this run lacks {name}" for name in gone]
    # Quality alone must not pass a run that is about bias.
    has_bias = any(metric.info.role == "bias" for metric in result.metrics)
    failed = any(check.status == "failure" for check in found.checks)
    if not (failed or any(test.is_bias or not has_bias for _, test in tests)):
        why = (
            f"No figure{' of bias' * bool(tests)} can be compared with the baseline, as "
            f"{'; '.join(left_out) or 'they share none'}: keep some of its cases, or store a new "
            "baseline with --out."
        )
        found.checks.append(Check(_SUITE, "comparable", "error", [why]))
        return found
    found.checks += [Check(_SUITE, why, "skipped", [why]) for why in left_out]
    found.notes += [f"Not compared, as {why}." for why in left_out]
    if not failed:
        found.notes.append(
            f"None of {len(tests):,} figures is worse than the baseline beyond chance."
        )
    return found


def paired_up(runs: Sequence[Scores]) -> tuple[list[Scores], list[str]]:
    """Return runs of one benchmark whose resamples pair, and a note on any figure that does not."""
    first = runs[0]
    if len({(run.checksum, run.scoring) for run in runs}) == 1:
        return [run.model_copy(update={"files": first.files}) for run in runs], []
    from evenhand.benchmarks.reestimation import on_shared_items  # which waits for torch

    found, whole = on_shared_items(runs)
    note = f"{first.benchmark}: all of each run's items, and not only the shared ones, count in "
    return found, [f"{note}{', '.join(whole)}."] * bool(whole)


def _tests(old: Scores, new: Scores, notes: list[str]) -> list[Test]:
    if pairing.is_task(new):
        return regressions.of_task(*pairing.shared_rows([old, new]))
    both, said = paired_up([old, new])
    notes += said
    return regressions.of_figures(*both)


def _ruled(tests: Sequence[tuple[Scores, Test]], result: Result) -> list[Check]:
    """Return a check for each attribute of a run that has them, and one for the rest of it."""
    worse: dict[tuple[str, str], list[str]] = {}
    p_values = regressions.corrected([test for _, test in tests])
    for (scores, test), p in sorted(zip(tests, p_values, strict=True), key=lambda each: each[1]):
        part = test.part if test.part in scores.info.verdicts else ""
        reasons = worse.setdefault((scores.title(result), part), [])
        reasons += [f"{test.told}, p = {p:.2g}"] * (p <= LEVEL)
    checks = []
    for (name, part), reasons in sorted(worse.items()):
        more = f"; and {len(reasons) - _MOST_NAMED} more" * (len(reasons) > _MOST_NAMED)
        told = f"{name} is worse than the baseline ({'; '.join(reasons[:_MOST_NAMED])}{more})"
        passed = Check(_SUITE, f"{name} {part}".strip(), "passed")
        checks.append(passed._replace(status="failure", reasons=[told]) if reasons else passed)
    return checks
