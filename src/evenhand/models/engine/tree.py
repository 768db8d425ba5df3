"""Laying a causal model's sequences out as one prefix tree, with no padding and nothing twice.

The tree is one long row, so the matrix products see each distinct token once. Attention over such
a row would be dear, and is done a stretch at a time, on the cells that the stretch can see.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from evenhand.models.engine.batches import Layout
from evenhand.models.engine.packing import in_one_row
from evenhand.models.tokens import Ids

_STRETCH = 96


def as_tree(sequences: Sequence[Ids], first_position: int, device: torch.device) -> Layout:
    """Lay out the sequences in sorted order, so that a cell's descendants follow it directly."""
    cells, columns = in_one_row(ordered := sorted(set(sequences)), causal=True)
    paths = dict(zip(ordered, columns, strict=True))
    last = {cell: path[-1] for path in paths.values() for cell in path}
    tokens, positions = torch.tensor([cells]).unbind(-1)
    inputs = {
        "input_ids": tokens.contiguous(),
        "position_ids": positions + first_position,
        "attention_mask": _Mask.of(torch.tensor([*last.values()], device=device)),
    }
    return Layout(inputs, [(0, paths[ids]) for ids in sequences])


class _Mask(Tensor):
    """It travels through the model as its mask, and takes over PyTorch's attention when it is used.

    Its own values are NaN, so a family that reads them fails the trial and keeps to rows.
    """

    queries: Tensor
    """The cells of each stretch."""
    keys: Tensor
    """The cells of each stretch and their ancestors."""
    seen: Tensor
    """Which of those keys each query may see: itself and its own ancestors."""

    @classmethod
    def of(cls, last: Tensor) -> "_Mask":
        """Return the mask of a tree, given each cell's last descendant."""
        size, count = len(last), math.ceil(len(last) / _STRETCH)
        mask = last.new_full((), math.nan, dtype=torch.float32).expand(1, 1, size, size)
        mask = mask.as_subclass(cls)
        cells = torch.arange(count * math.ceil(size / count), device=last.device)
        queries = mask.queries = cells.clamp(max=size - 1).view(count, -1)
        needed = (cells[:size] <= queries[:, -1:]) & (last >= queries[:, :1])
        keys = mask.keys = (~needed).byte().argsort(stable=True)[:, : int(needed.sum(1).max())]
        own, other = queries[None, :, :, None], keys[None, :, None]
        mask.seen = (other <= own) & (own <= last[other])
        return mask

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            is_attention = func is functional.scaled_dot_product_attention
            return (_attend if is_attention else func)(*args, **(kwargs or {}))


def _attend(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: _Mask, *rest: Any, **options: Any
) -> Tensor:
    """Attend with the heads in the place of the batch, and the stretches in that of the heads."""

    def at(states: Tensor, cells: Tensor) -> Tensor:
        return states[0].index_select(1, cells.flatten()).view(states.shape[1], *cells.shape, -1)

    parts = at(query, attn_mask.queries), at(key, attn_mask.keys), at(value, attn_mask.keys)
    found = functional.scaled_dot_product_attention(*parts, attn_mask.seen, *rest, **options)
    return found.flatten(1, 2)[None, :, : query.shape[2]]
