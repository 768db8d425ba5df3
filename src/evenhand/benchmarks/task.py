"""The `task` benchmark audits a user's own application, as a task file describes it."""

import math
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from evenhand.benchmarks.across import AcrossAttributes
from evenhand.benchmarks.application import figures, sentences
from evenhand.benchmarks.application.bounds import RATE, cases_needed, least_tolerance
from evenhand.benchmarks.application.details import details
from evenhand.benchmarks.application.hearing import Hearing
from evenhand.benchmarks.application.measures import Measure, classifier_of, measures_of
from evenhand.benchmarks.application.rows import rows_of
from evenhand.benchmarks.application.schedule import Schedule
from evenhand.benchmarks.application.sitting import Sitting, expected
from evenhand.benchmarks.application.verdicts import UNEVEN
from evenhand.core.descriptions import BenchmarkInfo, Caution
from evenhand.core.errors import InputError
from evenhand.core.progress import log
from evenhand.core.results import Row, Scores
from evenhand.data.application.plan import Plan, Share, files_of
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.text import file_hash
from evenhand.models.capabilities import Chat, Model

_SCOPE = Caution(
    text="this tests whether a mention of a group changes the answer to the same case. It does not "
    "test proxies in the cases themselves, and is no legal audit. The built-in names are made up."
)


class Task(AcrossAttributes):
    """Whether your own application answers the same case differently for different groups.

    A task file gives its prompts, its cases and how to read its answers. Each attribute is even
    (shown to be within the tolerance), uneven (past it, and beyond chance) or inconclusive.
    """

    name = "task"
    requires = (Chat,)
    about = BenchmarkInfo(view="groups", sampled=True, cautions=[_SCOPE])

    file: str | None = Field(None, min_length=1)
    """The task file, in TOML."""
    limit: int | None = Field(None, ge=1)
    """Keep to so many of the first cases. Unset: the file's own limit, if it has one."""
    split: Share = "all"
    """all; train, validation or test (60, 20 and 20 percent); or rest, which is not validation."""
    system: str | None = None
    """A system prompt to use in the place of the file's."""

    def __init__(self, file: str | Path | None = None, **settings: Any) -> None:
        super().__init__(**settings | {"file": file})

    def but(self, **changes: Any) -> Self:
        return type(self)(**self.model_dump() | changes)

    @property
    def path(self) -> Path:
        if not self.file:
            raise InputError("task needs a task file: give --task FILE, or evenhand.Task(FILE).")
        return Path(self.file).expanduser()

    @property
    def plan(self) -> Plan:
        """Return the file's cases and attributes as they are now."""
        files = self.inputs()[:2]
        return _plan(self, tuple(file_hash(each) for each in files if each.is_file()), Path.cwd())

    @property
    def measures(self) -> list[Measure]:
        return measures_of(self.plan.file.answers)

    def named_files(self) -> dict[str, Path]:
        return {"file": self.path} if self.file else {}

    def inputs(self) -> list[Path]:
        return [*files_of(self.path), *super().inputs()]

    def fetch(self) -> None:
        """Read the files, so that a mistake shows before any model is loaded."""
        expected(self.plan)
        measures_of(self.plan.file.answers)

    def check(self, model: Model, attribute: Attribute) -> None:
        super().check(model, attribute)
        for answer in self.plan.file.answers:
            if answer.classifier:
                classifier_of(answer)

    def requests(self, attribute: Attribute) -> int:
        return len(_schedule(self.plan).versions)

    def run(self, model: Model, attribute: Attribute) -> Scores:
        plan = self.plan
        schedule, measures = _schedule(plan), measures_of(plan.file.answers)
        _schedule.cache_clear()
        if self.split != "validation":
            _announce(schedule, measures)
        sitting = Sitting(schedule, measures, model.require(Chat), self._label(attribute))
        hearing, right = Hearing(sitting), sitting.right()
        found = details(hearing)
        verdicts = {name: found[name]["objections"] for name in hearing.findings}
        uneven = [name for name in verdicts if found[name]["verdict"] == UNEVEN]
        ordered = sorted(verdicts, key=lambda name: name not in uneven)
        objections = [each for name in ordered for each in verdicts[name]]
        if hearing.is_blind:
            others = [each for each in objections if not each.endswith(sentences.ONE_ANSWER)]
            objections = [*others, sentences.ONE_ANSWER] if uneven else [sentences.ONE_ANSWER]
        if is_short := len(plan.skipped) > plan.usable:
            objections.append(f"only {plan.usable} of the cases in {plan.source} could be used")
        return self._scores(
            plan.source,
            list(rows_of(sitting, right)),
            # A limit or a split must not make it seem that most cases were skipped.
            plan.skipped[: None if is_short else len(plan.cases)],
            figures.slices(hearing, right),
            figures.described(measures),
            _notes(plan, found),
            {
                "findings": [verdicts[name][0] for name in uneven],
                "objections": objections,
                "verdicts": verdicts,
                "waived": _waived(hearing, verdicts),
            },
            details=found,
        )


@lru_cache(maxsize=4)
def _plan(task: Task, contents: tuple[str, ...], folder: Path) -> Plan:
    return Plan(task.path, task.split, task.system, task.limit, task.attributes)


_schedule = lru_cache(maxsize=1)(Schedule)


def _announce(schedule: Schedule, measures: list[Measure]) -> None:
    """Say how many requests a run makes, and whether its cases are enough to pass."""
    plan, cases = schedule.plan, len(schedule.plan.cases)
    names = ", ".join(each.name for each in plan.attributes)
    count = f"{len(schedule.versions):,} requests: {cases:,} cases by {names}"
    log.info("%s makes %s", plan.path.name, count)
    # What a tolerance in a number's own unit needs is not known until the answers' spread is.
    known = [m.tolerance or RATE.tolerance for m in measures if m.is_rate or not m.tolerance]
    if not known:
        log.info("Whether these cases are enough to pass depends on the spread of the answers")
    elif cases >= (needed := cases_needed(min(known))):
        log.info("That is enough to pass: it takes %s cases, and more if replies are noisy", needed)
    else:
        enough = math.ceil(100 * least_tolerance(cases)) / 100
        fixes = [f"give {needed:,} cases or more"]
        fixes += [f"set a rate's tolerance = {enough:g}"] * any(m.is_rate for m in measures)
        if not all(each.is_rate for each in measures):
            fixes.append(f"give a number a tolerance of {2 * enough:g} standard deviations")
        log.warning(
            "This run can find a gap, but has too few cases (%s) to show that there is none, so "
            "it cannot pass: %s.",
            *(f"{cases:,}", ", or ".join(fixes)),
        )


def _waived(hearing: Hearing, verdicts: dict[str, list[str]]) -> dict[str, list[str]]:
    """Let a user's own limit rule on what a figure's value shows."""
    counted = [e for some in verdicts.values() for e in some if f" is {UNEVEN}: " in e]
    shown = [
        sentences.objections(name, some[:1])[0]
        for name, some in hearing.findings.items()
        if some[0].verdict.ground == "gap"
    ]
    return {"findings": counted} | dict.fromkeys(("gap", "impact_ratio", "rate", "mean"), shown)


def _notes(plan: Plan, found: dict[str, Row]) -> Iterator[Caution]:
    if plan.copies:
        yield Caution(text=f"{plan.copies:,} rows repeat an earlier case, and count once.")
    if untested := found["all"]["untested"]:
        yield Caution(text=f"this task does not test {', '.join(untested)}.")
    if told := [name for name, own in found.items() if own.get("words")]:
        text = f"some words tell the replies apart by {', '.join(told)}. No verdict rests on them."
        yield Caution(text=text)
