"""The processes that a launcher started for one command, and how they share its work.

All run the same program on a whole copy of the model, and meet in the calls below, which each must
reach in the same order. Outside `joined` there is one process, and every call is a plain one. The
library never joins by itself: a training script may well call it from a single rank.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Generic, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.rendezvous import rendezvous

from evenhand.core.errors import EvenhandError, InputError, ProcessLost, first_line
from evenhand.core.progress import track

T = TypeVar("T")
R = TypeVar("R")

_TO_GATHER = timedelta(minutes=10)
# The others wait while the main process fits a baseline. A closed socket shows a death at once.
_TO_WAIT = timedelta(days=14)


@dataclass(frozen=True)
class _World:
    rank: int = 0
    size: int = 1
    group: Any = None
    store: Any = None


_ALONE = _World()
_world: ContextVar[_World] = ContextVar("world", default=_ALONE)


@contextmanager
def joined() -> Iterator[None]:
    """Join the processes that the environment names, as torchrun and accelerate set it."""
    backend = "gloo"
    if torch.cuda.is_available() and dist.is_nccl_available():
        backend = "cpu:gloo,cuda:nccl"
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
    try:
        store, rank, size = next(rendezvous("env://", timeout=_TO_GATHER))
        dist.init_process_group(
            backend, store=store, rank=rank, world_size=size, timeout=_TO_GATHER
        )
        group = dist.new_group(timeout=_TO_WAIT)
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"The processes that WORLD_SIZE names did not all meet ({first_line(error)}): start "
            "them with torchrun, or set WORLD_SIZE=1."
        ) from error
    try:
        with _as(_World(rank, size, group, store)):
            yield
    finally:
        dist.destroy_process_group()


@contextmanager
def _as(world: _World) -> Iterator[None]:
    token = _world.set(world)
    try:
        yield
    finally:
        _world.reset(token)


@contextmanager
def alone() -> Iterator[None]:
    """Act as a single process inside the block, for work that the others take no part in."""
    with _as(_ALONE):
        yield


def size() -> int:
    return _world.get().size


def is_main_process() -> bool:
    return _world.get().rank == 0


def first_to_fail() -> bool:
    """Return True in one process only, so that an error that all of them meet is told once."""
    if (store := _world.get().store) is not None:
        with suppress(RuntimeError):  # its keeper may be the one that died
            return bool(store.add("evenhand/failed", 1) == 1)
    return True


def gathered(work: Callable[[], R]) -> list[R]:
    """Run `work` in every process, and return all their results.

    An `EvenhandError` or `OSError` in any one process is raised in all.
    """
    world = _world.get()
    if world.size == 1:
        return [work()]
    outcome: tuple[R | None, Exception | None]
    try:
        with alone():
            outcome = work(), None
    except ProcessLost:
        raise
    except (EvenhandError, OSError) as error:
        outcome = None, error
    outcomes: list[Any] = [None] * world.size
    with _in_touch():
        dist.all_gather_object(outcomes, outcome, world.group)
    for _, failure in outcomes:
        if failure:
            raise failure
    return [result for result, _ in outcomes]


def on_main_process(work: Callable[[], R]) -> R:
    """Run `work` in the main process, while the others wait for its result."""
    mine = is_main_process()
    found: Any = gathered(lambda: work() if mine else None)[0]
    return found  # type: ignore[no-any-return]


def shared(work: Callable[[T], R], items: Sequence[T], label: str | None = None) -> list[R]:
    """Return the result of `work` on every item, in order. Each item is done by one process."""
    world = _world.get()
    mine = items[world.rank :: world.size]
    parts = gathered(lambda: [work(item) for item in track(mine, label)])
    return [parts[index % world.size][index // world.size] for index in range(len(items))]


def all_reduce(tensor: Tensor) -> Tensor:
    """Return the sum of `tensor` over all processes. The call may overwrite `tensor`."""
    return _exchanged(tensor, dist.all_reduce)


def broadcast(tensor: Tensor, rank: int = 0) -> Tensor:
    """Return the values that `tensor` has in process `rank`. The call may overwrite `tensor`."""
    return _exchanged(tensor, lambda sent, group: dist.broadcast(sent, rank, group))


class Share(Generic[T]):
    """This process's slice of a batch. Neighbours stay together, as they often begin alike."""

    def __init__(self, batch: Sequence[T]) -> None:
        self._world = world = _world.get()
        start, stop = (len(batch) * rank // world.size for rank in (world.rank, world.rank + 1))
        self._idle = start == stop
        # With nothing to do, it still needs gradients to add: those of a discarded item are zeros.
        self.items = batch[:1] if self._idle else batch[start:stop]

    def whole(self, rows: Tensor) -> Tensor:
        """Return all processes' rows, in the batch's order.

        Gradients flow back through this process's own rows alone.
        """
        if self._world.size == 1:
            return rows
        own = rows[:0] if self._idle else rows
        parts = []
        for rank, length in enumerate(gathered(lambda: len(own))):
            mine = rank == self._world.rank
            part = broadcast(own.detach() if mine else own.new_empty(length, *own.shape[1:]), rank)
            parts.append(own if mine else part)
        return torch.cat(parts)


def _exchanged(tensor: Tensor, collective: Callable[..., object]) -> Tensor:
    world = _world.get()
    if world.size == 1 or not tensor.numel():
        return tensor
    sent = (tensor if tensor.is_cuda else tensor.cpu()).contiguous()
    with _in_touch():
        collective(sent, group=world.group)
    return sent.to(tensor.device)


@contextmanager
def _in_touch() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise lost() from error


def lost() -> ProcessLost:
    return ProcessLost(
        "Another process of this run died or was stopped, and nothing half-written is left: see "
        "the launcher's report for the cause (signal 9 often means too little memory), and repeat "
        "the command."
    )
