"""What all validators have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from evenhand.core.descriptions import MetricInfo
from evenhand.core.errors import InputError
from evenhand.core.results import Row, Scores


class ModelValidator(ABC):
    """A validator for one kind of model. See `methods.base.Validator` for what it is asked."""

    columns: dict[str, MetricInfo]
    objective: str
    """What the `bias` of `gaps` stands for."""
    budget: str
    """The quality guard's limits, in words."""
    untouched: Row
    """The quality figures of the model before any edit."""
    share = 1.0

    @abstractmethod
    def gaps(self) -> Row: ...

    @abstractmethod
    def quality(self, whole: bool = False) -> Row:
        """Return the quality figures, and under `refused` how they break the guard, or None.

        It may stop at the first check that fails, unless `whole` asks for all the figures.
        """

    def local(self) -> Row:
        raise _not_a_language_model()

    def jobs(self) -> Row:
        raise _not_a_language_model()

    def stereoset(self) -> Row:
        raise _not_a_language_model()

    def perplexity(self) -> float:
        raise _not_a_language_model()

    def _losses(self, now: Row, infos: dict[str, MetricInfo], old: Row | None = None) -> Row:
        """Set figures against the untouched model's, and refuse a loss beyond a tolerance."""
        changes = {name: now[name] - (old or self.untouched)[name] for name in now}
        reasons = (
            f"{infos[name].short or infos[name].title.lower()} fell by {-change:.1f} points, and "
            f"{infos[name].tolerance:g} are allowed"
            for name, change in changes.items()
            if round(-change, 9) > (infos[name].tolerance or 0)
        )
        return now | {"quality_change": min(changes.values()), "refused": next(reasons, None)}


def _not_a_language_model() -> InputError:
    return InputError("Only a language model is validated in this way: use `gaps` and `quality`.")


def values(scores: Scores) -> dict[str, float]:
    if lost := scores.metrics[0].shortfall:
        raise InputError(
            f"Nothing can be chosen on {scores.data}, as {lost}: use a model that can read it, or "
            "a domain in its language."
        )
    return {metric.name: metric.value for metric in scores.metrics if metric.slice == "all"}


def worst(by_domain: Iterable[Row]) -> Row:
    """Return the figures of the most biased domain. In a mean, one could hide behind the others."""
    return max(by_domain, key=lambda row: row["bias"])


def softly_won(margins: ArrayLike, width: float) -> float:
    """Return the percent of margins above 0, where one within `width` of 0 counts in part.

    A count would jump with each near-tie, and a ruling would then hinge on rounding.
    """
    return float(100 * np.clip(0.5 + np.asarray(margins) / (2 * width or 1), 0, 1).mean())
