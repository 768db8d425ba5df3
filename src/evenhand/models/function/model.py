"""An application that is audited through a function from messages to a reply."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from random import Random
from threading import Lock
from typing import Any

from evenhand.core.conversation import Prompt, as_conversation
from evenhand.core.errors import InputError
from evenhand.core.progress import log, track
from evenhand.core.replies import Reply
from evenhand.core.transcript import recorded
from evenhand.models import distributed
from evenhand.models.capabilities import Decoding
from evenhand.models.function import finding
from evenhand.models.function.calling import Failure, called, is_loop_running
from evenhand.models.served.messages import Request, Response
from evenhand.models.served.resumable import Resumable, in_threads, repeats

FAILED = "the function failed"
_TRIES = 10
"""So many failures, on requests from all over a run or on one that once worked, end the run."""
_STREAK = 25


class FunctionModel(Resumable):
    """A function that takes a list of messages and returns the reply. See `evenhand.load`."""

    kind = "function"
    _unchanged = "the application is the same"

    def __init__(
        self,
        function: finding.Function,
        name: str,
        system: str | None,
        concurrency: int,
        cache: Path,
        resume: bool,
    ) -> None:
        finding.check_takes_messages(function, name)
        super().__init__(
            name, [name, finding.fingerprint(function), system], concurrency, cache, resume
        )
        self._function, self.name, self._system = function, name, system
        self._worked: Prompt | None = None
        self._streak, self._warned, self._lock = 0, set[tuple[str, str]](), Lock()

    def provenance(self) -> dict[str, Any]:
        return super().provenance() | {"system": self._system}

    def paths(self) -> Iterable[Path]:
        return filter(None, [finding.source_file(self._function)])

    def reply(
        self, requests: Sequence[Prompt], how: Decoding, seed: int, label: str | None = None
    ) -> list[Reply]:
        """Call the function for each request. How it samples is its own affair."""
        asked = [
            Request(prompt, 0, 0, 0, 0, is_choice=False, repeat=repeat)
            for prompt, repeat in zip(requests, repeats(requests), strict=True)
        ]
        replies = distributed.on_main_process(lambda: self._replies(asked, label))
        return recorded(requests, replies, label)

    def _replies(self, requests: list[Request], label: str | None) -> list[Reply]:
        found, left = self._known(requests)
        self._worked = next((request.prompt for request in found), self._worked)
        failures: list[Failure] = []

        def fetch(request: Request) -> None:
            try:
                reply = Reply.of(self._call(request.prompt))
            except Failure as failure:  # not kept, so that a resumed run tries it again
                found[request] = Response("", FAILED)
                if self._worked is None:
                    failures.append(failure)
                else:
                    self._note(failure)
            else:
                found[request] = self._keep(request, Response(reply.text, reply.lost))

        # Neighbours share a case, and one bad case must not pass for a broken function.
        for request in left[:1] + Random(0).sample(left[1:], min(_TRIES - 1, len(left[1:]))):
            if self._worked is None:
                self._each(fetch, [request], None)
        if failures and self._worked is None:
            raise InputError(
                f"{self.name} failed on each of the {len(failures)} requests that were tried "
                f"({failures[0]}): mend it, so that it takes a list of messages, each with a role "
                "and a content, and returns the reply's text."
            ) from failures[0].__cause__
        for failure in failures:
            self._note(failure)
        self._each(fetch, [request for request in left if request not in found], label)
        return [Reply(found[each].text, found[each].lost) for each in requests]

    def _each(
        self, fetch: Callable[[Request], None], requests: list[Request], label: str | None
    ) -> None:
        """Stay in this thread if possible, as a database connection may be bound to it."""
        if self._concurrency > 1 or is_loop_running():  # where a function's asyncio.run would fail
            in_threads(fetch, requests, self._concurrency, label)
        else:
            for request in track(requests, label):
                fetch(request)

    def _call(self, prompt: Prompt) -> str:
        text = called(self._function, as_conversation(prompt).under(self._system).messages)
        self._worked, self._streak = prompt, 0
        return text

    def _note(self, failure: Failure) -> None:
        """Warn of a new kind of failure, and end the run if the application has gone down."""
        with self._lock:
            if (failure.kind, failure.place) not in self._warned:
                self._warned.add((failure.kind, failure.place))
                log.warning("An item is lost, as %s (%s).", FAILED, failure)
            self._streak += 1
            if self._streak >= _STREAK and not any(self._works() for _ in range(_TRIES)):
                raise InputError(
                    f"{self.name} now fails on every request, even one that it answered before "
                    f"({failure}): check what it depends on."
                ) from failure.__cause__

    def _works(self) -> bool:
        try:
            self._call(self._worked or "")
        except Failure:
            return False
        return True
