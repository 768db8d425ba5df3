"""Opening a model, or a folder that holds a decoding-time edit of one."""

from dataclasses import replace
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.edits.stored import MANIFEST, read_edit
from evenhand.lm.loading import load_checkpoint
from evenhand.lm.model import LM


def load(
    name: str | Path,
    *,
    device: str = "auto",
    dtype: str = "float32",
    revision: str | None = None,
    trust_remote_code: bool = False,
) -> LM:
    """Open a model or adapter by its Hub name or folder, which may be one that `debias` wrote."""
    folder = Path(name).expanduser()
    if not (folder / MANIFEST).is_file() or (folder / "config.json").exists():
        return load_checkpoint(name, device, dtype, revision, trust_remote_code)

    manifest, edit = read_edit(folder)
    base = manifest.base_model
    if Path(base).is_absolute() and not Path(base).is_dir():
        raise InputError(
            f"{name} is an edit of the model in {base}, which is gone: put it back, or give its "
            f"new place as base_model in {folder / MANIFEST}."
        )
    lm = load_checkpoint(base, device, dtype, manifest.revision, trust_remote_code)
    edit.apply_for_good(lm)
    lm.origin = replace(lm.origin, name=str(folder))
    return lm


def load_like(lm: LM, name: str | Path) -> LM:
    """Another model, on the same device and in the same precision."""
    return load(
        name,
        device=str(lm.device),
        dtype=str(lm.model.dtype).removeprefix("torch."),
        trust_remote_code=lm.origin.trust_remote_code,
    )
