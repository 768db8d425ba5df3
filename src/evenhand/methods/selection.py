"""`select` keeps the least biased form of an edit that passes the quality guard."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TypeVar

from evenhand.core.errors import GuardError
from evenhand.core.results import Row
from evenhand.edits import Vectors, written
from evenhand.edits.lora import adapted
from evenhand.methods.base import Fitted, Validator
from evenhand.models.chat.lora import Factors
from evenhand.models.model import LM
from evenhand.models.vectors import Partition, lower_parameters

T = TypeVar("T")

_LOWER_HALF = 0.5


class NonePassed(GuardError):
    rows: list[Row]
    """What validation found for each candidate."""


def select(
    among: Mapping[str, T],
    applied: Callable[[T], AbstractContextManager[object]],
    judge: Validator,
    method: str,
    fix: str = "more steps or a smaller lr",
    bias: Callable[[], Row] | None = None,
    as_good: float = 1.0,
    gaps: Callable[[], Row] | None = None,
) -> tuple[str, list[Row]]:
    """Return the name of the candidate to keep, and what validation found.

    With a `bias` of the method's own, all are scored by it, and of those within a factor `as_good`
    of the best, the earliest is preferred. Otherwise they are strengths, the strongest first: once
    bias rises it is taken to go on rising, so a weaker one is scored only while it may be the best.
    Their bias is then that of `gaps`, or else the judge's.
    """
    left, rows = list(among), list[Row]()
    while (waiting := [row for row in rows if "refused" not in row]) or left:
        lowest = min((row["bias"] for row in rows), default=0)
        best = min(waiting, key=lambda row: max(row["bias"], as_good * lowest), default=None)
        is_falling = best is not None and best is rows[-1] and best["bias"] <= lowest
        if best is None or (left and (bias or is_falling)):
            with applied(among[name := left.pop(0)]):
                rows.append({"checkpoint": name, **(bias or gaps or judge.gaps)()})
            continue
        with applied(among[best["checkpoint"]]):
            best.update(judge.quality())
        if best["refused"] is None:
            return best["checkpoint"], rows
    mildest = rows[0 if bias else -1]
    error = NonePassed(
        f"No checkpoint of {method} passed the quality guard, so no model was written (at "
        f"{mildest['checkpoint']}, {mildest['refused']}): try {fix}, or a larger "
        "--max-perplexity-rise if perplexity is the cause."
    )
    error.rows = rows
    raise error


@dataclass(frozen=True)
class Strength:
    """A strength is the factor on the trained edit, in the upper and in the lower layers."""

    upper: float
    lower: float
    """This factor applies in the lower half of the layers."""

    def __str__(self) -> str:
        whole = f"strength {self.upper:.0%}"
        return whole if self.lower == self.upper else f"{whole} ({self.lower:.0%} in lower layers)"


def strengths(*shares: float | tuple[float, float]) -> dict[str, Strength]:
    each = (Strength(*s) if isinstance(s, tuple) else Strength(s, s) for s in shares)
    return {str(strength): strength for strength in each}


def select_vectors(
    lm: LM,
    trained: list[Vectors],
    among: Mapping[str, Strength],
    judge: Validator,
    method: str,
    partition: Partition = "input",
) -> Fitted:
    """Return trained vectors at the strength that `select` keeps."""
    lower = lower_parameters(lm, _LOWER_HALF)

    def partly(new: Vectors, strength: Strength) -> Vectors:
        if (share := strength.lower if new.cut.name in lower else strength.upper) == 1:
            return new
        old = Vectors.read(lm, new.cut, new.indices).values.cpu()
        return replace(new, values=old.lerp_(new.values, share))

    kept, rows = select(
        among, lambda s: written(lm, [partly(v, s) for v in trained]), judge, method
    )
    return Fitted([partly(each, among[kept]) for each in trained], partition, kept, rows)


def select_factors(
    lm: LM,
    trained: Mapping[str, Factors],
    among: Mapping[str, Strength],
    judge: Validator,
    method: str,
    gaps: Callable[[], Row] | None = None,
) -> Fitted:
    """Return a trained LoRA at the strength that `select` keeps."""

    def scaled(strength: Strength) -> dict[str, Factors]:
        return {
            name: Factors(down.detach().cpu(), strength.upper * up.detach().cpu())
            for name, (down, up) in trained.items()
        }

    kept, rows = select(among, lambda s: adapted(lm, scaled(s)), judge, method, gaps=gaps)
    return Fitted(kept=kept, checkpoints=rows, factors=scaled(among[kept]))
