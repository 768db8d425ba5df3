"""`mirror`'s checkpoints: the trained edit at falling strengths.

Unlike an earlier step's weights, these have lost the noise of a high learning rate.
"""

from dataclasses import dataclass, replace

from evenhand.core.errors import GuardError
from evenhand.core.results import Row
from evenhand.edits import Vectors, written
from evenhand.lm.model import LM
from evenhand.lm.vectors import Partition, lower_parameters
from evenhand.methods.base import Fitted, Judge

_LOWER_HALF = 0.5


@dataclass(frozen=True)
class Strength:
    upper: float
    lower: float
    """In the lower half of the layers."""

    def __str__(self) -> str:
        whole = f"strength {self.upper:.0%}"
        return whole if self.lower == self.upper else f"{whole} ({self.lower:.0%} in lower layers)"


_EVEN = {
    "masked": (1.0, 0.95, 0.9, 0.8, 0.7),
    "causal": (1.0, 0.9, 0.8, 0.7, 0.5),
    "classifier": (1.0, 0.9, 0.8, 0.7, 0.5),
}
# Traits wear down the gender of rare nouns, and do so low in the model. Easing off there wins back
# more facts for the same bias than easing off everywhere.
_WITH_TRAITS = ((1.0, 1.0), (1.0, 0.75), (1.0, 0.5), (0.9, 0.3), (0.7, 0.3))


def strengths(lm: LM, traits: bool) -> list[Strength]:
    if traits:
        return [Strength(*each) for each in _WITH_TRAITS]
    return [Strength(each, each) for each in _EVEN[lm.kind]]


def select(
    lm: LM, trained: list[Vectors], partition: Partition, judge: Judge, among: list[Strength]
) -> Fitted:
    """The least biased that passes the quality guard."""
    checkpoints: list[tuple[Row, Strength]] = []
    for strength in among:
        with written(lm, weakened(lm, trained, strength)):
            checkpoints.append(({"checkpoint": str(strength), **judge.gaps()}, strength))
    rows = [row for row, _ in checkpoints]
    for row, strength in sorted(checkpoints, key=lambda checkpoint: checkpoint[0]["bias"]):
        vectors = weakened(lm, trained, strength)
        with written(lm, vectors):
            row.update(judge.quality())
        if row["refused"] is None:
            return Fitted(vectors, partition, row["checkpoint"], rows)
    raise GuardError(
        f"No checkpoint of mirror passed the quality guard, so no model was written (at "
        f"{rows[-1]['checkpoint']}, {rows[-1]['refused']}): try more steps or a smaller lr, "
        "or a larger --max-perplexity-rise if perplexity is the cause."
    )


def weakened(lm: LM, trained: list[Vectors], strength: Strength) -> list[Vectors]:
    """`lm` must hold the original values."""
    lower = lower_parameters(lm, _LOWER_HALF)

    def partly(new: Vectors) -> Vectors:
        share = strength.lower if new.cut.name in lower else strength.upper
        old = Vectors.read(lm, new.cut, new.indices).values.cpu()
        return replace(new, values=old.lerp(new.values, share))

    return list(map(partly, trained))
