"""The `Edit` that `debias` returns."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.results import Fit
from evenhand.edits.decoding import DecodingEdit
from evenhand.edits.weights import Vectors, warn_of_rounding, written
from evenhand.models.capabilities import Weights, require_model
from evenhand.models.chat.lora import Factors
from evenhand.models.checks import check_editable
from evenhand.models.model import LM


@dataclass(frozen=True, eq=False, repr=False)
class Edit:
    """A change to one model, and a record of how it was found."""

    vectors: tuple[Vectors, ...]
    fits: tuple[Fit, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    """The options of `debias` that a recipe needs to repeat the fit."""
    decoding: DecodingEdit | None = None
    """The part of the edit that acts while decoding, after `vectors` are written."""
    factors: dict[str, Factors] | None = None
    """The same change as `vectors`, in LoRA's form, if it has one."""

    def __repr__(self) -> str:
        changed = sum(len(vectors.indices) for vectors in self.vectors)
        return f"<Edit by {', then '.join(fit.spec for fit in self.fits)}: {changed:,} vectors>"

    @contextmanager
    def applied(self, lm: LM) -> Iterator[LM]:
        """Edit `lm` for the length of the block. It is restored bit for bit, come what may."""
        self.check(lm)
        with written(lm, self.vectors), ExitStack() as stack:
            if self.decoding:
                stack.enter_context(self.decoding.applied(lm))
            yield lm

    def apply_for_good(self, lm: LM) -> None:
        self.check(lm)
        for vectors in self.vectors:
            vectors.write(lm)
        if self.decoding:
            self.decoding.attach(lm)

    def check(self, lm: LM) -> None:
        require_model(lm).require(Weights, "An edit", "apply it to the checkpoint")
        lm.require_plain_decoding()
        if self.vectors or not self.decoding:
            check_editable(lm.model, lm.name, bfloat16=True)
        shapes = {name: tuple(p.shape) for name, p in lm.model.named_parameters()}
        for cut in (vectors.cut for vectors in self.vectors):
            if shapes.get(cut.name) != cut.shape:
                raise InputError(
                    f"{lm.name} has no {cut.name} of shape {cut.shape}: apply the edit to the "
                    "model that it was fitted on."
                )
        warn_of_rounding(lm, self.vectors, lm.model.dtype)
