"""How a model counts the positions of its input."""

from typing import Any

import torch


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
