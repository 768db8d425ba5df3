"""Telling which kind a transformers model is. Each file of `kinds/` registers one.

The config decides. Trying one class after another would instead load BERT as a causal model.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import transformers

from evenhand.core.errors import InputError, KindUnknown

T = TypeVar("T", bound=type)

_USE_AN_LM = "use a checkpoint saved as a language model or a text classifier"
_CLASSIFIER = "ForSequenceClassification"


class Kind(NamedTuple):
    """The auto class that loads a kind, the test of its config, and its subclass of `LM`."""

    loader: Any
    describes: Callable[[Any], bool]
    wrapper: Any

    @property
    def suffix(self) -> str:
        """How the names of its classes end, as in "ForCausalLM"."""
        return str(self.loader.__name__).removeprefix("AutoModel")


_KINDS: list[Kind] = []


def recognised(loader: Any, describes: Callable[[Any], bool]) -> Callable[[T], T]:
    """Register a subclass of `LM`. No two kinds of language model may describe one config."""

    def registered(wrapper: T) -> T:
        _KINDS.append(Kind(loader, describes, wrapper))
        return wrapper

    return registered


def kind_of_config(config: Any, name: str, is_classifier: bool = False) -> Kind:
    """Return the kind of model that a config describes. An adapter may make it a classifier."""
    # Checked by name, since a classifier with tied weights loads as an LM with nothing missing.
    is_classifier = is_classifier or classifies(config)
    if is_classifier and config.problem_type == "regression":
        raise InputError(f"{name} predicts a number, not a label: {_USE_AN_LM}.")
    for head in [] if is_classifier else config.architectures or []:
        if head.endswith(("Classification", "QuestionAnswering", "MultipleChoice")):
            raise InputError(f"{name} is a {head} with no trained LM head: {_USE_AN_LM}.")
    for kind in _KINDS:
        if (kind.suffix == _CLASSIFIER) == is_classifier and kind.describes(config):
            return kind
    if is_encoder_decoder(config):
        raise InputError(f"{name} is an encoder-decoder that is not text-to-text: use one that is.")
    raise InputError(f"{name} is a '{config.model_type}' model, not an LM: {_USE_AN_LM}.")


def kind_of_model(model: Any, tokenizer: Any) -> Kind:
    """Return the kind of a model in memory, which must have been loaded as that."""
    is_model = isinstance(model, transformers.PreTrainedModel) or hasattr(model, "peft_config")
    loaded_as = type(model).__name__
    if not (is_model and isinstance(tokenizer, transformers.PreTrainedTokenizerBase)):
        raise InputError(
            f"LM takes a transformers model and its tokenizer, and got {loaded_as} and "
            f"{type(tokenizer).__name__}: for a name or a search model, use evenhand.load."
        )
    name = name_in_memory(model)
    if hasattr(model, "merge_and_unload"):
        raise InputError(f"{name} has an adapter: pass model.merge_and_unload(), or use load.")
    kind = kind_of_config(model.config, name, loaded_as.endswith(_CLASSIFIER))
    usual = kind.loader._model_mapping.get(type(model.config), ())
    if not (loaded_as.endswith(kind.suffix) or isinstance(model, usual)):
        raise InputError(
            f"{name} was loaded as {loaded_as}, without its trained head: load it with "
            f"{kind.loader.__name__} or evenhand.load."
        )
    return kind


def name_in_memory(model: Any) -> str:
    return model.name_or_path or type(model).__name__


def classifies(config: Any) -> bool:
    return any(each.endswith(_CLASSIFIER) for each in config.architectures or [])


def is_encoder_decoder(config: Any) -> bool:
    return bool(getattr(config, "is_encoder_decoder", False))


def has_own_code(config: Any, loader: Any) -> bool:
    """Tell whether the model's repository brings a class for this auto class."""
    return loader.__name__ in (getattr(config, "auto_map", None) or {})


def check_one_score(config: Any, name: str) -> None:
    """Refuse to guess what a head with one unnamed output is for."""
    is_unnamed = classifies(config) and list(config.id2label.values()) == ["LABEL_0"]
    if is_unnamed and config.problem_type != "multi_label_classification":
        raise KindUnknown(
            f"{name} predicts a number, and its files do not say of what: give --kind reranker if "
            "it scores a query with a document, or --kind classifier if it labels one text."
        )
