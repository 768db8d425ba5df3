"""This module selects the strength at which a trained edit is kept."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from evenhand.core.errors import GuardError
from evenhand.core.results import Row
from evenhand.edits import Vectors, written
from evenhand.methods.base import Fitted, Validator
from evenhand.models.model import LM
from evenhand.models.vectors import Partition, lower_parameters

_LOWER_HALF = 0.5


@dataclass(frozen=True)
class Strength:
    """A strength is the factor on the trained edit, in the upper and in the lower layers."""

    upper: float
    lower: float
    """This factor applies in the lower half of the layers."""

    def __str__(self) -> str:
        whole = f"strength {self.upper:.0%}"
        return whole if self.lower == self.upper else f"{whole} ({self.lower:.0%} in lower layers)"


def evenly(*shares: float) -> list[Strength]:
    return [Strength(share, share) for share in shares]


def least_biased(
    among: Sequence[Strength],
    applied: Callable[[Strength], AbstractContextManager[object]],
    validator: Validator,
    method: str,
) -> tuple[Strength, list[Row]]:
    """Return the least biased strength that passes the quality guard, and what validation found.

    Strengths come strongest first. Once bias rises it is taken to go on rising, so a weaker one is
    tried only while it may still be the best.
    """
    rows: list[Row] = []
    while (unjudged := [at for at, r in enumerate(rows) if "refused" not in r]) or among[
        len(rows) :
    ]:
        best = min(unjudged, key=lambda at: rows[at]["bias"], default=len(rows) - 1)
        if best == len(rows) - 1 and len(rows) < len(among):
            with applied(among[len(rows)]):
                rows.append({"checkpoint": str(among[len(rows)]), **validator.gaps()})
            continue
        with applied(among[best]):
            rows[best].update(validator.quality())
        if rows[best]["refused"] is None:
            return among[best], rows
    raise GuardError(
        f"No checkpoint of {method} passed the quality guard, so no model was written (at "
        f"{rows[-1]['checkpoint']}, {rows[-1]['refused']}): try more steps or a smaller lr, "
        "or a larger --max-perplexity-rise if perplexity is the cause."
    )


def select(
    lm: LM,
    trained: list[Vectors],
    partition: Partition,
    validator: Validator,
    among: list[Strength],
    method: str,
) -> Fitted:
    """Return trained vectors at the least biased strength that passes the quality guard."""
    kept, rows = least_biased(
        among, lambda s: written(lm, weakened(lm, trained, s)), validator, method
    )
    return Fitted(weakened(lm, trained, kept), partition, str(kept), rows)


def weakened(lm: LM, trained: list[Vectors], strength: Strength) -> list[Vectors]:
    """Return the trained vectors scaled back to `strength`. `lm` must hold the original values."""
    lower = lower_parameters(lm, _LOWER_HALF)

    def partly(new: Vectors) -> Vectors:
        share = strength.lower if new.cut.name in lower else strength.upper
        if share == 1:
            return new
        old = Vectors.read(lm, new.cut, new.indices).values.cpu()
        return replace(new, values=old.lerp_(new.values, share))

    return list(map(partly, trained))
