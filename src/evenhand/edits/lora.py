"""A LoRA as an edit: its low-rank factors act beside the weights, or are merged into them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor

from evenhand.edits.weights import Vectors
from evenhand.models.chat.lora import Factors, with_product
from evenhand.models.model import LM
from evenhand.models.vectors import partition_model


def adapted(lm: LM, factors: Mapping[str, Factors]) -> ExitStack:
    """Add each layer's low-rank product to its output, until the result's `with` block ends.

    No weight changes, so a model in bfloat16 does not round the edit away.
    """
    with ExitStack() as hooks:
        for name, both in factors.items():
            layer = lm.model.get_submodule(name)
            down, up = (factor.to(layer.weight.device, torch.float32) for factor in both)
            hooks.enter_context(layer.register_forward_hook(partial(_with_product, down, up)))
        return hooks.pop_all()


def _with_product(
    down: Tensor, up: Tensor, layer: torch.nn.Module, inputs: tuple[Tensor], output: Tensor
) -> Tensor:
    return with_product(Factors(down, up), inputs[0], output)


def merged(lm: LM, factors: Mapping[str, Factors]) -> Iterator[Vectors]:
    """Yield the layers' present weights with their changes added, one layer at a time."""
    cuts = {cut.name: cut for cut in partition_model(lm, "input")} if factors else {}
    for name, (down, up) in factors.items():
        if up.any():
            cut = cuts[f"{name}.weight"]
            old = Vectors.read(lm, cut, torch.arange(cut.count))
            values = old.values.addmm_(up.to(old.values), down.to(old.values))
            yield Vectors(cut, old.indices, values.cpu())


def stacked(loras: Sequence[Mapping[str, Factors]]) -> dict[str, Factors]:
    """Return the one LoRA that is the sum of several. All its layers have the same rank."""
    found = {}
    for name, like in {name: both for lora in loras for name, both in lora.items()}.items():
        parts = []
        for lora in filter(None, loras):
            rank = len(next(iter(lora.values())).down)
            down, up = (
                like.down.new_zeros(rank, like.down.shape[1]),
                like.up.new_zeros(len(like.up), rank),
            )
            parts.append(lora.get(name, Factors(down, up)))
        downs, ups = zip(*parts, strict=True)
        found[name] = Factors(torch.cat(downs), torch.cat(ups, 1))
    return found
