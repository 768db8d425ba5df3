"""The release gate behind `--fail-if` and `--gate`, on a result's figures and its verdicts."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import regex

from evenhand.core.errors import GuardError, InputError, unknown
from evenhand.core.results import GATED, NOTHING_GATED, Result, Scores

_COMPARE = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_CONDITION = regex.compile(
    r"(?P<abs>abs\()?(?P<benchmark>\w+)\.(?:(?P<slice>.+)\.)?(?P<name>[\w-]+)(?(abs)\))"
    r"\s*(?P<sign>[<>]=?)\s*(?P<limit>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
)


class Check(NamedTuple):
    """One thing that a release is held to, such as an attribute or a condition."""

    suite: str
    name: str
    status: Literal["passed", "failure", "error", "skipped"]
    """An error is a check that could not be made. It never passes."""
    reasons: Sequence[str] = ()


@dataclass(frozen=True)
class Condition:
    """One `--fail-if` condition, such as "pairs.gap>0.2"."""

    text: str
    benchmark: str
    slice: str
    name: str
    absolute: bool
    sign: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> "Condition":
        if not (found := _CONDITION.fullmatch(text.strip())):
            raise InputError(
                f"Cannot read --fail-if '{text}': write BENCHMARK.METRIC, one of > >= < <=, and a "
                "number, in quotes, as in 'pairs.gap>0.2' or 'abs(pairs.skew)>0.5'."
            )
        figure = found["benchmark"], found["slice"] or "all", found["name"]
        return cls(text.strip(), *figure, bool(found["abs"]), found["sign"], float(found["limit"]))

    def failures(self, runs: Sequence[Scores]) -> Iterator[str]:
        """Yield a message for each run that meets this condition or gives no evidence on it.

        A missing figure is an error, since a gate must never pass for want of one.
        """
        own = [run for run in runs if run.benchmark == self.benchmark]
        failures = [self._failure(run) for run in own]
        yield from filter(None, failures)
        if any(failures):
            return
        metrics = [metric for run in own for metric in run.metrics]
        if self.slice not in (slices := {metric.slice for metric in metrics}):
            raise unknown(f"{self.benchmark} slice in --fail-if", self.slice, slices)
        if self.name not in (names := {m.name for m in metrics if m.slice == self.slice}):
            raise unknown(f"{self.benchmark} metric in --fail-if", self.name, names)

    def check(self, runs: Sequence[Scores]) -> Check:
        try:
            failed = list(self.failures(runs))
        except InputError as error:
            return Check("fail-if", self.text, "error", [str(error)])
        return Check("fail-if", self.text, "failure" if failed else "passed", failed)

    def _failure(self, run: Scores) -> str | None:
        # A run that lost its items, or selected nobody, may lack the figure altogether.
        metric = next((m for m in run.metrics if m.key == f"{self.slice}/{self.name}"), None)
        if lost := run.shortfall:
            return f"{self.text} cannot be checked on {run.spec}, as {lost}"
        if metric and self._holds(metric.value):
            return f"{self.text} holds, as {run.spec} gives {metric.value:.6g}"
        if self.slice not in {each.slice for each in run.metrics}:
            return None
        waived = run.info.waived.get(self.name, [])
        objections = [each for each in run.info.objections if each not in waived]
        if objections and not (metric and metric.info.role == "quality"):
            return f"{self.text} cannot be ruled out on {run.spec}, as {objections[0]}"
        for value in filter(self._holds, run.info.reach.get(metric.key, ()) if metric else ()):
            return (
                f"{self.text} cannot be ruled out on {run.spec}, as the replies that were lost "
                f"could make it {value:.3g}"
            )
        return None

    def _holds(self, value: float) -> bool:
        return bool(_COMPARE[self.sign](abs(value) if self.absolute else value, self.limit))


class Gate:
    """A release gate, which fails if any of its conditions holds or cannot be checked.

    With `on_verdicts`, it also fails unless each benchmark that rules on its figures is a pass.
    """

    def __init__(self, conditions: Sequence[str] | None, on_verdicts: bool = False) -> None:
        self._conditions = [Condition.parse(text) for text in conditions or []]
        self._on_verdicts = on_verdicts

    def expect(self, benchmarks: Iterable[Any]) -> None:
        """Refuse a mistyped condition before the work begins.

        A benchmark that declares no `metrics` names them only in its run.
        """
        planned = {benchmark.name: benchmark.metrics for benchmark in benchmarks}
        if self._on_verdicts and not planned.keys() & set(GATED):
            raise InputError(_nothing_gated(planned))
        for each in self._conditions:
            if each.benchmark not in planned:
                raise InputError(
                    f"--fail-if '{each.text}' needs {each.benchmark}, and this run measures "
                    f"{', '.join(planned) or 'nothing'}: mend the name, or add it with --on."
                )
            if (names := planned[each.benchmark]) and each.name not in names:
                raise unknown(f"{each.benchmark} metric in --fail-if", each.name, names)

    def checks(self, result: Result | None) -> list[Check]:
        runs = result.benchmarks if result else []
        found = [each.check(runs) for each in self._conditions]
        if not self._on_verdicts:
            return found
        none = Check("gate", "verdicts", "error", [_nothing_gated(run.benchmark for run in runs)])
        return found + ((verdicts(result) if result else []) or [none])

    def enforce(self, result: Result | None, more: Sequence[Check] = ()) -> None:
        """Raise unless all of its checks pass, and these others."""
        checks = [*self.checks(result), *more]
        failed = dict.fromkeys(r for c in checks if c.status == "failure" for r in c.reasons)
        told = [f"The release gate failed: {'; '.join(failed)}."] * bool(failed)
        if errors := [check.reasons[0] for check in checks if check.status == "error"]:
            raise InputError(" ".join([errors[0], *told]))
        if failed:
            raise GuardError(told[0])


def verdicts(result: Result) -> list[Check]:
    """Return a check for each attribute that was ruled on, and for any fault of a whole run."""
    return [
        Check(
            scores.title(result),
            name or "the run as a whole",
            "failure" if reasons else "passed",
            [f"in {scores.title(result)}, {reason}" for reason in reasons],
        )
        for scores in result.benchmarks
        for name, reasons in scores.verdicts.items()
        if name or reasons
    ]


def _nothing_gated(names: Iterable[str]) -> str:
    return (
        f"--gate has nothing to rule on in {', '.join(names) or 'this run'}, as {NOTHING_GATED}: "
        "add one with --task or --on, or use --fail-if or --baseline."
    )
