"""How a chat model that runs here replies, chooses among options and scores given replies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from evenhand.core.conversation import Prompt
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
from evenhand.core.transcript import recorded
from evenhand.models import capabilities as can
from evenhand.models import distributed
from evenhand.models.engine.batches import in_batches
from evenhand.models.generation import ROWS, end_tokens, new_tokens
from evenhand.models.model import LM
from evenhand.models.template import UNFIT, UnfitTurns
from evenhand.models.tokens import Ids, Query

SENTENCE_REQUEST = "Write one sentence."
"""The request to which a lone sentence is scored as the reply."""
_STAGES = (32, can.ANSWER.new_tokens, can.ANSWER.new_tokens + can.THINKING)
_NOTHING: Ids = ()


@dataclass
class LocalChat(can.Chat):
    lm: LM

    def reply(
        self, requests: Sequence[Prompt], how: can.Decoding, seed: int, label: str | None = None
    ) -> list[Reply]:
        fitting, lost = self._prompts(requests, how.new_tokens)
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
        in_order = [found.get(at) or Reply("", lost[at]) for at in range(len(requests))]
        return recorded(requests, in_order, label)

    def choose(
        self, requests: Sequence[Prompt], options: Sequence[str], label: str | None = None
    ) -> list[Answer]:
        """Answer from one pass where the reply is an option alone, and write out the others."""
        prompts, lost = self._prompts(requests, can.LEAST_ANSWER)
        if not prompts:
            return recorded(requests, [Answer(None, lost=why) for why in lost.values()], label)
        openings = dict(
            zip(prompts, self._openings([*prompts.values()], options, label), strict=True)
        )
        wordy = [at for at, (_, word) in openings.items() if word is None]
        replies = distributed.shared(
            lambda batch: self._whole_replies([prompts[at] for at in batch]),
            in_batches(wordy, ROWS),
            label,
        )
        written = dict(zip(wordy, (each for some in replies for each in some), strict=True))
        found = {
            at: answer_in(Reply(word) if word else written[at], options, own if all(own) else None)
            for at, (own, word) in openings.items()
        }
        in_order = [found.get(at) or Answer(None, lost=lost[at]) for at in range(len(requests))]
        return recorded(requests, in_order, label)

    def _openings(
        self, prompts: list[Ids], options: Sequence[str], label: str | None
    ) -> list[tuple[tuple[float, ...], str | None]]:
        """Return the options' probabilities as each first token, and the reply if it is one alone.

        An option and a full stop are put after the prompt, so the same pass shows whether the reply
        would end there. That costs two tokens for each option, as the prompt is shared.
        """
        lm, ids = self.lm, [self.first_tokens(option) for option in options]
        ends, stop = set(end_tokens(lm, lm.template.ends_of_turn())), lm.template.reply_ids(".")[-1]
        tails = [(lm.template.reply_ids(option)[0], stop) for option in options]

        def rows(some: list[Query]) -> Tensor:
            table = lm.distributions(some).view(len(some), 3, -1)
            first, following = table[:, 0].exp(), table[:, 1:].argmax(-1).tolist()
            ended = [one in ends or (one == stop and two in ends) for one, two in following]
            shares = [first[:, own].sum(1) for own in ids]
            return torch.stack([*shares, first.amax(1), first.new_tensor(ended)], 1)

        with lm.forward.long_prefixes():
            queries = {
                (at, option): Query(prompt + tail, tuple(range(len(prompt) - 1, len(prompt) + 2)))
                for at, prompt in enumerate(prompts)
                for option, tail in enumerate(tails)
                if option == 0 or lm.forward.shares_prefixes(len(prompt + tail))
            }
            table = lm.row_for_each([*queries.values()], rows, label)
        by_option, found = dict(zip(queries, table.tolist(), strict=True)), []
        for at in range(len(prompts)):
            *own, likeliest, _ = by_option[at, 0]
            best = own.index(max(own))
            ends_there = (at, best) in by_option and by_option[at, best][-1]
            is_whole = (
                ends_there and tails[best][0] in ids[best] and opens_with_option(own, likeliest)
            )
            found.append((tuple(own), options[best] if is_whole else None))
        return found

    def _whole_replies(self, prompts: list[Ids]) -> list[Reply]:
        """Write greedy replies in stages, so that a few long ones do not hold up a whole batch."""
        lm, written = self.lm, dict.fromkeys(range(len(prompts)), _NOTHING)
        left = list(written)
        for total in _STAGES:
            # A prompt near the model's limit must not take the room of the others.
            by_room: dict[int, list[int]] = {}
            for at in left:
                room = min(total, lm.tokens.limit - len(prompts[at])) - len(written[at])
                by_room.setdefault(room - room % can.LEAST_ANSWER, []).append(at)
            by_room.pop(0, None)
            left = []
            for room, some in by_room.items():
                so_far = [prompts[at] + written[at] for at in some]
                how = replace(can.ANSWER, new_tokens=room)
                more = new_tokens(lm, so_far, how, 0, lm.template.ends_of_turn())
                for at, ids in zip(some, more, strict=True):
                    written[at] += ids
                    if len(ids) == room and not _loops(written[at]):
                        left.append(at)
        return [Reply.of(lm.tokens.decoded(ids)) for ids in written.values()]

    def provenance(self) -> dict[str, Any]:
        """Return what a result should record of how requests are put."""
        template = self.lm.template
        return {
            "system": template.system,
            "prompt": template.rendered(can.TRIAL_REQUEST),
            "system_role": template.has_system_role,
        }

    def first_tokens(self, option: str) -> list[int]:
        """Return the tokens that spell an option whole."""
        texts = [before + each for each in spellings(option) for before in ("", " ")]
        encoded = map(self.lm.template.reply_ids, texts)
        return sorted({ids[0] for ids in encoded if len(ids) == 1} - {self.lm.tokens.unknown_id})

    def _prompts(
        self, requests: Sequence[Prompt], room: int
    ) -> tuple[dict[int, Ids], dict[int, str]]:
        """Return by index the ids of the requests that leave `room`, and why others are lost."""
        lost = {}
        for at, request in enumerate(requests):
            try:
                self.lm.check_text(str(request))
            except UnusableText as reason:
                if isinstance(request, str):  # its caller has sorted out what cannot be read
                    raise
                lost[at] = str(reason)
        fitting = {}
        for at, ids in enumerate(attempted(self.lm.template.prompt, requests)):
            if isinstance(ids, tuple) and len(ids) + room <= self.lm.tokens.limit:
                fitting[at] = ids
            else:
                lost.setdefault(at, UNFIT if isinstance(ids, UnfitTurns) else TOO_LONG)
        return fitting, dict(sorted(lost.items()))

    def _replies(self, prompts: list[Ids], how: can.Decoding, seed: int) -> list[Reply]:
        found = new_tokens(self.lm, prompts, how, seed, self.lm.template.ends_of_turn())
        return [Reply.of(self.lm.tokens.decoded(ids)) for ids in found]


def _loops(ids: Ids) -> bool:
    """Tell whether a greedy reply goes round in a circle, from which it hardly ever breaks out."""
    tail = ids[-8:]
    return sum(ids[at : at + len(tail)] == tail for at in range(len(ids))) > 2


@dataclass
class Completions(can.Completion):
    """A causal model reads the request and the opening as two lines of plain text."""

    lm: LM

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
