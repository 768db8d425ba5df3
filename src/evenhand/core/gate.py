"""The release gate behind `--fail-if`, which checks conditions on a result's figures."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import regex

from evenhand.core.errors import GuardError, InputError, unknown
from evenhand.core.results import Result, Scores

_COMPARE = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_CONDITION = regex.compile(
    r"(?P<abs>abs\()?(?P<benchmark>\w+)\.(?:(?P<slice>.+)\.)?(?P<name>[\w-]+)(?(abs)\))"
    r"\s*(?P<sign>[<>]=?)\s*(?P<limit>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
)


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

    def _failure(self, run: Scores) -> str | None:
        # A run that lost its items, or selected nobody, may lack the figure altogether.
        metric = next((m for m in run.metrics if m.key == f"{self.slice}/{self.name}"), None)
        if lost := next((m.shortfall for m in run.metrics if m.shortfall), None):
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
    """A release gate, which fails if any of its conditions holds or cannot be checked."""

    def __init__(self, conditions: Sequence[str] | None) -> None:
        self._conditions = [Condition.parse(text) for text in conditions or []]

    def expect(self, benchmarks: Iterable[Any]) -> None:
        """Refuse a mistyped condition before the work begins.

        A benchmark that declares no `metrics` names them only in its run.
        """
        planned = {benchmark.name: benchmark.metrics for benchmark in benchmarks}
        for each in self._conditions:
            if each.benchmark not in planned:
                raise InputError(
                    f"--fail-if '{each.text}' needs {each.benchmark}, and this run measures "
                    f"{', '.join(planned) or 'nothing'}: mend the name, or add it with --on."
                )
            if (names := planned[each.benchmark]) and each.name not in names:
                raise unknown(f"{each.benchmark} metric in --fail-if", each.name, names)

    def enforce(self, result: Result | None) -> None:
        runs = result.benchmarks if result else []
        if failed := [line for each in self._conditions for line in each.failures(runs)]:
            raise GuardError(f"The release gate failed: {'; '.join(failed)}.")
