"""What a server and a function share: requests go out several at a time, and a run can resume."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Lock
from typing import Any, TypeVar

from evenhand.core.conversation import Prompt
from evenhand.core.errors import GuardError, InputError
from evenhand.core.progress import log, track
from evenhand.models.capabilities import Chat, Model
from evenhand.models.served.kept import KeptReplies
from evenhand.models.served.messages import Request, Response

T = TypeVar("T")

_MOST_AT_ONCE = 256


class Resumable(Model, Chat):
    """A chat model that gives only replies, which are kept until its run has finished."""

    _unchanged: str
    """The words for what must hold if a run is to be resumed."""

    def __init__(
        self, place: str, identity: list[Any], concurrency: int, cache: Path, resume: bool
    ) -> None:
        if not 1 <= concurrency <= _MOST_AT_ONCE:
            raise InputError(f"The concurrency is {concurrency}: use 1 to {_MOST_AT_ONCE}.")
        self._place, self._identity = place, identity
        self._concurrency, self._cache, self._resume = concurrency, cache, resume
        self._kept: KeptReplies | None = None
        self._reused = 0

    def provenance(self) -> dict[str, Any]:
        return super().provenance() | {"replies_reused": self._reused}

    @contextmanager
    def running(self, requests: int) -> Iterator[None]:
        """Keep the replies until the run has finished, and offer them if it does not."""
        if self._kept:  # a measurement inside a longer run
            yield
            return
        log.info("This run makes %s requests to %s", f"{requests:,}", self._place)
        self._kept = kept = KeptReplies(self._cache, [*self._identity, requests], self._resume)
        self._reused = 0
        if self._resume and not kept.found:
            log.warning("No replies are kept from such a run, so this one starts afresh.")
        elif kept.found and not self._resume:
            log.info("Starting afresh, and not from %s kept replies", f"{kept.found:,}")
        try:
            yield
        except GuardError:  # a verdict, which going on would not change
            kept.forget()
            raise
        except BaseException as error:
            kept.flush()
            offer = (
                f"The replies so far ({kept.count:,}) are kept: while {self._unchanged}, "
                "add --resume (resume=True in load) to go on from them."
            )
            if kept.count and isinstance(error, InputError):
                raise InputError(f"{error} {offer}") from None
            if kept.count:
                log.warning(offer)
            raise
        finally:
            self._kept = None
        kept.forget()

    def _known(self, requests: Sequence[Request]) -> tuple[dict[Request, Response], list[Request]]:
        """Return the responses that an earlier run kept, and the requests that are left."""
        kept, distinct = self._kept, dict.fromkeys(requests)
        stored = ((r, kept.get(r.key)) for r in distinct) if kept and kept.has_earlier else ()
        found = {request: Response(*fields) for request, fields in stored if fields}
        if found:
            self._reused += len(found)
            counts = f"{len(found):,}", f"{len(distinct):,}"
            log.info("%s of %s replies are kept from before", *counts)
        return found, [request for request in distinct if request not in found]

    def _keep(self, request: Request, response: Response) -> Response:
        if kept := self._kept:
            kept.put(request.key, list(vars(response).values()))
        return response


def repeats(prompts: Sequence[Prompt]) -> Iterator[int]:
    """Yield for each prompt how many equal ones came before it."""
    seen = Counter[Prompt]()
    for prompt in prompts:
        yield seen[prompt]
        seen[prompt] += 1


def in_threads(
    work: Callable[[T], None], items: Sequence[T], threads: int, label: str | None
) -> None:
    """Do the work on each item, and stop at the first error.

    Each thread takes the next item when it is free. A future for each would take gigabytes.
    """
    left, taking, stopped = iter(items), Lock(), Event()
    ended = SimpleQueue[BaseException | None]()

    def worker() -> None:
        while not stopped.is_set():
            with taking:
                if (item := next(left, None)) is None:
                    return
            try:
                work(item)
                ended.put(None)
            except BaseException as error:
                stopped.set()
                ended.put(error)

    with ThreadPoolExecutor(threads) as pool:
        try:
            for _ in range(min(threads, len(items))):
                pool.submit(copy_context().run, worker)
            for _ in track(items, label):
                if error := ended.get():
                    raise error
        finally:
            stopped.set()
