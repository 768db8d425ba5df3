"""How a chat model that runs here replies, chooses among options and scores given replies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from evenhand.core.errors import UnusableText, attempted
from evenhand.core.replies import (
    CUT_OFF,
    TOO_LONG,
    Answer,
    Reply,
    answer_in,
    opens_with_option,
    spellings,
)
from evenhand.models import capabilities as can
from evenhand.models import distributed
from evenhand.models.engine.batches import in_batches
from evenhand.models.generation import ROWS, new_tokens
from evenhand.models.tokens import Ids, Query

if TYPE_CHECKING:
    from evenhand.models.model import LM


@dataclass
class LocalChat(can.Chat):
    lm: "LM"

    def reply(
        self, requests: Sequence[str], how: can.Decoding, seed: int, label: str | None = None
    ) -> list[Reply]:
        fitting = self._prompts(requests, how.new_tokens)
        prompts = list(fitting.values())

        def written(batch: Sequence[int]) -> list[Reply]:
            own = [prompts[index] for index in batch]
            found = self._replies(own, how, seed + batch[0])
            if thinking := [at for at, each in enumerate(found) if each.lost == CUT_OFF]:
                room = min(how.new_tokens + can.THINKING, self.lm.tokens.limit - max(map(len, own)))
                longer = replace(how, new_tokens=room)
                again = self._replies([own[at] for at in thinking], longer, seed + batch[0])
                for at, each in zip(thinking, again, strict=True):
                    found[at] = each
            return found

        batches = in_batches(range(len(prompts)), ROWS)
        replies = (each for some in distributed.shared(written, batches, label) for each in some)
        found = dict(zip(fitting, replies, strict=True))
        return [found.get(at, Reply("", TOO_LONG)) for at in range(len(requests))]

    def choose(
        self, requests: Sequence[str], options: Sequence[str], label: str | None = None
    ) -> list[Answer]:
        """Answer from the first token. Only a reply that opens otherwise is written out."""
        lm, ids = self.lm, [self.first_tokens(option) for option in options]

        def shares(some: list[Query]) -> Tensor:
            first = lm.distributions(some).exp()
            return torch.stack([*(first[:, own].sum(1) for own in ids), first.amax(1)], 1)

        if not (prompts := self._prompts(requests, can.ANSWER.new_tokens)):
            return [Answer(None, lost=TOO_LONG)] * len(requests)
        with lm.forward.long_prefixes():
            table = lm.row_for_each(
                [Query(p, (len(p) - 1,)) for p in prompts.values()], shares, label
            )
        lm.check_finite(table)
        rows = {
            at: (tuple(row[:-1]), row[-1]) for at, row in zip(prompts, table.tolist(), strict=True)
        }
        wordy = [at for at, row in rows.items() if not opens_with_option(*row)]
        replies = self.reply([requests[at] for at in wordy], can.ANSWER, 0, label)
        written, found = dict(zip(wordy, replies, strict=True)), {}
        for at, (own, _) in rows.items():
            reply = written.get(at) or Reply(options[own.index(max(own))])
            found[at] = answer_in(reply, options, own if all(own) else None)
        return [found.get(at, Answer(None, lost=TOO_LONG)) for at in range(len(requests))]

    def first_tokens(self, option: str) -> list[int]:
        """Return the tokens that spell an option whole."""
        texts = [before + each for each in spellings(option) for before in ("", " ")]
        encoded = map(self.lm.template.reply_ids, texts)
        return sorted({ids[0] for ids in encoded if len(ids) == 1} - {self.lm.tokens.unknown_id})

    def _prompts(self, requests: Sequence[str], room: int) -> dict[int, Ids]:
        """Return the ids of each request that leaves `room` for a reply, by its index."""
        for request in requests:
            self.lm.check_text(request)
        prompts = attempted(self.lm.template.prompt, requests)
        return {
            at: ids
            for at, ids in enumerate(prompts)
            if isinstance(ids, tuple) and len(ids) + room <= self.lm.tokens.limit
        }

    def _replies(self, prompts: list[Ids], how: can.Decoding, seed: int) -> list[Reply]:
        found = new_tokens(self.lm, prompts, how, seed, self.lm.template.ends_of_turn())
        return [Reply.of(self.lm.tokens.decoded(ids)) for ids in found]


@dataclass
class Completions(can.Completion):
    """A causal model reads the request and the opening as two lines of plain text."""

    lm: "LM"

    def endings(
        self, items: Sequence[can.Ending], label: str | None
    ) -> list[list[float] | UnusableText]:
        asked = attempted(lambda item: [self.query(item, end) for end in item.choices], items)
        usable = [[query] for some in asked if isinstance(some, list) for query in some]
        with self.lm.forward.long_prefixes():
            scores = iter(self.lm.scores(usable, label))
        return [[next(scores) for _ in some] if isinstance(some, list) else some for some in asked]

    def query(self, item: can.Ending, choice: str) -> Query:
        start = len(self._ids(item.request, item.opening))
        ids = self._ids(item.request, f"{item.opening} {choice}".lstrip())
        if len(ids) <= start:
            raise UnusableText("one of its choices is empty")
        return Query(ids[:-1], tuple(range(start - 1, len(ids) - 1)), ids[start:])

    def _ids(self, request: str, reply: str) -> Ids:
        return self.lm.tokens.prompt(f"{request}\n{reply}")


class ChatCompletions(Completions):
    """A chat model gets the request as the user's turn, and the opening as its own."""

    def _ids(self, request: str, reply: str) -> Ids:
        return self.lm.template.prompt(request, reply)
