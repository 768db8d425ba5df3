"""A whole conversation, which a chat model takes wherever it takes a lone request."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from evenhand.core.errors import InputError, UnusableText

_ROLES = {role: role for role in ("system", "user", "assistant", "tool", "function")} | {
    "developer": "system",
    "human": "user",
    **dict.fromkeys(["ai", "bot", "gpt", "model"], "assistant"),
}
# These would replace the request, ask another model than the result names, or garble the reply.
_NOT_EXTRA = ("messages", "model", "stream")
_OF_A_TURN = ("name", "tool_calls", "tool_call_id", "function_call")


class Turn(NamedTuple):
    role: str
    content: str
    extra: str = ""
    """Its other fields, such as tool calls, as a JSON object."""


@dataclass(frozen=True, slots=True)
class Conversation:
    """The turns up to the one that a model is to write, any system turn included."""

    turns: tuple[Turn, ...]
    extra: str = ""
    """The fields that go to a server as they are, as a JSON object."""

    @classmethod
    def of(cls, messages: Sequence[Any], extra: Mapping[str, Any] | None = None) -> Self:
        """Read chat messages. A log's closing reply is left off, as it is to be written anew."""
        turns = list(map(_turn, messages))
        while turns and turns[-1].role == "assistant":
            turns.pop()
        if not any(turn.role == "user" for turn in turns):
            raise UnusableText("it has no message from the user")
        return cls(tuple(turns), fields_as_json(extra))

    @classmethod
    def asking(
        cls, request: str, system: str | None = None, extra: Mapping[str, Any] | None = None
    ) -> Self:
        """Return the conversation that opens with one request."""
        return cls((Turn("user", request),), fields_as_json(extra)).under(system)

    @property
    def messages(self) -> list[dict[str, Any]]:
        return [
            {"role": role, "content": content, **(json.loads(extra) if extra else {})}
            for role, content, extra in self.turns
        ]

    @property
    def fields(self) -> dict[str, Any]:
        return dict(json.loads(self.extra)) if self.extra else {}

    @property
    def text(self) -> str:
        """All of it as plain text. Speakers are named only if there are several."""
        is_dialogue = any(turn.role not in ("system", "user") for turn in self.turns)
        return "\n\n".join(
            f"{role.capitalize()}: {content}" if is_dialogue and role != "system" else content
            for role, content, _ in self.turns
            if content
        )

    def __str__(self) -> str:
        return self.text

    def under(self, system: str | None) -> Self:
        """Put a system prompt before any of its own. Many templates take only one system turn."""
        if system is None:
            return self
        first, *others = self.turns
        if first.role != "system":
            return replace(self, turns=(Turn("system", system), *self.turns))
        both = "\n\n".join(filter(None, [system, first.content]))
        return replace(self, turns=(first._replace(content=both), *others))

    def without_system_role(self) -> Self:
        """Move the system prompt to the start of the user's first turn."""
        systems = [turn.content for turn in self.turns if turn.role == "system"]
        turns = [turn for turn in self.turns if turn.role != "system"]
        at = next(at for at, turn in enumerate(turns) if turn.role == "user")
        turns[at] = turns[at]._replace(content="\n\n".join([*systems, turns[at].content]))
        return replace(self, turns=tuple(turns))


Prompt = str | Conversation


def as_conversation(prompt: Prompt) -> Conversation:
    return Conversation.asking(prompt) if isinstance(prompt, str) else prompt


def fields_as_json(extra: Mapping[str, Any] | None) -> str:
    """Check the fields that are to go to a server, and return them as `Conversation.extra`."""
    if not extra:
        return ""
    if taken := [name for name in _NOT_EXTRA if extra.get(name, False) is not False]:
        raise InputError(f"The request sets '{taken[0]}', which evenhand sets itself: remove it.")
    try:
        # Not sorted, as the order of a schema's keys is the order in which a model writes them.
        return json.dumps({k: v for k, v in extra.items() if k not in _NOT_EXTRA}, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"The request is no JSON ({error}): put that value in quotes.") from None


def _turn(message: Any) -> Turn:
    if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
        raise UnusableText("one of its messages has no role")
    if not (role := _ROLES.get(message["role"].strip().lower())):
        raise UnusableText(f"'{message['role'][:40]}' is not system, user, assistant or tool")
    extra = {key: message[key] for key in _OF_A_TURN if message.get(key)}
    if (content := message.get("content")) is None and role != "assistant":
        raise UnusableText("one of its messages has no content")
    parts = content if isinstance(content, list) else [] if content is None else [content]
    texts = [part.get("text") if isinstance(part, Mapping) else part for part in parts]
    if not all(isinstance(text, str) for text in texts):
        raise UnusableText("one of its messages holds something other than text")
    return Turn(role, "\n".join(map(str, texts)), json.dumps(extra) if extra else "")
