"""The `Edit` that `debias` returns."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.results import Fit
from evenhand.edits.decoding import DecodingEdit
from evenhand.edits.lora import adapted, merged
from evenhand.edits.weights import Vectors, warn_of_rounding, written
from evenhand.models.capabilities import Weights, require_model
from evenhand.models.chat.lora import Factors, sides
from evenhand.models.checks import check_editable
from evenhand.models.model import LM


@dataclass(frozen=True, eq=False, repr=False)
class Edit:
    """A change to one model, and a record of how it was found."""

    vectors: tuple[Vectors, ...] = ()
    fits: tuple[Fit, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    """The options of `debias` that a recipe needs to repeat the fit."""
    decoding: DecodingEdit | None = None
    """The part of the edit that acts while decoding, after the weights have changed."""
    factors: dict[str, Factors] = field(default_factory=dict)
    """A LoRA's factors by layer, which act on top of `vectors`."""

    def __repr__(self) -> str:
        parts = [f"a LoRA on {len(self.factors)} layers"] if self.factors else []
        if self.vectors or not parts:
            parts.insert(0, f"{sum(len(vectors.indices) for vectors in self.vectors):,} vectors")
        return f"<Edit by {', then '.join(fit.spec for fit in self.fits)}: {' and '.join(parts)}>"

    @contextmanager
    def applied(self, lm: LM) -> Iterator[LM]:
        """Edit `lm` for the length of the block. It is restored bit for bit, come what may."""
        self.check(lm)
        warn_of_rounding(lm, self.vectors, lm.model.dtype)
        with (
            written(lm, self.vectors),
            adapted(lm, self.factors),
            self.decoding.applied(lm) if self.decoding else nullcontext(),
        ):
            yield lm

    def apply_for_good(self, lm: LM) -> None:
        """Edit `lm` with no way back. A LoRA is merged into the weights."""
        self.check(lm)
        warn_of_rounding(lm, self.dense(lm), lm.model.dtype)
        for vectors in self.dense(lm):
            vectors.write(lm)
        if self.decoding:
            self.decoding.applied(lm)

    def dense(self, lm: LM) -> Iterator[Vectors]:
        """Yield the new weights. A LoRA's are worked out from `lm` as each layer's turn comes."""
        yield from self.vectors
        yield from merged(lm, self.factors)

    def check(self, lm: LM) -> None:
        require_model(lm).require(Weights, "An edit", "apply it to the checkpoint")
        lm.require_plain_decoding()
        if self.vectors or self.factors or not self.decoding:
            check_editable(lm.model, lm.name, bfloat16=True)
        shapes = {name: tuple(p.shape) for name, p in lm.model.named_parameters()}
        needed = {vectors.cut.name: vectors.cut.shape for vectors in self.vectors}
        misfits = [(name, shape) for name, shape in needed.items() if shapes.get(name) != shape]
        for name, (down, up) in self.factors.items():
            shape = len(up), down.shape[1]
            if f"{name}.weight" not in shapes or sides(lm, name) != shape:
                misfits.append((name, shape))
        if misfits:
            raise InputError(
                f"{lm.name} has no {misfits[0][0]} of shape {misfits[0][1]}: apply the edit to the "
                "model that it was fitted on."
            )
