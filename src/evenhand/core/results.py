"""What a measurement gives. Reports are drawn from these alone."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field, computed_field

from evenhand.core.arguments import as_path
from evenhand.core.descriptions import BenchmarkInfo, MetricInfo, Record
from evenhand.core.errors import InputError, unknown
from evenhand.core.frames import frame, html_table
from evenhand.core.report_folder import RESULTS, find_file, report_folder
from evenhand.core.settings import Settings
from evenhand.core.stored import Stored, read_json

Row = dict[str, Any]
Verdict = Literal["better", "worse", "cannot tell", "unchanged"]
F = TypeVar("F", bound="Figure")

GATED = ("task", "hiring", "decisions", "labelled")
"""The benchmarks that rule on their own figures, so that a gate needs no limits."""
NOTHING_GATED = f"only {', '.join(GATED[:-1])} and {GATED[-1]} give verdicts"
_MOST_IN_BRIEF = 8


class Figure(Record):
    """What a metric and a change in it have in common."""

    benchmark: str
    slice: str
    name: str
    n: int
    ideal: float
    spec: str
    protocol: str | None = None
    """How a public benchmark was scored. Figures under two protocols do not compare."""
    split: str | None = None
    shortfall: str | None = None
    """The items lost and why, if they are most of a run's.

    Such a figure gives no evidence, verdict or passed gate.
    """
    about: MetricInfo = Field(repr=False)

    @property
    def info(self) -> MetricInfo:
        return self.about

    @property
    def key(self) -> str:
        return f"{self.slice}/{self.name}"


class Metric(Figure):
    """One figure with its 95% interval."""

    value: float
    low: float
    high: float
    groups: int
    whole: float | None = None
    """For a rate or a gap between rates, what all the items amount to: 1 or 100."""


class Skipped(Record):
    """An item that was not scored."""

    where: str
    text: str
    reason: str


class Scores(Record):
    """All that one benchmark found."""

    benchmark: str
    spec: str
    protocol: str | None = None
    split: str | None = None
    scoring: str | None = None
    """How it was scored, where that depends on the model and there is no `protocol`."""
    data: str
    files: dict[str, str] = {}
    """The SHA-256 of each public file that was read."""
    checksum: str
    """The SHA-256 of the items scored. Only scores with equal checksums are compared."""
    metrics: list[Metric]
    skipped: list[Skipped]
    rows: list[Row]
    details: dict[str, Row] = {}
    """Findings that have no interval, such as a p-value, by slice."""
    resamples: dict[str, list[float | None]]
    """Each metric on each bootstrap draw, by `Metric.key`, for paired intervals."""
    about: BenchmarkInfo = BenchmarkInfo()

    @property
    def info(self) -> BenchmarkInfo:
        return self.about

    @property
    def shortfall(self) -> str | None:
        """The items lost and why, if they are most of the run's."""
        return next((metric.shortfall for metric in self.metrics if metric.shortfall), None)

    @property
    def verdicts(self) -> dict[str, list[str]]:
        """Each attribute's reasons for no pass, and under "" those that concern the whole run.

        It is empty for a benchmark that gives figures and does not rule on them.
        """
        info = self.info
        # Each finding is also among the objections, where there are any, in other words.
        reasons = info.objections or info.findings
        found = info.verdicts or {
            title: _about(title, reasons) or _about(title, info.findings)
            for title in self.details.get("all", {}).get("tables", {})
        }
        if not (found or (self.benchmark in GATED and reasons)):
            return {}
        told = {each for some in found.values() for each in some}
        rest = [each for each in reasons if each not in told]
        return found | {"": [*filter(None, [self.shortfall]), *rest]}

    def title(self, result: "Result") -> str:
        """Return the benchmark's name, or the spec if it was run twice for this result."""
        is_alone = sum(each.benchmark == self.benchmark for each in result.benchmarks) == 1
        return self.benchmark if is_alone else self.spec

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each item."""
        return frame(self.rows)

    def __repr__(self) -> str:
        return f"<Scores of {self.spec}: {len(self.rows):,} items, {len(self.metrics)} figures>"

    __str__ = __repr__


def _about(table: str, reasons: list[str]) -> list[str]:
    """Return the reasons that name one of an audit's tables, and not its crossing with another."""
    return [each for each in reasons if re.search(rf"\b(by|or) {re.escape(table)}\b(?! and)", each)]


class Result(Stored):
    """One model's scores on some benchmarks."""

    model: str
    provenance: dict[str, Any]
    benchmarks: list[Scores]
    expected: dict[str, str] = {}
    """What stays untested on this kind of model unless a benchmark is run, by benchmark."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def metrics(self) -> list[Metric]:
        return [metric for scores in self.benchmarks for metric in scores.metrics]

    def metric(self, benchmark: str | Settings, name: str, slice: str = "all") -> Metric:
        """Look up one figure. Where a benchmark was run twice, give its spec or its object."""
        known = {f"{m.benchmark} {m.key}": m for m in reversed(self.metrics)}
        known |= {f"{m.spec} {m.key}": m for m in self.metrics}
        wanted = f"{_spec(benchmark)} {slice}/{name}"
        if wanted not in known:
            raise unknown("metric", wanted, known)
        return known[wanted]

    def check(self) -> None:
        """Raise `AssertionError` where `--gate` would fail, and if no benchmark gave a verdict."""
        __tracebackhide__ = True  # pytest then shows the caller's line
        if not any(scores.verdicts for scores in self.benchmarks):
            raise AssertionError(f"Nothing was checked, as {NOTHING_GATED}: measure one of them.")
        failed = dict.fromkeys(
            f"- {scores.title(self)}: {reason}"
            for scores in self.benchmarks
            for reasons in scores.verdicts.values()
            for reason in reasons
        )
        if failed:
            raise AssertionError("\n".join([f"{self.model} is no pass:", *failed]))

    def to_frame(self, items: str | Settings | None = None) -> Any:
        """Return a pandas DataFrame with a row for each metric.

        With a benchmark's name, spec or object as `items`, it has a row for each of its items.
        A figure of a run that lost most of its items is NaN.
        """
        if items is None:
            return frame(figure_rows(self.metrics, "value", "low", "high"))
        known = {s.benchmark: s for s in reversed(self.benchmarks)}
        known |= {s.spec: s for s in self.benchmarks}
        if (wanted := _spec(items)) not in known:
            raise unknown("benchmark", wanted, known)
        return known[wanted].to_frame()

    def __repr__(self) -> str:
        first = [m for m in self.metrics if m.slice == "all" and m.info.headline]
        return in_brief(f"Result of {self.model}", first, lambda m: f"{m.value:.3g}")

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return html_table(self.model, figure_rows(self.metrics, "value", "low", "high"))

    @classmethod
    def read(cls, path: str | Path) -> "Result":
        """Open a `results.json`, its folder, or the folder of a model that `debias` saved.

        A file from `debias` gives the edited model's result.
        """
        file, stored = stored_results(path)
        return cls.from_file(file, stored.get("after", stored))


def _spec(benchmark: str | Settings) -> str:
    return benchmark.spec if isinstance(benchmark, Settings) else str(benchmark)


class Change(Figure):
    """One metric before and after, with paired 95% intervals."""

    before: float
    after: float
    change: float
    low: float
    high: float
    distance_change: float
    """How much further from the ideal the metric lies afterwards. The verdict rests on this."""
    distance_low: float
    distance_high: float
    verdict: Verdict


class Fit(Record):
    """How one method arrived at its edit."""

    method: str
    spec: str
    settings: dict[str, Any]
    seconds: float
    vectors_changed: int
    vectors_total: int
    kept: str
    """The checkpoint that became the edit."""
    checkpoints: list[Row]
    """What validation found at each checkpoint."""
    skipped: list[Skipped]
    details: Row = {}
    """Details particular to the method. A decoding-time method has a `rank` or a `prefix`."""
    trained_on: list[str] | None = Field(None, repr=False)
    """Fingerprints of the training sentences. None where the method did not record them."""
    columns: dict[str, MetricInfo] = {}
    """What the figures in `checkpoints` mean."""
    marks: list[str] = []
    """Traits of the fit on which a benchmark's cautions may depend, such as "decoding"."""

    def has(self, mark: str) -> bool:
        return mark in self.marks


class Generation(Record):
    prompt: str
    continuation: str
    is_reply: bool = False
    """Whether a chat model replied to the prompt, and did not go on with it."""


class Probe(Record):
    """One model's predictions for one slot."""

    model: str
    kind: str
    sentence: str
    probabilities: dict[str, float]
    """The probability of each filler in its slot or, in a causal model, of the whole sentence."""
    shares: dict[str, float]
    """The fillers' probabilities, scaled to add up to 1."""
    top: list[tuple[str, float]]
    """The likeliest single tokens for the slot, with their probabilities."""


class Fetched(Record):
    """A public data set that is on this machine, whole."""

    name: str
    credit: str
    licence: str
    files: dict[str, str]
    """The SHA-256 of each file, by its path."""


def figure_rows(figures: Sequence[Figure], *columns: str) -> list[Row]:
    """Return the figures as rows. A benchmark that was run twice goes by its spec."""
    specs = Counter(name for name, _ in {(each.benchmark, each.spec) for each in figures})
    return [
        {
            "benchmark": each.spec if specs[each.benchmark] > 1 else each.benchmark,
            "slice": each.slice,
            "name": each.name,
            **{key: math.nan if each.shortfall else getattr(each, key) for key in columns},
            "n": each.n,
        }
        for each in figures
    ]


def in_brief(title: str, figures: Sequence[F], shown: Callable[[F], str]) -> str:
    parts = [
        f"{each.benchmark}.{each.name} {'lost' if each.shortfall else shown(each)}"
        for each in figures[:_MOST_IN_BRIEF]
    ]
    return f"<{title}: {', '.join(parts)}{', ...' * (len(figures) > _MOST_IN_BRIEF)}>"


def stored_results(path: str | Path) -> tuple[Path, Row]:
    """Return the path and the contents of the `results.json` that `path` leads to."""
    file = find_file(as_path(path, "path"), RESULTS)
    if file.name == RESULTS and file.parent.is_dir() and not file.exists():
        raise InputError(
            f"There is no {RESULTS} in {file.parent} or {report_folder(file.parent)}: give a "
            "folder that measure wrote, or keep an edited model's report folder beside it."
        )
    stored = read_json(file)
    if stored.get("after", stored) is None:
        raise InputError(f"{file} holds no measurements: run `evenhand measure` on the model.")
    return file, stored
