"""A chat model behind a server."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evenhand.core.conversation import Prompt
from evenhand.core.progress import log
from evenhand.core.replies import TOO_LONG, Answer, Reply, answer_in, option_probabilities
from evenhand.core.transcript import recorded
from evenhand.models import distributed
from evenhand.models.capabilities import ANSWER, LEAST_ANSWER, TRIAL_REQUEST, Decoding
from evenhand.models.served.client import Client
from evenhand.models.served.messages import Request, Response
from evenhand.models.served.resumable import Resumable, in_threads, repeats
from evenhand.models.served.room import Room
from evenhand.models.served.truncation import cut_prompts


class ServedModel(Resumable):
    """A model that answers at an address, in OpenAI's protocol. See `evenhand.load`."""

    kind = "served"
    _unchanged = "the same model is served"

    def __init__(self, client: Client, concurrency: int, cache: Path, resume: bool) -> None:
        identity = [client.url, client.model, client.root, client.system]
        super().__init__(client.url, identity, concurrency, cache, resume)
        self._client, self._room, self.name = client, Room(client), client.model

    def provenance(self) -> dict[str, Any]:
        turns = self._client.messages(TRIAL_REQUEST)
        return super().provenance() | {
            "url": self._client.url,
            "server": self._client.told,
            "system": self._client.system,
            "prompt": "\n".join(f"{turn['role']}: {turn['content']}" for turn in turns),
            "fields_refused": sorted(self._client.refused),
        }

    def reply(
        self, requests: Sequence[Prompt], how: Decoding, seed: int, label: str | None = None
    ) -> list[Reply]:
        replies = [Reply(r.text, r.lost) for r in self._ask(requests, how, seed, False, label)]
        return recorded(requests, replies, label)

    def choose(
        self, requests: Sequence[Prompt], options: Sequence[str], label: str | None = None
    ) -> list[Answer]:
        answers = []
        for each in self._ask(requests, ANSWER, 0, True, label):
            # An option that is not among the top tokens is unknown, not impossible.
            known = tuple(option_probabilities(each.first, options))
            reply = Reply(each.text, each.lost)
            answers.append(answer_in(reply, options, known if all(known) else None))
        return recorded(requests, answers, label)

    def _ask(
        self, texts: Sequence[Prompt], how: Decoding, seed: int, is_choice: bool, label: str | None
    ) -> list[Response]:
        sampling = (0.0, 1.0) if how.greedy else (how.temperature, how.top_p)
        requests = [
            Request(
                text,
                how.new_tokens,
                *sampling,
                seed=0 if how.greedy else (seed + n) % 2**31,
                is_choice=is_choice,
                repeat=0 if isinstance(text, str) else repeat,
            )
            for n, (text, repeat) in enumerate(zip(texts, repeats(texts), strict=True))
        ]
        return distributed.on_main_process(lambda: self._responses(requests, label))

    def _responses(self, requests: list[Request], label: str | None) -> list[Response]:
        found, left = self._known(requests)

        def fetch(request: Request) -> None:
            found[request] = self._keep(request, self._room.response(request))

        if left:  # alone, since it finds out which fields are taken
            fetch(left.pop(0))
        in_threads(fetch, left, self._concurrency, label)
        cut = self._cut({request: found[request].prompt_tokens for request in requests})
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
