"""Giving a served model the room that it needs to finish its thinking and its answer."""

from dataclasses import replace
from threading import Lock

from evenhand.core.replies import CUT_OFF, REJECTED, TOO_LONG
from evenhand.core.thinking import sounds_like_thinking
from evenhand.models.capabilities import LEAST_ANSWER, THINKING
from evenhand.models.served.client import Client
from evenhand.models.served.messages import Request, Response


class Room:
    """Sends requests, and learns from the replies whether the model needs more tokens.

    An answer that is cut short is asked for again. A story is meant to be cut, so only a longer
    try can show whether it was thinking whose opening mark lay in the prompt.
    """

    def __init__(self, client: Client) -> None:
        self._client, self._lock = client, Lock()
        self._thinks = self._opens_unmarked = self._answers_at_length = self._was_tried = False

    def response(self, request: Request) -> Response:
        if self._thinks or (request.is_choice and self._answers_at_length):
            return self._with_more(request)
        short = self._sent(request, request.new_tokens)
        if short.lost == CUT_OFF or (short.is_cut and short.has_thought):
            self._thinks = True
            return self._with_more(request)
        if not short.is_cut or short.lost:
            return short
        if request.is_choice:
            self._answers_at_length = True
            return self._with_more(request, short)
        with self._lock:  # the others wait to learn what the first try shows
            is_first, self._was_tried = not self._was_tried, True
            longer = self._with_more(request, short) if is_first else None
        if longer is None and (self._thinks or sounds_like_thinking(short.text)):
            longer = self._with_more(request, short)
        return longer if longer and (longer.has_thought or longer.lost == CUT_OFF) else short

    def _with_more(self, request: Request, short: Response | None = None) -> Response:
        found = self._sent(request, request.new_tokens + THINKING)
        if short and found.lost in (TOO_LONG, REJECTED):  # the server has no room for more
            found = short
        may_be_thinking = self._opens_unmarked or sounds_like_thinking(found.text)
        if found.is_cut and not found.has_thought and may_be_thinking:
            return Response("", CUT_OFF)
        return found

    def _sent(self, request: Request, new_tokens: int) -> Response:
        least = LEAST_ANSWER if request.is_choice else request.new_tokens
        found = self._client.send(replace(request, new_tokens=new_tokens), least)
        if found.opens_unmarked:
            self._thinks = self._opens_unmarked = True
        return found
