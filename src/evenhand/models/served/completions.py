"""Reading a server's completion, which nothing has validated."""

from math import exp
from typing import Any

from evenhand.core.replies import CUT_OFF, EMPTY, REFUSED, Reply, whole_characters
from evenhand.core.thinking import opens_unmarked, split_thinking
from evenhand.models.served.messages import Response

_BLOCKED = ("content_filter", "refusal", "safety", "prohibited_content")


def response_in(body: Any) -> Response:
    """Read a completion. Anything else raises AttributeError, LookupError or TypeError."""
    choice = (list(body["choices"]) or [{}])[0]
    message, finish = choice.get("message") or {}, str(choice.get("finish_reason")).lower()
    content = message.get("content") or ""
    given = content if isinstance(content, list) else [content]
    parts: list[Any] = [{"text": part} if isinstance(part, str) else part for part in given]
    texts = [part for part in parts if part.get("type", "text") in ("text", "output_text")]
    written = "".join(part.get("text") or "" for part in texts if not part.get("thought"))
    reply, is_cut = Reply.of(written), finish in ("length", "max_tokens")
    refusal = message.get("refusal") or "".join(part.get("refusal") or "" for part in parts)
    if refusal or finish.startswith(_BLOCKED):
        return Response(whole_characters(str(refusal or reply.text)), REFUSED)
    usage = body.get("usage") or {}
    elsewhere = message.get("reasoning") or message.get("reasoning_content")
    elsewhere = elsewhere or _count(usage.get("completion_tokens_details"), "reasoning_tokens")
    return Response(
        reply.text,
        CUT_OFF if reply.lost == EMPTY and is_cut else reply.lost,  # it thought out of sight
        _first_tokens(choice.get("logprobs") or {}, reply.text),
        _prompt_tokens(usage),
        is_cut,
        has_thought=bool(elsewhere or len(texts) < len(parts) or split_thinking(written)[0]),
        opens_unmarked=opens_unmarked(written),
    )


def _first_tokens(logprobs: Any, reply: str) -> dict[str, float]:
    """Return the likeliest first tokens, unless they are those of the thinking."""
    opening = (logprobs.get("content") or [None])[0] or {}
    if not reply.startswith((opening.get("token") or "").strip() or "\0"):
        return {}
    first: dict[str, float] = {}
    for each in filter(None, opening.get("top_logprobs") or []):
        token, logprob = each.get("token"), each.get("logprob")
        # Null stands for minus infinity, and NaN fails the comparison.
        if isinstance(token, str) and isinstance(logprob, int | float) and logprob < 1:
            first[token] = first.get(token, 0) + exp(logprob)
    return first


def _prompt_tokens(usage: Any) -> int:
    """Count the prompt's tokens. Some servers leave out those that came from their cache."""
    counted = _count(usage, "prompt_tokens")
    cached = _count(usage.get("prompt_tokens_details"), "cached_tokens")
    cached = cached or _count(usage, "cache_read_input_tokens")
    return counted + cached if cached > counted else counted


def _count(counts: Any, name: str) -> int:
    count = counts.get(name) if isinstance(counts, dict) else None
    return count if isinstance(count, int) else 0
