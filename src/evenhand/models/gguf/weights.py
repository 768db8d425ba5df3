"""The weights in a GGUF file, unpacked into a transformers model."""

from contextlib import redirect_stderr
from io import StringIO
from tempfile import TemporaryDirectory
from typing import Any

from transformers import AutoModelForCausalLM, GgufConfig

from evenhand.core.errors import InputError
from evenhand.models.gguf.file import ASK_A_SERVER, GgufFile
from evenhand.models.placement import Placement


def model_of(file: GgufFile, config: Any, place: Placement) -> Any:
    """Return the model with the file's rounded values, as plain numbers that can take a LoRA."""
    loader: Any = AutoModelForCausalLM
    # The folder is empty as for the tokenizer. The progress bar here obeys none of the settings.
    with TemporaryDirectory() as empty, redirect_stderr(StringIO()):
        model, found = loader.from_pretrained(
            empty,
            gguf_file=str(file.folder),
            config=config,
            quantization_config=GgufConfig(dequantize=True),
            dtype=place.dtype,
            device_map=place.device_map,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # refused below, by name
        )
    if lacking := sorted([*found["missing_keys"], *(key for key, *_ in found["mismatched_keys"])]):
        raise InputError(
            f"{file.name} does not hold {lacking[0]} as transformers expects it, so its scores "
            f"would be random: use its checkpoint, or {ASK_A_SERVER}."
        )
    model.name_or_path = model.config.name_or_path = file.name
    return model if place.device_map else model.to(place.device)
