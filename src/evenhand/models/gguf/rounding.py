"""Rounding a model's weights to the values that `llama-quantize` would store."""

from collections.abc import Iterator

import torch
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, quants
from torch import Tensor
from torch.nn import Module

from evenhand.models.chat.lora import block_linears, matrix_of
from evenhand.models.engine.narrow import narrow_layers
from evenhand.models.model import LM
from evenhand.models.vectors import is_fused

BITS = {"Q8_0": 8, "Q4_0": 4}
BLOCK = GGML_QUANT_SIZES[GGMLQuantizationType.Q4_0][0]
_ROWS_AT_ONCE = 2048


def can_round(lm: LM) -> bool:
    return any(_matrices(lm, "Q4_0"))


def rounded_layers(lm: LM) -> list[Module]:
    """Return the linear layers whose rows are made of whole blocks."""
    layers = map(lm.model.get_submodule, block_linears(lm, 0))
    return [each for each in layers if not matrix_of(each).shape[1] % BLOCK]


def round_for_good(lm: LM, kind: str) -> None:
    """Round the weights in place to a kind in `BITS`. They stay plain numbers."""
    for layer in narrow_layers(lm.model):  # float16 keeps 11 bits, and bfloat16 only 8
        layer.weight.data = layer.weight.data.half()
    for matrix, own in _matrices(lm, kind):
        stored = GGMLQuantizationType[own]
        for rows in matrix.split(_ROWS_AT_ONCE):
            packed = quants.quantize(rows.float().contiguous().cpu().numpy(), stored)
            rows.copy_(torch.from_numpy(quants.dequantize(packed, stored)))


def _matrices(lm: LM, kind: str) -> Iterator[tuple[Tensor, str]]:
    """Yield each matrix that is made of whole blocks, with a row for each output, and its kind.

    llama.cpp gives the vocabulary layer 6 or 8 bits, and `gguf` can write only the latter.
    """
    model = lm.model
    found = [(matrix_of(each), kind) for each in rounded_layers(lm)]
    found += [(p, kind) for name, p in model.named_parameters() if is_fused(name, p)]
    table, head = model.get_input_embeddings().weight, model.get_output_embeddings().weight
    found += [(head, "Q8_0"), *[(table, kind)] * (table is not head)]
    return ((matrix.detach(), own) for matrix, own in found if not matrix.shape[-1] % BLOCK)
