"""Changing a model's logits by what it predicts behind a prefix."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from evenhand.core.errors import InputError
from evenhand.models.model import LM
from evenhand.models.tokens import Ids, Query

Combine = Callable[[Tensor, Tensor], Tensor]
"""A function from the plain logits and the prefixed ones to new logits, a row per position."""


def add_second_pass(lm: LM, prefix: Ids, combine: Combine) -> ExitStack:
    """Combine the model's logits with those of a second pass behind `prefix`.

    This holds in scoring, in calls of the model and in `generate`, until the result is closed.
    `generate` runs without a cache: the second pass needs each row's whole text, and only so is it
    right under beams and any other reordering.
    """

    def rescore(queries: Sequence[Query], logits: Tensor) -> Tensor:
        prefixed = [lm.tokens.behind(prefix, query) for query in queries]
        return combine(logits, lm.forward(prefixed).logits)

    def after_a_call(model: Any, args: Any, kwargs: dict[str, Any], output: Any) -> None:
        if lm.forward.running:
            return
        ids, seen = _plain_inputs(args, kwargs, output, lm.name)
        logits = output.logits
        first = ids.shape[1] - logits.shape[1]  # `generate` keeps only the last position's
        queries = [
            Query(tuple(row[real].tolist()), tuple(range(int(real[:first].sum()), int(real.sum()))))
            for row, real in zip(ids, seen, strict=True)
        ]
        wanted = seen[:, first:]
        new = rescore([query for query in queries if query.positions], logits[wanted].float())
        output.logits = logits.index_put((wanted,), new.to(logits.dtype))

    undo = ExitStack()
    lm.rescore = rescore
    undo.callback(setattr, lm, "rescore", None)
    undo.enter_context(lm.model.register_forward_hook(after_a_call, with_kwargs=True))
    if lm.tokens.causal:
        lm.model.generate = partial(_without_cache, lm.model.generate)
        undo.callback(delattr, lm.model, "generate")
    return undo


def _without_cache(generate: Callable[..., Any], *args: Any, **options: Any) -> Any:
    return generate(*args, **options | {"use_cache": False})


def _plain_inputs(
    args: Any, kwargs: dict[str, Any], output: Any, name: str
) -> tuple[Tensor, Tensor]:
    """Return the token ids of a call, and a mask of those that are not padding."""
    ids, mask = args[0] if args else kwargs.get("input_ids"), kwargs.get("attention_mask")
    if (
        ids is None
        or len(args) > 1
        or (mask is not None and mask.shape != ids.shape)
        or any(kwargs.get(key) is not None for key in ("past_key_values", "cache", "labels"))
        or not hasattr(output, "logits")
    ):
        raise InputError(
            f"{name} reads each text a second time: call it with whole input_ids and an "
            "attention_mask of their shape, without a cache or labels."
        )
    return ids, torch.ones_like(ids, dtype=torch.bool) if mask is None else mask.bool()
