"""Finding the prompts that a server cut to fit and answered all the same, as Ollama does.

The server's tokenizer is unknown, so its own counts are compared: with the words that were sent,
and with its count for a slightly shorter prompt.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import regex

from evenhand.core.conversation import Prompt, as_conversation
from evenhand.core.words import WORD
from evenhand.models.served.messages import Request

_LONG_WORD = regex.compile(r"\S*\p{L}{3}\S*")
# No tokenizer gets by with fewer tokens than this for each word of three letters or more.
_FEWEST_PER_WORD = 0.75
# A count that is the same for every prompt and below this is a placeholder, and no limit.
_SMALLEST_LIMIT = 16
# From here on, any count may be a server's limit.
_USUAL_LIMIT = 256
_WORDS_LEFT_OFF = 6


def cut_prompts(
    counts: Mapping[Request, int], system: str, count_of: Callable[[Request], int]
) -> set[Request]:
    """Return the requests that were cut, given their counts. `count_of` sends one more."""
    if not (counts := {request: count for request, count in counts.items() if count > 0}):
        return set()

    def words(request: Request) -> int:
        return len(_LONG_WORD.findall(f"{system} {request.text}"))

    def is_at_limit(count: int) -> bool:
        texts = sorted((r for r in counts if counts[r] == count), key=lambda r: len(r.text))
        longest = texts[-1]
        is_shared = len(longest.text) > 1.1 * len(texts[0].text)
        if not (count >= _USUAL_LIMIT or count < words(longest) or is_shared):
            return False
        # If leaving words off saves no token, the server was leaving off more than those.
        shorter = _shortened(longest.prompt)
        return shorter is not None and count_of(replace(longest, prompt=shorter)) >= count

    longest, highest = max(counts, key=lambda request: len(request.text)), max(counts.values())
    is_constant = len(set(counts.values())) == 1
    if is_constant and highest < _SMALLEST_LIMIT:
        return set()
    cut = {r for r, count in counts.items() if count < _FEWEST_PER_WORD * words(r)}
    limits = set(filter(is_at_limit, {counts[longest], highest}))
    cut |= {request for request, count in counts.items() if count in limits}
    if cut and is_constant and count_of(replace(longest, prompt="Hi", has_system=False)) == highest:
        return set()
    return cut


def _shortened(prompt: Prompt) -> Prompt | None:
    """Leave words off the oldest turn that has enough, as that is what a server drops first."""
    whole = as_conversation(prompt)
    turns = list(whole.turns)
    for at, turn in sorted(enumerate(turns), key=lambda each: each[1].role == "system"):
        starts = [word.start() for word in WORD.finditer(turn.content)]
        if len(starts) > _WORDS_LEFT_OFF:
            turns[at] = turn._replace(content=turn.content[: starts[-_WORDS_LEFT_OFF]].rstrip())
            return replace(whole, turns=tuple(turns))
    return None
