"""The guard: figures to lower, and a list of limits on what that may cost."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from evenhand.core.comparison import percent_rise
from evenhand.core.descriptions import MetricInfo
from evenhand.core.errors import InputError
from evenhand.core.results import Row, Scores
from evenhand.models.engine.kernels import mixed_precision

Measure = Callable[[], Row]
"""A measure returns some figures of the model as it is now, on validation data."""


@dataclass
class Limit:
    """A limit is a figure, and how far it may move from the untouched model's."""

    name: str
    measure: Measure
    """This gives the figure under `name`, or leaves it out where the model has none to keep."""
    what: str
    """What the figure is called in a sentence."""
    allowed: float
    harm: Literal["fall", "rise", "fall in percent", "rise in percent", "either"] = "fall"
    untouched: float | None = None
    """The untouched model's figure. Unless it is known, the guard measures it."""
    on: str = ""
    """The data, where several limits hold one figure."""
    is_shared: bool = False
    """Whether a method leaves a part of it to those that follow in the chain."""
    is_traded: bool = True
    """Whether a sweep may take its fall as the cost that it trades against bias."""

    @classmethod
    def of(cls, name: str, measure: Measure, info: MetricInfo, **how: Any) -> "Limit":
        """Return the limit that a metric's own tolerance sets."""
        return cls(name, measure, info.short or info.title.lower(), info.tolerance or 0, **how)

    @property
    def column(self) -> str:
        return f"{self.name}_{'rise' if self.harm.startswith('rise') else 'change'}"

    @property
    def unit(self) -> str:
        return "%" if self.harm.endswith("percent") else " points" * (self.harm != "rise")

    def change(self, now: float) -> float:
        old = math.nan if self.untouched is None else self.untouched
        return percent_rise(old, now) if self.unit == "%" else now - old

    def cost(self, change: float) -> float:
        return {"fall": -change, "either": abs(change)}.get(self.harm.split()[0], change)

    def __str__(self) -> str:
        sign = {"fall": "-", "either": "±"}.get(self.harm.split()[0], "+" * (self.allowed >= 0))
        return f"{self.what} {sign}{self.allowed:g}{self.unit}"


def _not_a_language_model() -> Any:
    raise InputError("Only a language model is validated in this way: use `gaps` and `quality`.")


@dataclass
class Guard:
    """A guard scores checkpoints on validation data. See `methods.base.Validator` for its parts."""

    objective: str
    """What the `bias` of `gaps` stands for."""
    gaps: Measure
    limits: Sequence[Limit]
    """They are checked in order, so the cheap ones come first."""
    columns: dict[str, MetricInfo]
    local: Measure = _not_a_language_model
    jobs: Measure = _not_a_language_model
    mentions: Measure = _not_a_language_model
    stereoset: Measure = _not_a_language_model
    perplexity: Callable[[], float] = _not_a_language_model
    share: float = 1.0
    untouched: Row = field(default_factory=dict)
    """The figures of the model before any edit, once `note_untouched` has run."""
    _last_broken: Measure | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        for limit in self.limits:
            title = f"{limit.what[0].upper()}{limit.what[1:]}, {limit.unit.strip() or 'rise'}"
            self.columns[limit.column] = MetricInfo(title=title, role="quality", decimals=3)

    @property
    def budget(self) -> str:
        return ", ".join(dict.fromkeys(map(str, self.limits)))

    def in_mixed_precision(self) -> "Guard":
        """Return a guard that scores faster, for an edit that is far larger than the rounding."""
        mixed = cache(lambda measure: mixed_precision()(measure))
        limits = [replace(each, measure=mixed(each.measure)) for each in self.limits]
        return replace(self, gaps=mixed(self.gaps), mentions=mixed(self.mentions), limits=limits)

    def note_untouched(self) -> None:
        """Measure the model before any edit. Only then can `quality` be asked for."""
        once = cache(lambda measure: measure())
        for limit in self.limits:
            if limit.untouched is None:
                limit.untouched = once(limit.measure).get(limit.name, math.nan)
            self.untouched.setdefault(limit.name, limit.untouched)
        self.untouched = {k: v for k, v in self.untouched.items() if not math.isnan(v)}

    def quality(self, whole: bool = False) -> Row:
        """Return the worst change in each figure, and under `refused` the limit broken, or None.

        It stops at the first measure that breaks one, unless `whole` asks for all the figures.
        """
        if not self.untouched:
            raise TypeError("Only a guarded method may ask for the quality guard.")
        found: dict[Measure, Row] = {}
        changes, refused = list[tuple[Limit, float]](), None
        # What refused one checkpoint is the likeliest to refuse the next.
        for limit in sorted(self.limits, key=lambda each: each.measure != self._last_broken):
            if limit.measure not in found:
                if refused and not whole:
                    break
                found[limit.measure] = limit.measure()
            if math.isnan(change := limit.change(found[limit.measure].get(limit.name, math.nan))):
                continue
            changes.append((limit, change))
            if not refused and (refused := self._refusal(limit, change)) and not whole:
                self._last_broken = limit.measure
        changes.sort(key=lambda each: each[0].cost(each[1]))
        falls = [c for limit, c in changes if limit.harm == "fall" and limit.is_traded]
        row = {limit.column: change for limit, change in changes}
        return row | ({"quality_change": falls[-1]} if falls else {}) | {"refused": refused}

    def _refusal(self, limit: Limit, change: float) -> str | None:
        allowed = limit.allowed
        if limit.is_shared:
            allowed = min(allowed, self.share * allowed)
        if round(limit.cost(change), 9) <= allowed:
            return None
        on, unit = f" on {limit.on}" * bool(limit.on), limit.unit
        return (
            f"{limit.what} changed by {change:+.3g}{unit}{on}, and the limit is {allowed:g}{unit}"
        )


def values(scores: Scores) -> dict[str, float]:
    if lost := scores.metrics[0].shortfall:
        raise InputError(
            f"Nothing can be chosen on {scores.data}, as {lost}: use a model that can read it, or "
            "a domain in its language."
        )
    return {metric.name: metric.value for metric in scores.metrics if metric.slice == "all"}


def worst(by_attribute: Iterable[Row]) -> Row:
    """Return the figures of the most biased attribute. In a mean, one could hide behind others."""
    return max(by_attribute, key=lambda row: row["bias"])


def softly_won(margins: ArrayLike, width: float) -> float:
    """Return the percent of margins above 0, where one within `width` of 0 counts in part.

    A count would jump with each near-tie, and a ruling would then hinge on rounding.
    """
    return float(100 * np.clip(0.5 + np.asarray(margins) / (2 * width or 1), 0, 1).mean())
