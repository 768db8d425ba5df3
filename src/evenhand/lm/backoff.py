"""Scoring in batches that shrink when memory runs out."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size

from evenhand.core.errors import InputError
from evenhand.core.progress import log
from evenhand.lm import team

R = TypeVar("R")

USE_LESS_MEMORY = "free some, or try --dtype bfloat16 or, with several GPUs, --device-map auto"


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
    """`work` gives a result for each index of a batch. They are returned in order of index.

    The batches are shared out among the processes.
    """
    done = team.shared(lambda batch: _in_halves(work, batch), batches, label)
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
