"""BERT's next-sentence head, on top of the language model's own layers."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
import transformers

from evenhand.models.engine import kernels
from evenhand.models.engine.batches import over_batches, padded
from evenhand.models.model import LM
from evenhand.models.origin import stored_tensors, weight_files
from evenhand.models.tokens import Ids, Query

_IS_NEXT = 0
_HAVE_THE_HEAD = transformers.MODEL_FOR_NEXT_SENTENCE_PREDICTION_MAPPING


def next_sentence_model(lm: LM) -> Any | None:
    """Return a next-sentence model, or None unless the checkpoint holds a trained head.

    It shares its layers with `lm`, so edits show in it.
    """
    config = lm.model.config
    if lm.tokens.causal or type(config) not in _HAVE_THE_HEAD:
        return None
    with torch.device("meta"):
        model = transformers.AutoModelForNextSentencePrediction.from_config(deepcopy(config))
    model.eval()
    for name, layers in lm.model.base_model.named_children():
        setattr(model.base_model, name, layers)
    missing = [name for name, parameter in model.named_parameters() if parameter.is_meta]
    files = weight_files(lm.origin.checkpoint.folder) if lm.origin.checkpoint else []
    spare = {name: read for file in files for name, read in stored_tensors(file).items()}
    if not spare.keys() >= set(missing):
        return None
    # Under a device map, the pooler is fed by the last layer.
    *_, last = lm.model.base_model.parameters()
    device = lm.device if last.is_meta else last.device
    head = {name: spare[name]().to(device, lm.model.dtype) for name in missing}
    model.load_state_dict(head, strict=False, assign=True)
    return model


def follows(lm: LM, model: Any, pairs: Sequence[tuple[Ids, Ids]], label: str) -> list[float]:
    """Return the probability that each pair's second sentence follows its first.

    The pairs are those that `Tokens.segments` returns.
    """

    def scored(batch: Sequence[int]) -> list[float]:
        inputs = padded([pairs[index][0] for index in batch], lm.tokens.padding_id).inputs
        segments = padded([pairs[index][1] for index in batch], 0).inputs["input_ids"]
        inputs = {
            key: v.to(lm.device) for key, v in (inputs | {"token_type_ids": segments}).items()
        }
        with torch.no_grad(), kernels.fast_products(), lm.forward.mode(training=False):
            logits = model(**inputs, return_dict=True).logits
        # In float64, or sure answers all round to 1 and tie.
        return list(logits.cpu().double().softmax(-1)[:, _IS_NEXT].tolist())

    return over_batches(scored, lm.forward.batches([Query(ids, ()) for ids, _ in pairs]), label)
