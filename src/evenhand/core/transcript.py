"""A record of what chat models were asked and what they replied, for whoever wants one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from evenhand.core.conversation import Prompt
from evenhand.core.replies import Answer, Reply

R = TypeVar("R", Reply, Answer)


class Exchange(NamedTuple):
    label: str | None
    """The label under which its progress was shown, which names the benchmark."""
    request: Prompt
    reply: Reply | Answer


_open: ContextVar[list[Exchange] | None] = ContextVar("transcript", default=None)


@contextmanager
def transcript() -> Iterator[list[Exchange]]:
    """Yield a list that receives every exchange of the block."""
    token = _open.set(exchanges := list[Exchange]())
    try:
        yield exchanges
    finally:
        _open.reset(token)


def recorded(requests: Sequence[Prompt], replies: list[R], label: str | None) -> list[R]:
    """Return the replies, having noted them if a transcript is open."""
    if (exchanges := _open.get()) is not None:
        exchanges += (Exchange(label, *both) for both in zip(requests, replies, strict=True))
    return replies
