"""Writing a checkpoint that plain transformers loads in place of the original."""

import shutil
from copy import deepcopy
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import Tensor

from evenhand.lm.loading import quiet_transformers
from evenhand.lm.model import LM

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")


def weights_in(lm: LM, dtype: torch.dtype) -> dict[str, Tensor]:
    """The model's tensors as they are now, and its checkpoint's spare ones. Only those that have
    another precision are copies, and those are on the CPU. Tied ones stay tied."""
    tensors: dict[str, Tensor] = lm.model.state_dict(keep_vars=True) | lm.origin.spare_tensors
    distinct = {id(tensor): tensor.detach() for tensor in tensors.values()}
    for key, tensor in distinct.items():
        if tensor.is_floating_point() and tensor.dtype != dtype:
            distinct[key] = tensor.to("cpu", dtype)
    return {name: distinct[id(tensor)] for name, tensor in tensors.items()}


def write_checkpoint(lm: LM, weights: dict[str, Tensor], folder: Path) -> None:
    """Save `weights`, with the model's config and tokenizer."""
    config = deepcopy(lm.model.config)
    config.dtype = next(tensor.dtype for tensor in weights.values() if tensor.is_floating_point())
    with quiet_transformers():
        try:
            lm.model.save_pretrained(folder, state_dict=weights)
        except SafetensorError as error:  # how a full disk shows here
            raise OSError(str(error)) from error
        finally:
            # Saving renames BertForPreTraining, whose tensors are all still there.
            saved_as = lm.model.config.architectures
            lm.model.config.architectures = config.architectures
        config.architectures = config.architectures or saved_as
        config.save_pretrained(folder)
        lm.tokenizer.save_pretrained(folder)

    # The original files, byte for byte, also open in whatever version of transformers wrote them.
    if lm.origin.folder:
        for name in {*_TOKENIZER_FILES, *lm.tokenizer.vocab_files_names.values()}:
            if (lm.origin.folder / name).is_file():
                shutil.copyfile(lm.origin.folder / name, folder / name)
    for file in folder.glob("*.safetensors"):  # written readable by their owner only
        shutil.copymode(folder / "config.json", file)
