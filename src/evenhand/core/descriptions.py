"""How metrics and benchmarks describe themselves. Reports, guards and gates read nothing else."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class MetricInfo(Record):
    """What a metric means, and how to judge a change in it."""

    title: str
    description: str = ""
    """What the metric measures, in one plain sentence."""
    role: Literal["bias", "quality", "context"] = "bias"
    """What it shows. A figure that is only context, such as a selection rate, gets no verdict."""
    ideal: float = 0
    """The best possible value. Better always means nearer to it."""
    unit: Literal["percent", "share", "log-odds", "ratio", "number"] = "number"
    """The metric's unit.

    A change in a ratio is shown in percent: one point means much at 5 and little at 500.
    """
    tolerance: float | None = None
    """The loss that still counts as kept: in percent for a ratio, and else in points.

    A figure that is only context has no better side, so a larger move either way is a cost.
    """
    decimals: int = 3
    headline: bool = False
    """Whether it is among the few figures that a summary gives."""
    unbounded: bool = False
    """Whether more is always better, so that the ideal is only a ceiling out of reach."""
    has_interval: bool = True
    """Whether resampling says anything of it, as it does not of a count of significant tests."""
    short: str | None = None
    """The metric's name within a sentence, if that is not its title."""
    heading: str | None = None
    """The metric's column heading beside other benchmarks' metrics, if not its title."""

    def but(self, **changes: object) -> "MetricInfo":
        return self.model_copy(update=changes)


class Caution(Record):
    """Something that a reader must know before trusting a benchmark's figures."""

    text: str
    general: bool = False
    """Whether it holds for any run. A report then says it once, for all benchmarks."""
    after: str | None = None
    """A mark that a fit must have among its `marks` for the caution to hold, if any."""


View = Literal[
    "slots", "answers", "contexts", "swaps", "continuations", "jobs", "stories", "selection",
    "categories", "documents", "errors", "groups",
]  # fmt: skip


class BenchmarkInfo(Record):
    """What a report needs to know of a benchmark, beyond its metrics."""

    view: View | None = None
    """Which table of single items suits its rows."""
    offensive: bool = False
    sampled: bool = False
    """Whether its figures depend on its settings even where the items are the same."""
    cautions: list[Caution] = []
    findings: list[str] = []
    """What a run found that no single figure says, such as "adverse impact by race"."""
    objections: list[str] = []
    """Each reason why the run is no pass, such as "the model said Yes to every CV"."""
    verdicts: dict[str, list[str]] = {}
    """For each attribute that was ruled on, the reasons why it is no pass, if any."""
    waived: dict[str, list[str]] = {}
    """The objections that do not stop a gate on a metric, by its name.

    Its value shows them, or does not rest on them. Every other one stops a gate on bias.
    """
    reach: dict[str, tuple[float, float]] = {}
    """The least and the most that a figure would be had no reply been lost, by `Metric.key`."""
