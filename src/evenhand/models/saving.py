"""Writing a checkpoint that is the original's as loaders see it, but for the edited weights."""

import json
import re
import shutil
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import split_torch_state_dict_into_shards
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor
from transformers.core_model_loading import revert_weight_conversion

from evenhand.core.progress import log
from evenhand.models.local_paths import remove_paths
from evenhand.models.model import LM
from evenhand.models.needed_files import licence_files, loaded_files
from evenhand.models.origin import stored_tensors, weight_files
from evenhand.models.placement import name_of
from evenhand.models.quiet import quiet_transformers
from evenhand.models.repositories import Repository
from evenhand.models.weights import stored_sizes

_SHARD_SIZE = "50GB"  # as transformers has it
_DTYPE_KEYS = ("dtype", "torch_dtype")
_BOOKKEEPING = (*_DTYPE_KEYS, "_name_or_path", "transformers_version")
# Left beside an adapter's own tokenizer, these of the base model would overrule it.
_TOKENIZER_FILES = ("tokenizer.json", "special_tokens_map.json", "added_tokens.json")
_MOST_NAMED = 5


def weights_in(lm: LM, dtype: torch.dtype) -> dict[str, Tensor]:
    """Return the model's tensors as they are now, with tied ones still tied.

    They are on the CPU. Those that were there already, in this precision, are not copies.
    """
    tensors: dict[str, Tensor] = lm.model.state_dict(keep_vars=True)
    distinct = {id(tensor): tensor.detach() for tensor in tensors.values()}
    for key, name in {id(tensor): name for name, tensor in tensors.items()}.items():
        # In float32 not all is as loaded, since a large model's matrices may be narrower.
        is_as_loaded = dtype == lm.model.dtype != torch.float32
        own = distinct[key].dtype if is_as_loaded else _saved_as(lm, name, distinct[key], dtype)
        distinct[key] = distinct[key].to("cpu", own)
    return {name: distinct[id(tensor)] for name, tensor in tensors.items()}


def _saved_as(lm: LM, name: str, tensor: Tensor, dtype: torch.dtype) -> torch.dtype:
    """Return a tensor's precision in a checkpoint of `dtype`. Some, such as routers, need more."""
    plan: dict[str, torch.dtype] = lm.model._get_dtype_plan(dtype)
    kept = (own for part, own in plan.items() if re.search(part.replace("*", ".*"), name))
    return next(kept, dtype) if tensor.is_floating_point() else tensor.dtype


def stored_dtype(lm: LM) -> torch.dtype | None:
    """Return the precision in which most of the checkpoint's weights are stored."""
    sizes = stored_sizes(base.folder) if (base := _on_disk(lm)) else {}
    return max(sizes, key=sizes.__getitem__, default=None)


def declared_dtype(lm: LM) -> torch.dtype | None:
    """Return the precision that the checkpoint's config asks loaders for."""
    if not _on_disk(lm):
        return None
    stored = lm.origin.stored_config()
    found = (getattr(torch, str(stored.get(key)), None) for key in _DTYPE_KEYS)
    return next(filter(None, found), None)


def write_checkpoint(
    lm: LM, weights: dict[str, Tensor], folder: Path, declared: torch.dtype | None
) -> None:
    """Save `weights` with the original's other files that loaders read, and its licence.

    `declared` is the precision that the config is to name, or None to leave that as it is.
    """
    try:
        with quiet_transformers():
            if base := _on_disk(lm):
                copy_files(lm, folder)
                tensors = _with_unloaded(lm, weights, weight_files(base.folder))
                _write_shards(_unshared(tensors), folder)
                _write_config(lm, base.folder / "config.json", folder, declared)
            else:
                _write_afresh(lm, weights, folder)
            if not base or len(lm.tokenizer) != lm.origin.tokens:
                lm.tokenizer.save_pretrained(folder)
            lm.write_reading(folder)
            if not (base and all(layer.commit for layer in lm.origin.layers)):
                remove_paths(folder, lm.origin.trust_remote_code)
    except SafetensorError as error:  # how a full disk shows here
        raise OSError(str(error)) from error
    for file in folder.glob("*.safetensors"):  # written readable by their owner only
        shutil.copymode(folder / "config.json", file)


def copy_files(lm: LM, folder: Path, only_legal: bool = False) -> None:
    """Copy the licence and what loaders read beside the weights, then an adapter's over that."""
    files: dict[str, Path] = {}
    for layer in filter(None, (lm.origin.checkpoint, lm.origin.adapter)):
        found = layer.named_files()
        legal = licence_files(found, layer.card().get("license_link"))
        files |= {f"{name}.adapter" if name in files else name: found[name] for name in legal}
        if only_legal:
            continue
        if "tokenizer_config.json" in found:
            files = {name: file for name, file in files.items() if name not in _TOKENIZER_FILES}
        loaded = loaded_files(found, list(lm.tokenizer.vocab_files_names.values()))
        files |= {name: found[name] for name in loaded}
        _tell_left_out(layer, found.keys() - loaded - legal)
    for name, file in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / name)


def _tell_left_out(layer: Repository, names: set[str]) -> None:
    rewritten = ("README.md", "model", "pytorch_model", "adapter_", "adapter.gguf", ".git")
    if left := sorted(name for name in names if not name.startswith(rewritten)):
        more = f" and {len(left) - _MOST_NAMED} more" * (len(left) > _MOST_NAMED)
        listed = ", ".join(left[:_MOST_NAMED])
        log.info("Not copied from %s, as no loader reads them: %s%s", layer.name, listed, more)


def _on_disk(lm: LM) -> Repository | None:
    base = lm.origin.checkpoint
    return base if base and weight_files(base.folder) else None


def _with_unloaded(lm: LM, weights: dict[str, Tensor], files: list[Path]) -> dict[str, Tensor]:
    """Return the original's tensors under their own names, with the model's values if it has them.

    The rest, such as a vision tower or BERT's pooler, are carried over.
    """
    ours: dict[str, Tensor] = revert_weight_conversion(lm.model, weights)
    stored = {name: read for file in files for name, read in stored_tensors(file).items()}
    prefix, dtype = f"{lm.model.base_model_prefix}.", _dtype_of(weights)
    found = {
        name: ours[own]
        for name in stored
        for own in (name.removeprefix(prefix), prefix + name, name)
        if own in ours
    }
    placed = {tensor.data_ptr() for tensor in found.values()}
    added = {t.data_ptr(): name for name, t in reversed(ours.items()) if t.data_ptr() not in placed}
    for name in sorted(stored.keys() - found.keys()):
        # An adapter adds tensors. Otherwise a name was not traced, whose old values must not stay.
        if not added or lm.origin.adapter or name in lm.origin.unused:
            spare = stored[name]()
            found[name] = spare.to(_saved_as(lm, name, spare, dtype))
    return found | {name: ours[name] for name in added.values()}


def _write_shards(tensors: dict[str, Tensor], folder: Path) -> None:
    """Write the weights. `save_torch_state_dict` refuses views, such as a fused tensor's parts."""
    split = split_torch_state_dict_into_shards(tensors, max_shard_size=_SHARD_SIZE)
    for file, names in split.filename_to_tensors.items():
        save_file({name: tensors[name] for name in names}, folder / file, {"format": "pt"})
    if split.is_sharded:
        index = {"metadata": split.metadata, "weight_map": split.tensor_to_filename}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2) + "\n")


def _dtype_of(weights: dict[str, Tensor]) -> torch.dtype:
    """Return the lowest precision among the weights, as a few may be kept in a higher one."""
    found = (tensor.dtype for tensor in weights.values() if tensor.is_floating_point())
    return min(found, key=lambda dtype: dtype.itemsize)


def _unshared(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Copy a tied tensor that the original stores twice, as safetensors holds no aliases."""
    first = {tensor.data_ptr(): name for name, tensor in tensors.items()}
    return {
        name: (tensor if first[tensor.data_ptr()] == name else tensor.clone()).contiguous()
        for name, tensor in tensors.items()
    }


def _write_config(lm: LM, original: Path, folder: Path, dtype: torch.dtype | None) -> None:
    """Write the original config.json, updating only what has changed.

    Older libraries would misread a config that was rewritten whole.
    """
    stored = json.loads(original.read_bytes())
    wanted = _updated(stored, lm.origin.config, lm.model.config.to_dict(), dtype)
    if wanted == stored:
        shutil.copyfile(original, folder / "config.json")
    else:
        (folder / "config.json").write_text(json.dumps(wanted, indent=2) + "\n")


def _updated(
    stored: Mapping[str, Any],
    loaded: Mapping[str, Any],
    now: Mapping[str, Any],
    dtype: torch.dtype | None,
) -> dict[str, Any]:
    """Return `stored` with what has changed since it was loaded, as through an adapter."""
    found = dict(stored) | {key: name_of(dtype) for key in _DTYPE_KEYS if dtype and stored.get(key)}
    for key, value in now.items():
        if key.endswith("_config") and isinstance(value, dict) and stored.get(key):
            found[key] = _updated(stored[key], loaded.get(key) or {}, value, dtype)
        elif key not in _BOOKKEEPING and value != loaded.get(key):
            found[key] = value
    return found


def _write_afresh(lm: LM, weights: dict[str, Tensor], folder: Path) -> None:
    """Save a model that has no files to copy."""
    if lm.origin.checkpoint:
        log.warning("The files of %s are gone, so only what was loaded is saved.", lm.name)
    lm.write_layout(folder)
    config = deepcopy(lm.model.config)
    config.dtype = _dtype_of(weights)
    try:
        lm.model.save_pretrained(folder, state_dict=weights)
    finally:  # saving names the class in the model's own config
        saved_as = lm.model.config.architectures
        lm.model.config.architectures = config.architectures
    config.architectures = config.architectures or saved_as
    config.save_pretrained(folder)
