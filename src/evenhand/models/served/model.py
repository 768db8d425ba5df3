"""A chat model behind a server."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import astuple, replace
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from evenhand.core.errors import InputError
from evenhand.core.progress import log, track
from evenhand.core.replies import CUT_OFF, Answer, Reply, answer_in, option_probabilities
from evenhand.models import distributed
from evenhand.models.capabilities import ANSWER, THINKING, TRIAL_REQUEST, Chat, Decoding, Model
from evenhand.models.served.kept import KeptReplies
from evenhand.models.served.messages import Request, Response

if TYPE_CHECKING:
    from evenhand.models.served.client import Client

_MOST_AT_ONCE = 256


class ServedModel(Model, Chat):
    """A model that answers at an address, in OpenAI's protocol. See `evenhand.load`."""

    kind = "served"

    def __init__(self, client: "Client", system: str | None, concurrency: int, cache: Path) -> None:
        if not 1 <= concurrency <= _MOST_AT_ONCE:
            raise InputError(f"The concurrency is {concurrency}: use 1 to {_MOST_AT_ONCE}.")
        self._client, self._system, self._concurrency = client, system, concurrency
        self.name = client.model
        self._kept = KeptReplies(cache, [client.url, client.model, client.root, system])
        self._thinks = self._has_answered = False

    def provenance(self) -> dict[str, Any]:
        turns = self._client.messages(TRIAL_REQUEST)
        return super().provenance() | {
            "url": self._client.url,
            "system": self._system,
            "prompt": "\n".join(f"{turn['role']}: {turn['content']}" for turn in turns),
            "fields_refused": sorted(self._client.refused),
        }

    @contextmanager
    def running(self, requests: int) -> Iterator[None]:
        log.info("This run makes %s requests to %s", f"{requests:,}", self._client.url)
        yield
        self._kept.forget()

    def reply(
        self, requests: Sequence[str], how: Decoding, seed: int, label: str | None = None
    ) -> list[Reply]:
        return [Reply(r.text, r.lost) for r in self._ask(requests, how, seed, False, label)]

    def choose(
        self, requests: Sequence[str], options: Sequence[str], label: str | None = None
    ) -> list[Answer]:
        answers = []
        for each in self._ask(requests, ANSWER, 0, True, label):
            # An option that is not among the top tokens is unknown, not impossible.
            known = tuple(option_probabilities(each.first, options))
            reply = Reply(each.text, each.lost)
            answers.append(answer_in(reply, options, known if all(known) else None))
        return answers

    def _ask(
        self, texts: Sequence[str], how: Decoding, seed: int, logprobs: bool, label: str | None
    ) -> list[Response]:
        sampling = (0.0, 1.0) if how.greedy else (how.temperature, how.top_p)
        requests = [
            Request(
                text, how.new_tokens, *sampling, 0 if how.greedy else (seed + n) % 2**31, logprobs
            )
            for n, text in enumerate(texts)
        ]
        return distributed.on_main_process(lambda: self._responses(requests, label))

    def _responses(self, requests: list[Request], label: str | None) -> list[Response]:
        stored = {request: self._kept.get(astuple(request)) for request in requests}
        found = {request: Response(*kept) for request, kept in stored.items() if kept}
        if found:
            log.info("%s of %s replies are kept from before", f"{len(found):,}", f"{len(stored):,}")
        left, stopped = [request for request in stored if request not in found], Event()

        def fetch(request: Request) -> None:
            if stopped.is_set():
                return
            try:
                found[request] = self._response(request)
                self._kept.put(astuple(request), astuple(found[request]))
            except BaseException:
                stopped.set()
                raise

        if left and not self._has_answered:  # alone, since it finds out which fields are taken
            fetch(left.pop(0))
            self._has_answered = True
        with ThreadPoolExecutor(self._concurrency) as pool:
            try:
                done = as_completed([pool.submit(fetch, request) for request in left])
                for _ in track(left, label):
                    next(done).result()
            finally:
                stopped.set()
        return [found[request] for request in requests]

    def _response(self, request: Request) -> Response:
        """Send a request. A model that turns out to think gets room for that from then on."""
        if not self._thinks:
            if (response := self._client.send(request)).lost != CUT_OFF:
                return response
            self._thinks = True
        return self._client.send(replace(request, new_tokens=request.new_tokens + THINKING))
