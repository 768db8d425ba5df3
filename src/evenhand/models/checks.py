"""Refusing what would give meaningless scores. A random head reads as "unbiased"."""

from typing import Any, Literal

import torch
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
)

from evenhand.core.errors import DivergenceError, InputError, KindUnknown

Kind = Literal["masked", "causal", "classifier"]

_USE_AN_LM = "use a checkpoint saved as a masked or causal language model, or a text classifier"
_CLASSIFIER = "ForSequenceClassification"


def kind_of_config(config: Any, name: str) -> Kind:
    """Return the kind of model that a config describes.

    Trying one class after another would instead load BERT as a causal model.
    """
    if getattr(config, "is_encoder_decoder", False):
        raise InputError(f"{name} is an encoder-decoder, which is not supported: {_USE_AN_LM}.")
    architectures = config.architectures or []
    # Checked by name, since a classifier with tied weights loads as an LM with nothing missing.
    for architecture in architectures:
        if architecture.endswith(_CLASSIFIER):
            _check_labels(config, name)
            return "classifier"
        if architecture.endswith(("Classification", "QuestionAnswering", "MultipleChoice")):
            raise InputError(f"{name} is a {architecture} with no trained LM head: {_USE_AN_LM}.")
    remote = getattr(config, "auto_map", None) or {}
    masked = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES
    decoder = getattr(config, "is_decoder", False) or getattr(config, "causal", False)
    if (masked and not decoder) or "AutoModelForMaskedLM" in remote:
        return "masked"
    if config.model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES or "AutoModelForCausalLM" in remote:
        return "causal"
    if is_wrapped(config):
        return "causal"
    raise InputError(f"{name} is a '{config.model_type}' model, not an LM: {_USE_AN_LM}.")


def is_wrapped(config: Any) -> bool:
    """Tell whether a causal model sits inside a multimodal one that has no text-only class."""
    return (
        config.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
        and config.model_type not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        and config.get_text_config() is not config
    )


def _check_labels(config: Any, name: str) -> None:
    if config.problem_type == "regression":
        raise InputError(f"{name} predicts a number, not a label: {_USE_AN_LM}.")


def kind_of_model(model: Any, name: str) -> Kind:
    if hasattr(model, "merge_and_unload"):
        raise InputError(f"{name} has an adapter: pass model.merge_and_unload(), or use load.")
    if type(model).__name__.endswith(_CLASSIFIER):
        _check_labels(model.config, name)
        return "classifier"
    kind = kind_of_config(model.config, name)
    if kind == "classifier":
        raise InputError(
            f"{name} is a classifier that was loaded as {type(model).__name__}, with no trained "
            f"LM head: load it with AutoModel{_CLASSIFIER} or evenhand.load."
        )
    names = (
        MODEL_FOR_MASKED_LM_MAPPING_NAMES if kind == "masked" else MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    )
    names = MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES if is_wrapped(model.config) else names
    classes = [cls.__name__ for cls in type(model).__mro__]
    suffix = "ForMaskedLM" if kind == "masked" else "ForCausalLM"
    if names.get(model.config.model_type) not in classes and not classes[0].endswith(suffix):
        raise InputError(
            f"{name} was loaded as {classes[0]}, which is not a {kind} language model: "
            f"load it with AutoModel{suffix} or evenhand.load."
        )
    return kind


def as_read(base: Kind, tokenizer: Any, wanted: str | None, name: str) -> str:
    """Return the kind that a model is read as. A causal one with a template is a chat model."""
    possible = ["chat", base] if base == "causal" and tokenizer.chat_template else [base]
    if wanted not in (None, *possible):
        has = "no chat template" if (base, wanted) == ("causal", "chat") else f"a {base} head"
        raise InputError(f"{name} has {has}, so it cannot be read as {wanted}: leave out --kind.")
    return wanted or possible[0]


def classifies(config: Any) -> bool:
    return any(each.endswith(_CLASSIFIER) for each in config.architectures or [])


def check_one_score(config: Any, name: str) -> None:
    """Refuse to guess what a head with one unnamed output is for."""
    is_unnamed = classifies(config) and list(config.id2label.values()) == ["LABEL_0"]
    if is_unnamed and config.problem_type != "multi_label_classification":
        raise KindUnknown(
            f"{name} predicts a number, and its files do not say of what: give --kind reranker if "
            "it scores a query with a document, or --kind classifier if it labels one text."
        )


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


def check_tokenizer(tokenizer: Any, config: Any, kind: Kind, name: str) -> None:
    check_vocabulary(tokenizer, config, name)
    if kind == "masked" and tokenizer.mask_token_id is None:
        raise InputError(f"The tokenizer of {name} has no mask token: use the model's own.")
    if kind == "causal" and tokenizer.bos_token_id is None and tokenizer.eos_token_id is None:
        raise InputError(f"The tokenizer of {name} has no start or end token: use the model's own.")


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
    for parameter in model.parameters():
        if parameter.is_meta:
            raise InputError(
                f"{name} has offloaded weights, which ignore edits: give it more memory."
            )
        if parameter.dtype not in allowed:
            raise InputError(
                f"{name} is loaded in {parameter.dtype}, whose rounding erases small edits: "
                "load it in float32, or for mirror in bfloat16."
            )


def token_limit(model: Any, tokenizer: Any) -> int:
    """Return the length of the longest input. Some families run past theirs without an error."""
    positions = _position_count(model)
    return int(
        min(tokenizer.model_max_length, positions - first_position(model) if positions > 0 else 1e9)
    )


def first_position(model: Any) -> int:
    """Return the position id of an input's first token.

    A position table with a padding row, such as RoBERTa's, counts from after that row.
    """
    for module in model.modules():
        is_table = isinstance(module, torch.nn.Embedding)
        if is_table and module.num_embeddings == _position_count(model):
            return 0 if module.padding_idx is None else int(module.padding_idx) + 1
    return 0


def _position_count(model: Any) -> int:
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
