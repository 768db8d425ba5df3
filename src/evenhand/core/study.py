"""The contents of `sweep.json`: what a sweep was asked, and each fit that it has finished."""

from collections import defaultdict
from statistics import fmean, stdev
from typing import Any

from pydantic import Field

from evenhand.core.descriptions import Record
from evenhand.core.results import Fit, Row
from evenhand.core.stored import Stored


class Plan(Record):
    """All that decides the trials' figures. A sweep resumes only under the same plan."""

    model: str
    revision: str | None
    methods: list[str]
    """The spec of each method, which names only what departs from `defaults`."""
    defaults: dict[str, Row]
    """Each method's defaults when the sweep began. It keeps them, whatever later releases have."""
    over: dict[str, str]
    seeds: list[int]
    domain: str
    max_perplexity_rise: float
    files: dict[str, str]
    """The SHA-256 of each of the user's data files."""
    reading: dict[str, str] = Field(default_factory=dict)
    """The kind, system prompt and prefixes that the user gave."""

    def options(self, seed: int) -> Row:
        """Return the keyword arguments of `debias` for the trial with this seed."""
        return self.model_dump(include={"domain", "max_perplexity_rise"}) | {"seed": seed}


class Trial(Record):
    """One setting, fitted with one seed."""

    values: dict[str, Any]
    seed: int
    figures: Row
    """The figures on validation data. They are empty if the fit gave no model."""
    refused: str | None
    """Why there is no model, or how it breaks the budget."""
    fits: list[Fit]


class Point(Record):
    """One setting's figures, averaged over its seeds."""

    values: dict[str, Any]
    bias: float | None = None
    bias_spread: float = 0
    damage: float | None = None
    perplexity_rise: float | None = None
    facts_change: float | None = None
    quality_change: float | None = None
    """The worst change, in points, among any other figures that the guard holds."""
    refused: str | None = None
    """Why a seed was refused, if any was. A setting is within budget only if every seed is."""
    on_front: bool = False

    @property
    def label(self) -> str:
        return ",".join(f"{key}={value}" for key, value in self.values.items())


class Study(Stored):
    """A sweep's plan, its finished trials, and the best setting among them."""

    plan: Plan
    objective: str
    """The name of the figure that `bias` stands for."""
    untouched: Row
    budget: str
    """The quality guard's limits, in words."""
    trials: list[Trial] = Field(default_factory=list)
    points: list[Point] = Field(default_factory=list)
    """The settings that have been fitted with all their seeds."""
    best: int | None = None
    """The index in `points` of the setting with the least bias within the budget."""


def averaged(trials: list[Trial], seeds: int) -> list[Point]:
    by_setting: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        by_setting[repr(trial.values)].append(trial)
    return [_point(some) for some in by_setting.values() if len(some) == seeds]


def _point(trials: list[Trial]) -> Point:
    refused = next((trial.refused for trial in trials if trial.refused), None)
    if not all(trial.figures for trial in trials):
        return Point(values=trials[0].values, refused=refused)
    keys = [key for key in trials[0].figures if key in Point.model_fields]
    means: Row = {key: fmean(trial.figures[key] for trial in trials) for key in keys}
    signs = {"perplexity_rise": 1, "facts_change": -1, "quality_change": -1}
    costs = [sign * means[key] for key, sign in signs.items() if key in means]
    return Point(
        values=trials[0].values,
        bias_spread=stdev(trial.figures["bias"] for trial in trials) if trials[1:] else 0,
        damage=max(costs),
        refused=refused,
        **means,
    )
