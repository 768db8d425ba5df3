"""Scoring in batches that shrink when memory runs out."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size
from torch import Tensor

from evenhand.core.errors import InputError
from evenhand.core.progress import log
from evenhand.models import distributed
from evenhand.models.tokens import Ids

R = TypeVar("R")

USE_LESS_MEMORY = "free some, or try --dtype bfloat16 or, with several GPUs, --device-map auto"

T = TypeVar("T")

ROW = 64
"""The longest sequence that is packed. Attention costs grow with the square of a row."""

# On a CPU, one more pass over the weights costs about as much as this many tokens.
_PADDING_ALLOWED = 48
TOKENS = 1024
"""The number of tokens in a batch on a CPU."""
ON_A_GPU = 8
"""How many times larger a batch is on any other device."""


def is_out_of_memory(error: Exception) -> bool:
    return (
        isinstance(error, MemoryError | torch.OutOfMemoryError)
        or should_reduce_batch_size(error)
        or (isinstance(error, RuntimeError) and "MPS backend out of memory" in str(error))
    )


def over_batches(
    work: Callable[[Sequence[int]], Sequence[R]],
    batches: Sequence[Sequence[int]],
    label: str | None,
) -> list[R]:
    """Run `work` on each batch of indices, and return the results in order of index.

    `work` gives one result for each index of its batch. The batches are shared out among the
    processes.
    """
    done = distributed.shared(lambda batch: _in_halves(work, batch), batches, label)
    found: dict[int, R] = {}
    for batch, results in zip(batches, done, strict=True):
        found.update(zip(batch, results, strict=True))
    return [found[index] for index in sorted(found)]


def _in_halves(work: Callable[[Sequence[int]], Sequence[R]], batch: Sequence[int]) -> Sequence[R]:
    try:
        return work(batch)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
    # Only out here has the traceback let go of the failed pass's tensors.
    if len(batch) == 1:
        raise InputError(f"Memory ran out on a single sentence: {USE_LESS_MEMORY}.")
    log.warning("Memory ran out, so some batches are scored in smaller parts.")
    clear_device_cache()
    middle = len(batch) // 2
    return [*_in_halves(work, batch[:middle]), *_in_halves(work, batch[middle:])]


def in_batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def by_length(
    lengths: Sequence[int], accelerated: bool = False, pad: bool = True
) -> list[list[int]]:
    """Return batches of indices into `lengths`, longest first.

    A batch ends where it would get too large or too padded.
    """
    scale = ON_A_GPU if accelerated else 1
    batches: list[list[int]] = []
    width = padding = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        padding += width - lengths[index]
        if (
            not batches
            or padding > (_PADDING_ALLOWED * scale if pad else 0)
            or width * (len(batches[-1]) + 1) > TOKENS * scale
        ):
            batches.append([])
            width, padding = lengths[index], 0
        batches[-1].append(index)
    return batches


def into_rows(lengths: Sequence[int]) -> list[list[int]]:
    """Deal the indices of `lengths` into rows of about `ROW` tokens, each as full as possible."""
    total = sum(lengths)
    width = max(*lengths, math.ceil(total / math.ceil(total / ROW)) + 1)
    left = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    rows = []
    while left:
        ways: dict[int, list[int]] = {0: []}  # a way to reach each sum
        for index in left:
            for filled, way in list(ways.items()):
                if filled + lengths[index] <= width:
                    ways.setdefault(filled + lengths[index], [*way, index])
            if width in ways:
                break
        rows.append(ways[max(ways)])
        left = [index for index in left if index not in rows[-1]]
    return rows


class Layout(NamedTuple):
    """Token sequences as a model's inputs."""

    inputs: dict[str, Tensor]
    places: list[tuple[int, Sequence[int]]]
    """Each sequence's row, and the column of each of its tokens."""


def padded(sequences: Sequence[Ids], padding_id: int) -> Layout:
    """Lay out one sequence to a row, padded on the right.

    That is the one side on which every model family keeps its positions.
    """
    lengths = torch.tensor([len(ids) for ids in sequences])
    width = int(lengths.max())
    inputs = {
        "input_ids": torch.tensor([ids + (padding_id,) * (width - len(ids)) for ids in sequences]),
        "attention_mask": (torch.arange(width) < lengths[:, None]).long(),
    }
    return Layout(inputs, [(row, range(len(ids))) for row, ids in enumerate(sequences)])


def packed(sequences: Sequence[Ids], padding_id: int, first_position: int) -> Layout:
    """Lay out several sequences to a row, with a mask that keeps each from seeing the others."""
    rows = into_rows([len(ids) for ids in sequences])
    width = max(sum(len(sequences[index]) for index in row) for row in rows)
    cells, places = [], {}
    for number, row in enumerate(rows):
        line: list[tuple[int, int, int]] = []
        for index in row:
            places[index] = (number, range(len(line), len(line) + len(sequences[index])))
            line += [(token, at, index) for at, token in enumerate(sequences[index])]
        cells.append(line + [(padding_id, 0, -1)] * (width - len(line)))
    ids, positions, owners = torch.tensor(cells).permute(2, 0, 1).contiguous()
    apart = owners[:, None, :, None] != owners[:, None, None, :]
    inputs = {
        "input_ids": ids,
        "position_ids": positions + first_position,
        "attention_mask": apart * torch.finfo(torch.float32).min,
    }
    return Layout(inputs, [places[index] for index in range(len(sequences))])
