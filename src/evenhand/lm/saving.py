"""Writing a checkpoint that plain transformers loads in place of the original."""

import shutil
from pathlib import Path

from safetensors import SafetensorError

from evenhand.lm.loading import quiet_transformers
from evenhand.lm.model import LM

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")


def write_checkpoint(lm: LM, folder: Path) -> None:
    """Save the weights as they are now, the checkpoint's spare tensors, and the tokenizer."""
    spare = {
        name: tensor.float() if tensor.is_floating_point() else tensor
        for name, tensor in lm.origin.spare_tensors.items()
    }
    config = lm.model.config
    architectures = config.architectures
    with quiet_transformers():
        try:
            lm.model.save_pretrained(folder, state_dict=lm.model.state_dict() | spare)
        except SafetensorError as error:  # how a full disk shows here
            raise OSError(str(error)) from error
        finally:
            config.architectures = architectures
        if architectures:  # saving renames BertForPreTraining, whose tensors are all still there
            config.save_pretrained(folder)
        lm.tokenizer.save_pretrained(folder)

    # The original files, byte for byte, also open in whatever version of transformers wrote them.
    if lm.origin.folder:
        for name in {*_TOKENIZER_FILES, *lm.tokenizer.vocab_files_names.values()}:
            if (lm.origin.folder / name).is_file():
                shutil.copyfile(lm.origin.folder / name, folder / name)
    for weights in folder.glob("*.safetensors"):  # written readable by their owner only
        shutil.copymode(folder / "config.json", weights)
