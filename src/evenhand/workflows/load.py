"""This module opens a model, or a folder or Hub repository that holds an edit of one."""

from dataclasses import replace
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.edits import Edit
from evenhand.edits.stored import MANIFEST, TENSOR_FILES, read_edit
from evenhand.models.checks import check_editable
from evenhand.models.loading import explained, load_checkpoint
from evenhand.models.model import LM
from evenhand.models.origin import fingerprint
from evenhand.models.placement import DeviceMap, Placement
from evenhand.models.quiet import quiet_transformers
from evenhand.models.repositories import Repository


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
    """Open another model on the same devices and in the same precision."""
    return _opened(name, place or placement_of(lm), None, lm.origin.trust_remote_code)


def placement_of(lm: LM) -> Placement:
    return Placement(lm.device, lm.model.dtype, lm.origin.device_map)


def stored_edit(name: str | Path, revision: str | None = None) -> Repository | None:
    """Return the folder or Hub repository called `name`, if it holds an edit alone."""
    path = Path(name).expanduser()
    if path.is_dir():
        name = str(path)
    elif isinstance(name, Path) or path.exists() or path.is_absolute() or name.startswith("."):
        return None
    with quiet_transformers(), explained(name, "edit"):
        found = Repository.holding(name, MANIFEST, revision)
        if not found or found.has("config.json"):
            return None
        any(map(found.has, TENSOR_FILES))  # downloads the one that it has
    return found


def base_and_edit(
    stored: Repository,
    place: Placement,
    trust_remote_code: bool,
    base: str | None = None,
    above: tuple[Path, ...] = (),
) -> tuple[LM, Edit]:
    """Return the model that a stored edit names, or else `base`, and the edit, not yet applied."""
    manifest, edit = read_edit(stored.folder)
    named = manifest.base_model
    if stored.folder.resolve() in above:
        raise InputError(f"{stored.name} is an edit of itself: mend base_model in its {MANIFEST}.")
    if not base and Path(named).is_absolute() and not Path(named).is_dir():
        raise InputError(
            f"{stored.name} is an edit of the model in {named}, which is gone: put it back, or "
            f"give its new place as base_model in {stored.folder / MANIFEST}."
        )
    revision = None if base else manifest.revision
    lm = _opened(
        base or named, place, revision, trust_remote_code, (*above, stored.folder.resolve())
    )
    if manifest.fingerprint:
        check_editable(lm.model, lm.name, bfloat16=True)
        if fingerprint(lm.model) != manifest.fingerprint:
            raise InputError(
                f"{lm.name} has other weights than the model that the patch in {stored.name} was "
                "fitted on: apply it to that one, or run its recipe on this one."
            )
    return lm, edit


def _opened(
    name: str | Path,
    place: Placement,
    revision: str | None,
    trust_remote_code: bool,
    above: tuple[Path, ...] = (),
) -> LM:
    """Open a checkpoint, or a stored edit applied to its base model.

    `above` are the edits that led here, each naming the next as its base.
    """
    if not (stored := stored_edit(name, revision)):
        return load_checkpoint(name, place, revision, trust_remote_code)
    lm, edit = base_and_edit(stored, place, trust_remote_code, above=above)
    edit.apply_for_good(lm)
    if edit.decoding:
        lm.origin = replace(lm.origin, name=stored.name, decoding=stored)
    else:
        lm.origin = replace(lm.origin, name=stored.name, patches=(*lm.origin.patches, stored))
    return lm
