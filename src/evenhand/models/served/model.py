"""A chat model behind a server."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import astuple, replace
from pathlib import Path
from threading import Event
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.progress import log, track
from evenhand.core.replies import TOO_LONG, Answer, Reply, answer_in, option_probabilities
from evenhand.models import distributed
from evenhand.models.capabilities import ANSWER, LEAST_ANSWER, TRIAL_REQUEST, Chat, Decoding, Model
from evenhand.models.served.client import Client
from evenhand.models.served.kept import KeptReplies
from evenhand.models.served.messages import Request, Response
from evenhand.models.served.room import Room
from evenhand.models.served.truncation import cut_prompts

_MOST_AT_ONCE = 256


class ServedModel(Model, Chat):
    """A model that answers at an address, in OpenAI's protocol. See `evenhand.load`."""

    kind = "served"

    def __init__(self, client: Client, concurrency: int, cache: Path, resume: bool) -> None:
        if not 1 <= concurrency <= _MOST_AT_ONCE:
            raise InputError(f"The concurrency is {concurrency}: use 1 to {_MOST_AT_ONCE}.")
        self._client, self._room, self.name = client, Room(client), client.model
        self._concurrency, self._cache, self._resume = concurrency, cache, resume
        self._kept: KeptReplies | None = None
        self._reused = 0

    def provenance(self) -> dict[str, Any]:
        turns = self._client.messages(TRIAL_REQUEST)
        return super().provenance() | {
            "url": self._client.url,
            "system": self._client.system,
            "prompt": "\n".join(f"{turn['role']}: {turn['content']}" for turn in turns),
            "fields_refused": sorted(self._client.refused),
            "replies_reused": self._reused,
        }

    @contextmanager
    def running(self, requests: int) -> Iterator[None]:
        """Keep the replies until the run has finished, and offer them if it does not."""
        client = self._client
        log.info("This run makes %s requests to %s", f"{requests:,}", client.url)
        run = [client.url, client.model, client.root, client.system, requests]
        self._kept = kept = KeptReplies(self._cache, run, self._resume)
        self._reused = 0
        if self._resume and not kept.found:
            log.warning("No replies are kept from such a run, so this one starts afresh.")
        elif kept.found and not self._resume:
            log.info("Starting afresh, and not from %s kept replies", f"{kept.found:,}")
        try:
            yield
        except BaseException as error:
            offer = (
                f"The replies so far ({kept.count:,}) are kept: while the same model is served, "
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
        self, texts: Sequence[str], how: Decoding, seed: int, is_choice: bool, label: str | None
    ) -> list[Response]:
        sampling = (0.0, 1.0) if how.greedy else (how.temperature, how.top_p)
        requests = [
            Request(
                text, how.new_tokens, *sampling, 0 if how.greedy else (seed + n) % 2**31, is_choice
            )
            for n, text in enumerate(texts)
        ]
        return distributed.on_main_process(lambda: self._responses(requests, label))

    def _responses(self, requests: list[Request], label: str | None) -> list[Response]:
        kept = self._kept
        stored = {request: kept and kept.get(astuple(request)) for request in requests}
        found = {request: Response(*fields) for request, fields in stored.items() if fields}
        if found:
            self._reused += len(found)
            log.info("%s of %s replies are kept from before", f"{len(found):,}", f"{len(stored):,}")
        left, stopped = [request for request in stored if request not in found], Event()

        def fetch(request: Request) -> None:
            if stopped.is_set():
                return
            try:
                found[request] = self._room.response(request)
                if kept:
                    kept.put(astuple(request), astuple(found[request]))
            except BaseException:
                stopped.set()
                raise

        if left:  # alone, since it finds out which fields are taken
            fetch(left.pop(0))
        with ThreadPoolExecutor(self._concurrency) as pool:
            try:
                done = as_completed([pool.submit(fetch, request) for request in left])
                for _ in track(left, label):
                    next(done).result()
            finally:
                stopped.set()
        cut = self._cut({request: found[request].prompt_tokens for request in stored})
        return [Response("", TOO_LONG) if each in cut else found[each] for each in requests]

    def _cut(self, counts: dict[Request, int]) -> set[Request]:
        def count_of(request: Request) -> int:
            return self._client.send(replace(request, new_tokens=LEAST_ANSWER)).prompt_tokens

        if cut := cut_prompts(counts, self._client.system or "", count_of):
            log.warning(
                "%s cut %s of %s requests short, so those are lost: serve the model with a longer "
                "context.",
                *(self._client.url, f"{len(cut):,}", f"{len(counts):,}"),
            )
        return cut
