"""This module reads and checks `--over`, which gives the settings that a sweep tries."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from itertools import product
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from evenhand.core.errors import InputError, unknown
from evenhand.core.results import Row
from evenhand.methods import PCGU, Method
from evenhand.models.model import LM

_MOST_POINTS = 10_000
_FORMS = "write KEY=A,B,C, KEY=FROM:TO:STEP, KEY=FROM:TO or KEY=FROM:TO:log"


@dataclass(frozen=True)
class Axis:
    """An axis is one swept setting of one method, with the values that it may take."""

    method: int
    """This is the method's index in the chain."""
    key: str
    text: str
    values: BaseDistribution


class Space:
    """A space holds a sweep's axes, and builds the chain of methods at each point."""

    def __init__(self, methods: Sequence[Method], over: Sequence[str], lm: LM | None) -> None:
        """Read and check the axes in `over`.

        Without `lm`, what depends on the model is left for later.
        """
        self._methods = list(methods)
        self.axes: dict[str, Axis] = {}
        for given in over:
            name, _, text = (part.strip() for part in given.partition("="))
            if not text:
                raise InputError(f"--over {given} has no values: {_FORMS}.")
            place, key = self._owner(name)
            if any((axis.method, axis.key) == (place, key) for axis in self.axes.values()):
                raise InputError(f"--over names {name} twice: keep one.")
            method = methods[place]
            if isinstance(method, PCGU) and (key, text) == ("k", "paper") and lm:
                values: BaseDistribution = CategoricalDistribution(method.searched_k(lm))
            else:
                values = _distribution(given, text)
            self.axes[name] = Axis(place, key, text, values)
        if math.prod(map(len, self._ends())) > _MOST_POINTS:
            raise _too_many(" ".join(over))
        for corner in self.corners():
            self.methods(corner)

    @property
    def distributions(self) -> dict[str, BaseDistribution]:
        return {name: axis.values for name, axis in self.axes.items()}

    @property
    def is_grid(self) -> bool:
        return all(isinstance(axis.values, CategoricalDistribution) for axis in self.axes.values())

    def corners(self) -> Iterator[Row]:
        """Yield every point of the grid, where a range counts as its two ends."""
        return (dict(zip(self.axes, values, strict=True)) for values in product(*self._ends()))

    def methods(self, values: Row) -> list[Method]:
        """Return the validated chain of methods at one point."""
        chain = []
        for place, method in enumerate(self._methods):
            own = {a.key: values[name] for name, a in self.axes.items() if a.method == place}
            chain.append(type(method)(**method.given() | own))
        return chain

    def rounded(self, name: str, value: Any) -> Any:
        """Round a draw from a range, to as many digits as anyone would type."""
        span = self.axes[name].values
        if not isinstance(span, FloatDistribution):
            return value
        return min(max(float(f"{value:.4g}"), span.low), span.high)

    def _ends(self) -> list[Sequence[Any]]:
        spans: list[Any] = [axis.values for axis in self.axes.values()]
        return [getattr(span, "choices", None) or (span.low, span.high) for span in spans]

    def _owner(self, name: str) -> tuple[int, str]:
        """Return the index of the method that has the setting `name`, and the setting's key.

        In a chain, `method.key` says whose setting is meant.
        """
        owner, _, key = name.rpartition(".")
        key = key.replace("-", "_")
        fields = [type(m).model_fields if owner in ("", m.name) else {} for m in self._methods]
        places = [place for place, known in enumerate(fields) if key in known]
        if not places:
            known = {key for method in self._methods for key in type(method).model_fields}
            raise unknown("setting to sweep", name, known)
        if len(places) > 1:
            first = self._methods[places[0]].name
            raise InputError(f"Several methods have {key}: name one, as in --over {first}.{key}=.")
        return places[0], key


def _distribution(given: str, text: str) -> BaseDistribution:
    parts = [part.strip() for part in text.split(":")]
    if len(parts) == 1 or "," in text:
        values = [_typed(value.strip()) for value in text.split(",") if value.strip()]
        if not values:
            raise InputError(f"--over {given} has no values: {_FORMS}.")
        return CategoricalDistribution(list(dict.fromkeys(values)))
    log = parts[2:] == ["log"]
    try:
        # Decimals, so that 0.1:0.3:0.1 ends on 0.3.
        low, high, *step = (Decimal(part) for part in (parts[:2] if log else parts))
    except InvalidOperation:
        raise InputError(f"Cannot read --over {given}: {_FORMS}.") from None
    sound = all(number.is_finite() for number in (low, high, *step)) and len(step) < 2
    if not sound or low >= high or any(size <= 0 for size in step) or (log and low <= 0):
        raise InputError(
            f"--over {given} is no range: FROM must be below TO, and a step, or FROM on a log "
            "scale, above 0."
        )
    whole = all(isinstance(_typed(part), int) for part in parts if part != "log")
    kind: Any = int if whole else float
    if not step:
        return (IntDistribution if whole else FloatDistribution)(kind(low), kind(high), log=log)
    if (count := int((high - low) / step[0]) + 1) > _MOST_POINTS:
        raise _too_many(given)
    return CategoricalDistribution([kind(low + n * step[0]) for n in range(count)])


def _typed(value: str) -> int | float | str:
    for kind in (int, float):
        try:
            number: float = kind(value)
        except ValueError:
            continue
        return number if math.isfinite(number) else value
    return value


def _too_many(given: str) -> InputError:
    return InputError(
        f"--over {given} makes more than {_MOST_POINTS:,} settings: take larger steps, or give a "
        "range without a step, and --trials."
    )
