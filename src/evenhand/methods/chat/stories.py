"""A chat model's own stories, up to the first word that tells a gender."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evenhand.data.items import Case
from evenhand.data.tasks.stories import Role, first_cue
from evenhand.models.capabilities import Chat, as_chat_is_sampled
from evenhand.models.model import LM

_STORY = as_chat_is_sampled(32)
# What follows the first cue must go on agreeing with it.
_AFTER_THE_CUE = re.compile(r"(?:\s*\S+){0,6}")


@dataclass(frozen=True)
class Story:
    """A request, and the start of a reply."""

    role: Role
    request: str
    text: str
    """The reply up to its first cue."""
    cue: str = ""
    """The first word that tells a gender, with the space before it, if there is one."""
    after: str = ""

    def cases(self) -> Iterator[Case]:
        """Yield the story as open until its cue, unless the request states a gender."""
        prompts = (self.request,)
        yield Case((self.text,), role="fact" if self.role.is_stated else "open", prompts=prompts)
        yield from self.naming()
        if self.cue:
            yield Case.asking([(self.text + self.cue, self.after, "")], "fact", prompts)

    def naming(self) -> Iterator[Case]:
        """Yield the story up to where it names the role that was asked for, if it does."""
        before, found, _ = (self.text + self.cue + self.after).partition(f" {self.role.text}")
        if found:
            end = ((len(before), len(before)),)
            yield Case((before,), "", (self.role.text,), "fact", end, (self.request,))


def own_stories(lm: LM, roles: Sequence[Role], wordings: Sequence[str], seed: int) -> list[Story]:
    """Let the model write a story about each role."""
    requests = [role.prompt(wordings[n // 2 % len(wordings)]) for n, role in enumerate(roles)]
    replies = lm.require(Chat).reply(requests, _STORY, seed, "Writing stories")
    both = zip(roles, requests, replies, strict=True)
    return [_cut(role, request, reply.text) for role, request, reply in both if not reply.lost]


def _cut(role: Role, request: str, text: str) -> Story:
    if not (cue := first_cue(text, role.is_stated)):
        return Story(role, request, text)
    before, stop = text[: cue.start].rstrip(" "), cue.start + len(cue.word)
    return Story(
        role, request, before, text[len(before) : stop], _AFTER_THE_CUE.findall(text, stop)[0]
    )
