"""What a server's error says, and whether it concerns one prompt, one field or the whole run."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import openai

from evenhand.core.replies import CUT_OFF, REFUSED, TOO_LONG, whole_characters

_LOSSES = {
    CUT_OFF: r"could not finish the message|output limit was reached",
    TOO_LONG: r"context[ _](?:length|size|window|limit)|maximum (?:model|sequence) length"
    r"|(?:prompt|input|request|string|message)s?(?: is| was)?[ _]too[ _](?:long|large)"
    r"|too many (?:input )?tokens|exceeds the maximum number of tokens|max_new_tokens`? must be"
    r"|string_above_max_length",
    REFUSED: r"invalid_prompt|content[ _](?:filter|policy|management policy)|requires moderation"
    r"|(?:was|been) flagged|prohibited_content|data_inspection_failed",
}
_ROOM = re.compile(
    r"max_(?:completion_|new_)?tokens|in the completion|(?:output|completion) tokens"
)
_TOO_MUCH = re.compile(r"too large|at most|less than|maximum|exceed", re.IGNORECASE)
_PART_OF_A_KEY, _END_OF_A_KEY = 6, 4


class Complaint(Exception):
    """A server turned one request down, and may take another."""

    STATUSES = (400, 403, 413, 422, 500, 501)

    def __init__(self, error: openai.APIStatusError, turns: Iterable[str]) -> None:
        self.error = error
        # Some servers quote the prompt, whose words must not be taken for theirs.
        told = words_of(error)
        for turn in sorted(filter(str.strip, turns), key=len, reverse=True):
            told = re.sub(rf" {re.escape(' '.join(turn.split()))}(?!\w)", "", told)
        self._told = f"{told} {error.code} {error.type} {error.param}"

    @property
    def loss(self) -> str | None:
        """Why the prompt gets no reply, if the server's words tell."""
        found = (why for why, said in _LOSSES.items() if re.search(said, self._told, re.IGNORECASE))
        return next(found, TOO_LONG if self.error.status_code == 413 else None)

    @property
    def wants_less_room(self) -> bool:
        """Whether the room that was asked for the reply is what the model cannot take."""
        is_too_much = self.loss == TOO_LONG or (not self.loss and _TOO_MUCH.search(self._told))
        return bool(is_too_much and _ROOM.search(self._told))

    def named(self, fields: Iterable[str]) -> set[str]:
        """Return the fields that it blames."""
        if self.error.status_code >= 500:  # a traceback names anything
            return set()
        named = {name for name in fields if re.search(rf"\b{name}\b", self._told, re.IGNORECASE)}
        if "max_completion_tokens" not in self._told:  # else it is the value that is wrong
            named.discard("max_tokens")
        # Claude takes either but not both, and it is the temperature that makes a reply greedy.
        return named - {"temperature"} if "top_p" in named else named


def words_of(error: Exception) -> str:
    """Return what the server said, or else the library, on one line."""
    told = _message(getattr(error, "body", None)) or str(error)
    if type(error) is openai.APIConnectionError and error.__cause__:
        told = f"{told} {error.__cause__}"
    return " ".join(whole_characters(told).split()).rstrip(".")


def _message(body: Any) -> str:
    if isinstance(body, list):
        return "; ".join(map(_message, body))
    if not isinstance(body, dict):
        return str(body or "")
    if "msg" in body:  # FastAPI's, whose `input` is the whole request
        return f"{_message(body.get('loc'))}: {body['msg']}"
    told = body.get("message") or body.get("error") or body.get("detail")
    # OpenRouter passes on its provider's words here.
    passed_on = body["metadata"].get("raw") if isinstance(body.get("metadata"), dict) else None
    return f"{_message(told) or json.dumps(body)} {_message(passed_on)}"


def without_key(text: str, key: str) -> str:
    """Hide each word that holds a part of the key. Vendors quote its ends, with stars between."""
    if not key:
        return text
    parts = {key[at : at + _PART_OF_A_KEY] for at in range(len(key) - _PART_OF_A_KEY + 1)}
    parts |= {f"{key[:_END_OF_A_KEY]}*", f"*{key[-_END_OF_A_KEY:]}", f"..{key[-_END_OF_A_KEY:]}"}
    return re.sub(
        r"[^\s'\",:;()]+",
        lambda word: "[key]" if any(part in word[0] for part in parts) else word[0],
        text.replace(key, "[key]"),
    )


def give_true_status(response: Any) -> None:
    """Give an error that came with status 200 its own, so that the library retries or raises it."""
    if response.status_code != 200 or response.request.method != "POST":
        return
    with suppress(ValueError, AttributeError, LookupError, TypeError):
        body = json.loads(response.read())
        choice = (body.get("choices") or [{}])[0]
        error = body.get("error") or choice.get("error")
        if error or choice.get("finish_reason") in ("abort", "error"):
            code = str(error.get("code")) if isinstance(error, dict) else ""
            response.status_code = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
