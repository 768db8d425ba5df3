"""An edited model is saved whole, in some precision, or as the edit alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from evenhand.core.errors import InputError
from evenhand.core.progress import log
from evenhand.edits import Edit, written
from evenhand.edits.lora import merged
from evenhand.edits.stored import write_edit
from evenhand.edits.weights import lost_to_rounding, warn_of_rounding
from evenhand.methods import Method
from evenhand.models.chat.lora import check_base, write_adapter
from evenhand.models.model import LM
from evenhand.models.placement import dtype_named, name_of
from evenhand.models.saving import copy_files, declared_dtype, weights_in, write_checkpoint
from evenhand.workflows.recipe import Recipe


@dataclass(frozen=True)
class Saving:
    """This class writes an edited model in the form that the user asked for."""

    dtype: str | None = None
    """The weights are saved in this precision. Unset, it is the one they were loaded in."""
    patch: bool = False
    adapter: bool = False

    @classmethod
    def of(cls, recipe: Recipe) -> "Saving":
        return cls(recipe.save_dtype, recipe.patch, recipe.adapter)

    def check(self, decoding: bool) -> None:
        if self.patch and self.adapter:
            raise InputError("A patch and an adapter are two forms of one edit: ask for one.")
        if self.dtype and dtype_named(self.dtype) and (self.patch or self.adapter or decoding):
            raise InputError(
                "A patch, an adapter or a decoding-time edit is saved without the model's weights, "
                "so there are none to round: leave out --save-dtype."
            )

    def check_adapter(self, lm: LM, methods: Sequence[Method]) -> None:
        if self.adapter and [each.gives_adapter for each in methods] != [True]:
            raise InputError(
                "Only chat-lora, by itself, gives an adapter: use it on a chat model, or --patch."
            )
        if self.adapter:
            check_base(lm)

    def form(self, lm: LM) -> str:
        return "adapter" if self.adapter else "patch" if self.patch else name_of(self.dtype_for(lm))

    def dtype_for(self, lm: LM) -> torch.dtype:
        dtype: torch.dtype = dtype_named(self.dtype) if self.dtype else lm.model.dtype
        return dtype

    def write(self, lm: LM, edit: Edit, folder: Path) -> None:
        if edit.decoding or self.patch:
            with edit.applied(lm):  # refuses another model's edit
                copy_files(lm, folder, only_legal=True)
            write_edit(lm, edit, folder)
            return
        edit.check(lm)
        if self.adapter and edit.factors:
            copy_files(lm, folder, only_legal=True)
            write_adapter(lm, edit.factors, folder)
            return
        declared = self._to_declare(lm, edit)
        with written(lm, edit.vectors):
            weights = weights_in(lm, self.dtype_for(lm))
            for vectors in edit.vectors:  # a bfloat16 model holds them rounded
                vectors.write_into(weights[vectors.cut.name])
            for vectors in merged(lm, edit.factors or {}):
                tensor = weights[vectors.cut.name]
                tensor.data = tensor.clone()  # it may be the model's own, and have several names
                vectors.write_into(tensor)
            write_checkpoint(lm, weights, folder, declared)
        unchecked = merged(lm, edit.factors or {})
        is_as_loaded = self.dtype_for(lm) == lm.model.dtype  # then `check` warned of the vectors
        warn_of_rounding(lm, unchecked if is_as_loaded else edit.dense(lm), self.dtype_for(lm))

    def _to_declare(self, lm: LM, edit: Edit) -> torch.dtype | None:
        """Return the precision for the config to name, or None to keep the original's.

        A half-precision model is saved in float32, and loaders round it as they did the original.
        Only an edit that this would erase makes the config ask for more.
        """
        saved, declared = self.dtype_for(lm), declared_dtype(lm)
        if self.dtype or saved != torch.float32:
            return saved
        if declared and (share := lost_to_rounding(lm, edit.dense(lm), declared)):
            log.warning(
                "Loading in %s would move this edit by %.0f%% of its own size, so the saved config "
                "asks for float32.",
                *(name_of(declared), 100 * share),
            )
            return saved
        return None
