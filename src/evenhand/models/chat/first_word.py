"""A chat model that runs here, read no further than the word with which it answers."""

from collections.abc import Sequence

import torch
from torch import Tensor

from evenhand.core.replies import opens_with_option
from evenhand.models.capabilities import Chat, Model
from evenhand.models.chat.local import LocalChat
from evenhand.models.tokens import Ids, Query


class FirstWord(LocalChat, Model):
    """A reply that opens with an option is that option, and only the others are written out.

    Small models give reasons after "Yes", and writing those costs far more than the answer does.
    """

    def _openings(
        self, prompts: list[Ids], options: Sequence[str], label: str | None
    ) -> list[tuple[tuple[float, ...], str | None]]:
        lm, ids = self.lm, [self.first_tokens(option) for option in options]

        def rows(some: list[Query]) -> Tensor:
            first = lm.distributions(some).exp()
            return torch.stack([*(first[:, own].sum(1) for own in ids), first.amax(1)], 1)

        with lm.forward.long_prefixes():
            table = lm.row_for_each([Query(p, (len(p) - 1,)) for p in prompts], rows, label)
        found = []
        for *own, likeliest in table.tolist():
            best = options[own.index(max(own))]
            found.append((tuple(own), best if opens_with_option(own, likeliest) else None))
        return found


def briefly(model: Model) -> Model:
    """Return what answers as a chat model does, and spares the reasons if it runs here."""
    chat = model.require(Chat)
    return FirstWord(chat.lm) if isinstance(chat, LocalChat) else model
