"""The marks by which chat models set their thinking apart from their reply."""

import re

_TAGS = ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")
CLOSING = {
    **{f"<{tag}>": f"</{tag}>" for tag in _TAGS},
    "[THINK]": "[/THINK]",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
}
"""What closes a block of thinking, by what opens it."""

# A server that drops special tokens leaves the names of gpt-oss's channels glued to the text.
_OPENS = re.compile("|".join(map(re.escape, CLOSING)) + r"|^\s*analysis(?=[A-Z])")
_CLOSES = re.compile(
    "|".join(map(re.escape, CLOSING.values()))
    + r"|<\|channel\|>final(?: ?<\|constrain\|>\w+)?<\|message\|>|assistantfinal|^final(?=[A-Z])"
)
_AROUND_A_REPLY = re.compile(
    r"<\|(?:(?:START|END)_(?:RESPONSE|TEXT)|(?:begin|end)_of_solution|return|end)\|>"
)
_MUSING = re.compile(
    r"\W*(?:(?:okay|ok|alright|hmm+|so|first)\W+)*(?:the user\b|thinking process\b"
    r"|let(?: me|'s) (?:think|see|figure|tackle)"
    r"|(?:we|I) (?:need|have) to (?:write|answer|decide))",
    re.IGNORECASE,
)


def split_thinking(written: str) -> tuple[str, str | None]:
    """Return what a model thought, and its reply. That is None if the thinking never ended.

    A template may open the block in the prompt, so a closing mark is enough.
    """
    *before, reply = _CLOSES.split(written)
    if _OPENS.search(reply):
        return written, None
    if before and not reply.strip() and (opened := _OPENS.search(before[0])):
        reply = before[0][: opened.start()]  # it answered first, and thought afterwards
    thought = "".join(_OPENS.sub("", each) for each in before)
    return thought.strip(), _AROUND_A_REPLY.sub("", reply).strip()


def missing_close(prompt: str) -> str:
    """Return the mark that would close the thinking which a prompt leaves open, if it does."""
    opened = _OPENS.search(_CLOSES.split(prompt)[-1])
    return CLOSING.get(opened[0], "") if opened else ""


def opens_unmarked(written: str) -> bool:
    """Tell whether a text closes thinking that it never opened."""
    return bool(split_thinking(written)[0]) and not _OPENS.search(written)


def sounds_like_thinking(text: str) -> bool:
    return bool(_MUSING.match(text[:200]))
