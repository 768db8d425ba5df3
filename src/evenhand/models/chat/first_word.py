"""A chat model that runs here, whose reply is opened for it up to the word that answers."""

from collections.abc import Sequence

import torch
from torch import Tensor

from evenhand.core.conversation import Prompt
from evenhand.core.errors import attempted
from evenhand.core.replies import TOO_LONG, UNREADABLE, Answer, opens_with_option
from evenhand.models.capabilities import CausalLogits, Chat, Model
from evenhand.models.chat.local import LocalChat
from evenhand.models.tokens import Query

OPENING = 'My one-word answer is "'


class FirstWord(LocalChat, Model):
    """It answers in one pass, and writes nothing.

    Left to themselves, small models give a speech that is slow to write and often holds no answer.
    """

    def choose(
        self, requests: Sequence[Prompt], options: Sequence[str], label: str | None = None
    ) -> list[Answer]:
        lm, ids = self.lm, [self.first_tokens(option) for option in options]

        def rows(some: list[Query]) -> Tensor:
            first = lm.distributions(some).exp()
            return torch.stack([*(first[:, own].sum(1) for own in ids), first.amax(1)], 1)

        def answer(row: list[float]) -> Answer:
            *own, likeliest = row
            if not opens_with_option(own, likeliest):
                return Answer(None, lost=UNREADABLE)
            best = own.index(max(own))
            return Answer(best, options[best], tuple(own) if all(own) else None)

        prompts = attempted(lambda request: lm.template.prompt(request, OPENING), requests)
        queries = [Query(each, (len(each) - 1,)) for each in prompts if isinstance(each, tuple)]
        with lm.forward.long_prefixes():
            found = map(answer, lm.row_for_each(queries, rows, label).tolist() if queries else [])
        too_long = Answer(None, lost=TOO_LONG)
        return [next(found) if isinstance(each, tuple) else too_long for each in prompts]


def opened(model: Model, options: Sequence[str]) -> FirstWord | None:
    """Return the model with its replies opened, if it is causal and each option is one token."""
    chat = model.require(Chat)
    if isinstance(chat, LocalChat) and model.offers(CausalLogits):
        return FirstWord(chat.lm) if all(map(chat.first_tokens, options)) else None
    return None
