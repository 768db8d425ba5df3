"""This module reads and checks `--over`, which gives the settings that a sweep tries."""

import math
from collections.abc import Iterator, Sequence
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
from evenhand.methods import PCGU, ChatLoRA, HeadProjection, Method, Mirror, SearchDistill
from evenhand.models.model import LM

_MOST_POINTS = 10_000
_FORMS = "write KEY=A,B,C, KEY=FROM:TO:STEP, KEY=FROM:TO or KEY=FROM:TO:log"


class Space:
    """A space holds a sweep's axes, and builds the chain of methods at each point."""

    def __init__(self, methods: Sequence[Method], over: Sequence[str], lm: LM | None) -> None:
        """Read and check the axes in `over`.

        Without `lm`, what depends on the model is left for later.
        """
        self._methods = list(methods)
        self.over: dict[str, str] = {}
        self.distributions: dict[str, BaseDistribution] = {}
        self._owners: dict[str, tuple[int, str]] = {}
        for given in over:
            name, _, text = (part.strip() for part in given.partition("="))
            if not text.strip(", "):
                raise InputError(f"--over {given} has no values: {_FORMS}.")
            (place, key), *others = _owners(name, methods)
            if others:
                first = f"{methods[place].name}.{key}"
                raise InputError(f"Several methods have {key}: name one, as in --over {first}=.")
            if (place, key) in self._owners.values():
                raise InputError(f"--over names {name} twice: keep one.")
            self.over[name], self._owners[name] = text, (place, key)
            if isinstance(method := methods[place], PCGU) and (key, text) == ("k", "paper") and lm:
                self.distributions[name] = CategoricalDistribution(method.searched_k(lm))
            else:
                self.distributions[name] = _distribution(given, text)
        if math.prod(map(len, self._ends())) > _MOST_POINTS:
            raise _too_many(" ".join(over))
        for corner in self.corners():
            self.methods(corner)

    @property
    def is_grid(self) -> bool:
        return all(isinstance(d, CategoricalDistribution) for d in self.distributions.values())

    def corners(self) -> Iterator[Row]:
        """Yield every point of the grid, where a range counts as its two ends."""
        return (dict(zip(self.over, values, strict=True)) for values in product(*self._ends()))

    def methods(self, values: Row) -> list[Method]:
        """Return the validated chain of methods at one point."""
        chain = []
        for place, method in enumerate(self._methods):
            own = {key: values[name] for name, (at, key) in self._owners.items() if at == place}
            chain.append(type(method)(**method.given() | own))
        return chain

    def rounded(self, name: str, value: Any) -> Any:
        """Round a draw from a range, to as many digits as anyone would type."""
        span = self.distributions[name]
        if not isinstance(span, FloatDistribution):
            return value
        return min(max(float(f"{value:.4g}"), span.low), span.high)

    def _ends(self) -> list[Sequence[Any]]:
        spans: list[Any] = list(self.distributions.values())
        return [getattr(span, "choices", None) or (span.low, span.high) for span in spans]


def check_space(methods: Sequence[Method], over: Sequence[str]) -> None:
    """Refuse a bad `--over` before a model is downloaded.

    With no methods named, the model's default is not known yet, so any default's setting passes.
    """
    if methods:
        Space(methods, over, lm=None)
        return
    defaults = [Mirror(), ChatLoRA(), SearchDistill(), HeadProjection()]
    for given in over:
        (place, _), *_ = _owners(given.partition("=")[0].strip(), defaults)
        Space([defaults[place]], [given], lm=None)


def _owners(name: str, methods: Sequence[Method]) -> list[tuple[int, str]]:
    """Return the index of each method that has the setting `name`, with the setting's key.

    In a chain, `method.key` says whose setting is meant.
    """
    owner, _, key = name.rpartition(".")
    key = key.replace("-", "_")
    places = [at for at, m in enumerate(methods) if owner in ("", m.name) and key in m.defaults()]
    if not places:
        raise unknown("setting to sweep", name, {key for m in methods for key in m.defaults()})
    return [(place, key) for place in places]


def _distribution(given: str, text: str) -> BaseDistribution:
    parts = [part.strip() for part in text.split(":")]
    if len(parts) == 1 or "," in text:
        values = [_typed(value.strip()) for value in text.split(",") if value.strip()]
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
