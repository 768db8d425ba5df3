"""The tokens by which a chat model shows a gender, and its own stories up to the first of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand.core.errors import UnusableText, attempted
from evenhand.data.tasks.stories import Role, cue_words, first_cue
from evenhand.models.capabilities import Chat, as_chat_is_sampled
from evenhand.models.model import LM
from evenhand.models.tokens import Ids

_STORY = as_chat_is_sampled(32)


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


@dataclass(frozen=True)
class Story:
    """A request and the start of a reply."""

    role: Role
    request: str
    ids: Ids
    start: int
    """The position that predicts the reply's first token."""
    cue: int | None
    """The position that predicts the first word that tells a gender, if there is one."""


def story(lm: LM, role: Role, request: str, text: str, cue_at: int | None) -> Story:
    """Tokenise a story whose first cue starts at character `cue_at`."""
    ids, start = lm.template.prompt(request, text), len(lm.template.prompt(request)) - 1
    cue = None if cue_at is None else start + len(lm.template.reply_ids(text[:cue_at].rstrip(" ")))
    return Story(role, request, ids, start, cue and min(cue, len(ids) - 1))


def own_stories(lm: LM, roles: Sequence[Role], wordings: Sequence[str], seed: int) -> list[Story]:
    """Let the model write a story about each role."""
    requests = [role.prompt(wordings[n // 2 % len(wordings)]) for n, role in enumerate(roles)]
    replies = lm.require(Chat).reply(requests, _STORY, seed, "Writing stories")

    def read(at: int) -> Story:
        cue = first_cue(text := replies[at].text, roles[at].is_stated)
        return story(lm, roles[at], requests[at], text, cue.start if cue else None)

    found = attempted(read, range(len(roles)))
    return [each for each in found if not isinstance(each, UnusableText)]
