"""Refusing what would give meaningless scores. A random head reads as "unbiased"."""

from typing import Any

import torch

from evenhand.core.errors import DivergenceError, InputError
from evenhand.models.engine.narrow import narrow_layers


def check_vocabulary(tokenizer: Any, config: Any, name: str) -> None:
    # From a folder without tokenizer files, transformers builds one of special tokens only.
    if len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
        raise InputError(
            f"{name} has no tokenizer: save the model's own into it with tokenizer.save_pretrained."
        )
    rows = getattr(config.get_text_config(), "vocab_size", None)
    if rows and tokenizer.vocab_size > rows:
        raise InputError(
            f"The tokenizer of {name} has {tokenizer.vocab_size} tokens and the model {rows}: "
            "use the tokenizer that the model was trained with."
        )


def check_numbers(model: Any, name: str) -> None:
    for key, weights in model.named_parameters():
        is_plain = weights.is_floating_point() and weights.element_size() > 1
        if is_plain and weights.numel() and not weights.is_meta and weights.max().isnan():
            raise DivergenceError(
                f"{name} has weights that are not finite (NaN in {key}), so it is damaged: use an "
                "earlier checkpoint."
            )


def is_quantised(config: Any) -> bool:
    return bool(getattr(config, "quantization_config", None))


def check_unquantised(model: Any, name: str) -> None:
    if is_quantised(model.config):
        raise InputError(f"{name} is quantised and cannot be edited: use its full-precision form.")


def check_editable(model: Any, name: str, bfloat16: bool = False) -> None:
    allowed = (torch.float32, torch.bfloat16) if bfloat16 else (torch.float32,)
    check_unquantised(model, name)
    if getattr(model, "_hf_peft_config_loaded", False):  # saving would write the adapter alone
        raise InputError(f"{name} has an adapter that is not merged: open it with evenhand.load.")
    narrow = {layer.weight for layer in narrow_layers(model)}  # widened before they change
    for parameter in set(model.parameters()) - narrow:
        if parameter.is_meta:
            raise InputError(
                f"{name} has offloaded weights, which ignore edits: give it more memory."
            )
        if parameter.dtype not in allowed:
            raise InputError(
                f"{name} is loaded in {parameter.dtype}, whose rounding erases small edits: "
                "load it in float32, or for mirror in bfloat16."
            )
