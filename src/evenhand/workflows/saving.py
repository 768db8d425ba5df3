"""The forms in which an edited model is saved: whole, in some precision, or the edit alone."""

from dataclasses import dataclass
from pathlib import Path

import torch

from evenhand.core.errors import InputError
from evenhand.edits import Edit
from evenhand.edits.stored import write_edit
from evenhand.edits.weights import warn_of_rounding
from evenhand.lm.model import LM
from evenhand.lm.placement import Placement, dtype_named
from evenhand.lm.saving import weights_in, write_checkpoint
from evenhand.workflows.folder import OutputFolder
from evenhand.workflows.load import base_and_edit, holds_an_edit


@dataclass(frozen=True)
class Saving:
    dtype: str | None = None
    """Unset: the precision that the model is loaded in."""
    patch: bool = False

    def check(self, decoding: bool) -> None:
        if self.dtype and dtype_named(self.dtype) and (self.patch or decoding):
            raise InputError(
                "A patch or a decoding-time edit is saved without the model's weights, so there "
                "are none to round: leave out --save-dtype."
            )

    def dtype_for(self, lm: LM) -> torch.dtype:
        dtype: torch.dtype = dtype_named(self.dtype) if self.dtype else lm.model.dtype
        return dtype

    def write(self, lm: LM, edit: Edit, folder: Path) -> None:
        with edit.applied(lm):  # refuses another model's edit
            if not (edit.decoding or self.patch):
                weights = weights_in(lm, self.dtype_for(lm))
                for vectors in edit.vectors:  # a bfloat16 model holds them rounded
                    vectors.write_into(weights[vectors.cut.name])
                write_checkpoint(lm, weights, folder)
        if edit.decoding or self.patch:
            write_edit(lm, edit, folder)
        elif self.dtype_for(lm) != lm.model.dtype:
            warn_of_rounding(lm, edit.vectors, self.dtype_for(lm))


def apply_patch(
    patch: Path, base: str | None, dtype: str, trust_remote_code: bool, out: OutputFolder
) -> None:
    """Write the base model with the patch, as a checkpoint that plain transformers loads."""
    if not holds_an_edit(patch):
        raise InputError(f"{patch} holds no patch: give a folder that debias --patch wrote.")
    lm, edit = base_and_edit(patch, Placement.named("cpu", dtype), trust_remote_code, base)
    if edit.decoding:
        raise InputError(
            f"The edit in {patch} acts while decoding, which no checkpoint can hold: open it with "
            "evenhand.load."
        )
    out.spare(lm.origin.folder)
    with out.writing() as folder:
        Saving().write(lm, edit, folder)
