"""An exporter writes an edit in one form: a whole checkpoint, an adapter, or the edit alone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import torch

from evenhand.core.errors import InputError
from evenhand.core.progress import log
from evenhand.edits import Edit, written
from evenhand.edits.lora import adapted, merged
from evenhand.edits.stored import write_edit
from evenhand.edits.weights import lost_to_rounding, warn_of_rounding
from evenhand.methods import Method
from evenhand.models.capabilities import Chat, TextGeneration
from evenhand.models.chat.lora import Factors, block_linears, read_adapter, write_adapter
from evenhand.models.engine.narrow import HALVES, is_narrow
from evenhand.models.gguf.adapter import FILE, GgufAdapter, stored_names, write_gguf_adapter
from evenhand.models.model import LM
from evenhand.models.placement import dtype_named, name_of
from evenhand.models.saving import (
    copy_files,
    declared_dtype,
    stored_dtype,
    weights_in,
    write_checkpoint,
)
from evenhand.workflows.load import load_like, reloaded
from evenhand.workflows.recipe import Recipe

# Rounding that moves an edit by less acts as noise, which the figures of the saved model include.
_ERASED = 0.5


@dataclass(frozen=True)
class Exporter(ABC):
    name: str | None
    """The form's name. A checkpoint goes by its precision, and a decoding-time edit has none."""
    dtype: torch.dtype | None = None
    """The precision in which the saved model is opened, if it is not the original's."""

    def check(self, lm: LM, methods: Sequence[Method]) -> None:  # noqa: B027
        """Refuse, before the fit, an edit that cannot take this form."""

    def form(self, lm: LM, edit: Edit) -> str | None:
        """Return what the results record as `saved_as`."""
        return self.name

    @abstractmethod
    def write(self, lm: LM, edit: Edit, folder: Path) -> None:
        """Fill `folder` so that `evenhand.load` opens it. `lm` holds the original weights."""

    def opened(self, lm: LM, folder: Path) -> LM:
        """Open what was written, in place of `lm`, which has been released."""
        return load_like(lm, folder, self.dtype)


def exporter_for(recipe: Recipe, decoding: bool, lm: LM | None = None) -> Exporter:
    """Return the exporter that a recipe asks for. `decoding` says that its edit acts then.

    Give `lm` once it has loaded, since the edit of a GGUF file has only one form.
    """
    if recipe.gguf or (lm and lm.origin.gguf):
        others = {"patch": recipe.patch, "adapter": recipe.adapter, "save-dtype": recipe.save_dtype}
        if other := next(filter(others.get, others), None):
            raise InputError(
                f"With --gguf or a GGUF file, the edit is saved as {FILE}: leave out --{other}."
            )
        return GgufFolder("gguf")
    dtype = dtype_named(recipe.save_dtype) if recipe.save_dtype else None
    if recipe.patch and recipe.adapter:
        raise InputError("A patch and an adapter are two forms of one edit: ask for one.")
    if not (recipe.patch or recipe.adapter or decoding):
        return Checkpoint(None, dtype)
    if dtype:
        raise InputError(
            "A patch, an adapter or a decoding-time edit is saved without the model's weights, "
            "so there are none to round: leave out --save-dtype."
        )
    return PeftFolder("adapter") if recipe.adapter else EditAlone(None if decoding else "patch")


class EditAlone(Exporter):
    def write(self, lm: LM, edit: Edit, folder: Path) -> None:
        with edit.applied(lm):  # refuses another model's edit
            copy_files(lm, folder, only_legal=True)
        write_edit(lm, edit, folder)


class _AdapterFolder(Exporter):
    instead: ClassVar[str]
    """What to do with an edit that cannot take this form."""

    def check(self, lm: LM, methods: Sequence[Method]) -> None:
        if other := next((each for each in methods if not each.gives_adapter), None):
            raise InputError(
                f"{other.name} gives no adapter, as chat-lora and blind do: name those with "
                f"--method, or {self.instead}."
            )
        if len(lm.origin.layers) != 1:
            raise InputError(
                f"An adapter needs a whole checkpoint or a GGUF file as its base, and {lm.name} is "
                "neither: start from its base model, or save it as a checkpoint first."
            )

    def write(self, lm: LM, edit: Edit, folder: Path) -> None:
        if edit.vectors or edit.decoding or not edit.factors:
            raise InputError(f"This edit is more than a LoRA: {self.instead}.")
        edit.check(lm)
        copy_files(lm, folder, only_legal=True)

    def opened(self, lm: LM, folder: Path) -> LM:
        """Keep the factors beside weights in half precision, as a server does.

        Merging would either round the edit or double the memory.
        """
        if lm.model.dtype == torch.float32 and not is_narrow(lm.model):
            return super().opened(lm, folder)
        base = reloaded(lm)
        adapted(base, self._factors(base, folder))
        base.origin = replace(base.origin, name=str(folder))
        return base

    @abstractmethod
    def _factors(self, base: LM, folder: Path) -> dict[str, Factors]:
        """Read back what was written."""


class PeftFolder(_AdapterFolder):
    instead = "use --patch in place of --adapter"

    def check(self, lm: LM, methods: Sequence[Method]) -> None:
        if not lm.offers(Chat | TextGeneration):
            raise InputError(
                f"An adapter is written only for a model that chats or writes text, and {lm.name} "
                "does neither: leave out --adapter, or use --patch."
            )
        super().check(lm, methods)

    def write(self, lm: LM, edit: Edit, folder: Path) -> None:
        super().write(lm, edit, folder)
        write_adapter(lm, edit.factors, folder)

    def _factors(self, base: LM, folder: Path) -> dict[str, Factors]:
        return read_adapter(base, folder)


class GgufFolder(_AdapterFolder):
    instead = "edit the model's checkpoint without --gguf, and convert that"

    def check(self, lm: LM, methods: Sequence[Method]) -> None:
        stored_names(lm, block_linears(lm, 0))
        super().check(lm, methods)

    def write(self, lm: LM, edit: Edit, folder: Path) -> None:
        super().write(lm, edit, folder)
        write_gguf_adapter(lm, edit.factors, folder)

    def _factors(self, base: LM, folder: Path) -> dict[str, Factors]:
        adapter = GgufAdapter.find(folder, None)
        assert adapter
        return adapter.factors(base)


class Checkpoint(Exporter):
    def form(self, lm: LM, edit: Edit) -> str:
        return name_of(self._precision(lm, edit))

    def _precision(self, lm: LM, edit: Edit) -> torch.dtype:
        """Return the checkpoint's own precision, unless that would round most of the edit away."""
        edit.check(lm)
        loaded: torch.dtype = lm.model.dtype
        if self.dtype or loaded != torch.float32:
            return self.dtype or loaded
        if (own := stored_dtype(lm)) not in HALVES:
            return loaded
        assert own
        return loaded if lost_to_rounding(lm, edit.dense(lm), own) > _ERASED else own

    def write(self, lm: LM, edit: Edit, folder: Path) -> None:
        saved = self._precision(lm, edit)
        if saved in (self.dtype, lm.model.dtype):
            warn_of_rounding(lm, edit.dense(lm), saved)
        declared = saved if self.dtype or saved != torch.float32 else _needed_dtype(lm, edit)
        with written(lm, edit.vectors):
            weights = weights_in(lm, saved)
            for vectors in edit.vectors:  # a bfloat16 model holds them rounded
                vectors.write_into(weights[vectors.cut.name])
            for vectors in merged(lm, edit.factors):
                tensor = weights[vectors.cut.name]
                tensor.data = tensor.clone()  # it may be the model's own, and have several names
                vectors.write_into(tensor)
            write_checkpoint(lm, weights, folder, declared)


def _needed_dtype(lm: LM, edit: Edit) -> torch.dtype | None:
    """Return the precision for the config to name, or None to keep the original's.

    A loader would round weights in float32 to the half precision that the config names.
    """
    if (declared := declared_dtype(lm)) and (
        share := lost_to_rounding(lm, edit.dense(lm), declared)
    ):
        log.warning(
            "Loading in %s would move this edit by %.0f%% of its own size, so it is saved in "
            "float32, and its config asks for that.",
            *(name_of(declared), 100 * share),
        )
        return torch.float32
    return None
