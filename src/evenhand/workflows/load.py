"""Opening a model, or a folder that holds an edit of one."""

from dataclasses import replace
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.edits import Edit
from evenhand.edits.stored import MANIFEST, read_edit
from evenhand.lm.checks import check_editable
from evenhand.lm.loading import load_checkpoint
from evenhand.lm.model import LM
from evenhand.lm.origin import fingerprint
from evenhand.lm.placement import DeviceMap, Placement


def load(
    name: str | Path,
    *,
    device: str = "auto",
    dtype: str = "float32",
    revision: str | None = None,
    trust_remote_code: bool = False,
    device_map: DeviceMap = None,
) -> LM:
    """Open a model or adapter by its Hub name or folder, which may be one that `debias` wrote."""
    return _opened(name, Placement.named(device, dtype, device_map), revision, trust_remote_code)


def load_like(lm: LM, name: str | Path, place: Placement | None = None) -> LM:
    """Another model, on the same devices and in the same precision."""
    return _opened(name, place or placement_of(lm), None, lm.origin.trust_remote_code)


def placement_of(lm: LM) -> Placement:
    return Placement(lm.device, lm.model.dtype, lm.origin.device_map)


def base_and_edit(
    folder: Path, place: Placement, trust_remote_code: bool, base: str | None = None
) -> tuple[LM, Edit]:
    """The model that the folder names, or else `base`, and the edit, not yet applied."""
    manifest, edit = read_edit(folder)
    named = manifest.base_model
    if not base and Path(named).is_absolute() and not Path(named).is_dir():
        raise InputError(
            f"{folder} is an edit of the model in {named}, which is gone: put it back, or give its "
            f"new place as base_model in {folder / MANIFEST}."
        )
    lm = _opened(base or named, place, None if base else manifest.revision, trust_remote_code)
    if manifest.fingerprint:
        check_editable(lm.model, lm.name, bfloat16=True)
        if fingerprint(lm.model) != manifest.fingerprint:
            raise InputError(
                f"{lm.name} has other weights than the model that the patch in {folder} was fitted "
                "on: apply it to that one, or run its recipe on this one."
            )
    return lm, edit


def holds_an_edit(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and not (folder / "config.json").exists()


def _opened(
    name: str | Path, place: Placement, revision: str | None, trust_remote_code: bool
) -> LM:
    if not holds_an_edit(folder := Path(name).expanduser()):
        return load_checkpoint(name, place, revision, trust_remote_code)
    lm, edit = base_and_edit(folder, place, trust_remote_code)
    edit.apply_for_good(lm)
    lm.origin = replace(lm.origin, name=str(folder))
    if not edit.decoding:
        lm.origin = replace(lm.origin, patch=folder.absolute(), revision=None)
    return lm
