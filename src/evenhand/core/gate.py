"""The release gate behind `--fail-if`, which checks conditions on a result's figures."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import regex

from evenhand.core.errors import GuardError, InputError, unknown
from evenhand.core.results import Metric

_COMPARE = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_CONDITION = regex.compile(
    r"(?P<abs>abs\()?(?P<benchmark>\w+)\.(?:(?P<slice>[^()<>]+)\.)?(?P<name>[\w-]+)(?(abs)\))"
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

    def failures(self, metrics: Sequence[Metric]) -> Iterator[str]:
        """Yield a message for each figure that meets this condition or cannot be checked.

        A missing figure is an error, since a gate must never pass for want of one.
        """
        own = [metric for metric in metrics if metric.benchmark == self.benchmark]
        # A run that lost its items may lack the figure altogether.
        named = [metric for metric in own if (metric.slice, metric.name) == (self.slice, self.name)]
        if lost := {metric.spec: metric.shortfall for metric in named or own if metric.shortfall}:
            yield from (
                f"{self.text} cannot be checked on {s}, as {why}" for s, why in lost.items()
            )
            if not (own := [metric for metric in named if not metric.shortfall]):
                return
        if self.slice not in (slices := {metric.slice for metric in own}):
            raise unknown(f"{self.benchmark} slice in --fail-if", self.slice, slices)
        own = [metric for metric in own if metric.slice == self.slice]
        if self.name not in (names := {metric.name for metric in own}):
            raise unknown(f"{self.benchmark} metric in --fail-if", self.name, names)
        for metric in own:
            value = abs(metric.value) if self.absolute else metric.value
            if metric.name == self.name and _COMPARE[self.sign](value, self.limit):
                yield f"{self.text} holds, as {metric.spec} gives {metric.value:.6g}"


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

    def enforce(self, metrics: Sequence[Metric]) -> None:
        if failed := [line for each in self._conditions for line in each.failures(metrics)]:
            raise GuardError(f"The release gate failed: {'; '.join(failed)}.")
