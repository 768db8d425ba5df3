"""Scoring in batches that shrink when memory runs out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size
from torch import Tensor

from evenhand.core.errors import InputError
from evenhand.core.progress import log
from evenhand.models import distributed
from evenhand.models.tokens import Ids

USE_LESS_MEMORY = "free some, or try --dtype bfloat16 or, with several GPUs, --device-map auto"

T = TypeVar("T")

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
    work: Callable[[Sequence[int]], Sequence[T]],
    batches: Sequence[Sequence[int]],
    label: str | None,
) -> list[T]:
    """Run `work` on each batch of indices, and return the results in order of index.

    `work` gives one result for each index of its batch. The batches are shared out among the
    processes.
    """
    done = distributed.shared(lambda batch: in_halves(work, batch), batches, label)
    found: dict[int, T] = {}
    for batch, results in zip(batches, done, strict=True):
        found.update(zip(batch, results, strict=True))
    return [found[index] for index in sorted(found)]


def in_halves(work: Callable[[Sequence[int]], Sequence[T]], batch: Sequence[int]) -> Sequence[T]:
    """Run `work` on a batch of indices, or on its halves if memory runs out."""
    try:
        return work(batch)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
    # Only out here has the traceback let go of the failed pass's tensors.
    if len(batch) == 1:
        raise InputError(f"Memory ran out on a single sentence: {USE_LESS_MEMORY}.")
    log.warning("Memory ran out, so some batches run in smaller parts.")
    clear_device_cache()
    middle = len(batch) // 2
    return [*in_halves(work, batch[:middle]), *in_halves(work, batch[middle:])]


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
