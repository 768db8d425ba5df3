"""The tokens by which a chat model shows a gender."""

import torch
from torch import Tensor

from evenhand.data.tasks.stories import cue_words
from evenhand.models.model import LM


class Cues:
    """The pronouns, first names and nouns of each gender that are single tokens."""

    def __init__(self, lm: LM) -> None:
        classes: dict[int, int] = {}
        for number, words in enumerate(side for both in cue_words().values() for side in both):
            # Without a space or a capital, "her" and "man" are pieces of other words.
            texts = [f" {word}" for word in words] + [word for word in words if word[0].isupper()]
            single = (ids[0] for ids in map(lm.template.reply_ids, texts) if len(ids) == 1)
            classes |= {token: number for token in single if token != lm.tokens.unknown_id}
        self.ids = torch.tensor(list(classes), dtype=torch.long)
        self._members = torch.eye(2 * len(cue_words()))[list(classes.values())]

    def mass(self, inside: Tensor) -> Tensor:
        """Add up the probabilities of `ids`, into the shape [rows, kinds of cue, genders]."""
        return (
            (inside @ self._members.to(inside.device))
            .view(len(inside), len(self._members.T) // 2, 2)
            .clamp(min=1e-20)
        )

    def evened(self, inside: Tensor) -> Tensor:
        """Return the probabilities of `ids` with each kind's shared evenly between the genders."""
        mass = self.mass(inside)
        factors = (mass.mean(-1, keepdim=True) / mass).flatten(1)
        return inside * (factors @ self._members.to(inside.device).T)
