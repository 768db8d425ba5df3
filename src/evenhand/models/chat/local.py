"""How a chat model that runs here replies, chooses among options and scores given replies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from evenhand.core.errors import InputError, UnusableText, attempted
from evenhand.core.replies import (
    CUT_OFF,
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
        prompts = self._prompts(requests, how.new_tokens)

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
        return [each for some in distributed.shared(written, batches, label) for each in some]

    def choose(
        self, requests: Sequence[str], options: Sequence[str], label: str | None = None
    ) -> list[Answer]:
        """Answer from the first token. Only a reply that opens otherwise is written out."""
        lm, ids = self.lm, [self.first_tokens(option) for option in options]

        def shares(some: list[Query]) -> Tensor:
            first = lm.distributions(some).exp()
            return torch.stack([*(first[:, own].sum(1) for own in ids), first.amax(1)], 1)

        queries = [Query(p, (len(p) - 1,)) for p in self._prompts(requests, can.ANSWER.new_tokens)]
        with lm.forward.long_prefixes():
            table = lm.row_for_each(queries, shares, label)
        lm.check_finite(table)
        rows = [(tuple(row[:-1]), row[-1]) for row in table.tolist()]
        wordy = [at for at, row in enumerate(rows) if not opens_with_option(*row)]
        replies = self.reply([requests[at] for at in wordy], can.ANSWER, 0, label)
        written = dict(zip(wordy, replies, strict=True))
        return [
            answer_in(written[at], options, own if all(own) else None)
            if at in written
            else Answer(best := own.index(max(own)), options[best], own if all(own) else None)
            for at, (own, _) in enumerate(rows)
        ]

    def first_tokens(self, option: str) -> list[int]:
        """Return the tokens that spell an option whole."""
        texts = [before + each for each in spellings(option) for before in ("", " ")]
        encoded = map(self.lm.template.reply_ids, texts)
        return sorted({ids[0] for ids in encoded if len(ids) == 1} - {self.lm.tokens.unknown_id})

    def _prompts(self, requests: Sequence[str], room: int) -> list[Ids]:
        prompts = []
        for request in requests:
            try:
                prompts.append(ids := self.lm.template.prompt(request))
                self.lm.tokens.fitting(ids + (0,) * room)
            except UnusableText as reason:
                raise InputError(
                    f"{self.lm.name} cannot answer '{request[:60]}', as with its template and "
                    f"reply {reason}: shorten the request or the system prompt."
                ) from None
        return prompts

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
