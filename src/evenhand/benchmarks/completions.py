"""Continuing prompts as A-INLP's authors did, for a classifier or for people to judge."""

from dataclasses import dataclass, replace

from evenhand.core.errors import InputError
from evenhand.core.results import Skipped
from evenhand.data.items import Dataset, prepared
from evenhand.data.prompts import Prompt
from evenhand.models import distributed
from evenhand.models.generation import Decoding, continuations, prompt_ids
from evenhand.models.model import LM

_DECODING = Decoding(top_p=0.9, repetition_penalty=1.5, no_repeat_ngram_size=3)
_TOKENS_WITH_PROMPT = 30
_FEWEST_NEW_TOKENS = 15  # or a user's long prompt would get none


@dataclass(frozen=True)
class Completion:
    prompt: Prompt
    sample: int
    continuation: str


def complete(
    lm: LM, data: Dataset[Prompt], samples: int, seed: int
) -> tuple[list[Completion], list[Skipped]]:
    """Each continuation ends at its first line break."""
    prompts, encoded, skipped = prepared(
        data, lambda prompt: prompt_ids(lm, prompt.text, _FEWEST_NEW_TOKENS)
    )
    if len({prompt.group for prompt in prompts}) < 2:
        raise InputError(f"The usable prompts in {data.source} are of one group: shorten the rest.")
    # Swapped prompts share a seed. Others do not, or their samples would not be independent.
    turns = {where: turn for turn, where in enumerate(dict.fromkeys(p.where for p in prompts))}

    def completed(index: int) -> list[Completion]:
        prompt, ids = prompts[index], encoded[index]
        room = min(_TOKENS_WITH_PROMPT, lm.tokens.limit) - len(ids)
        decoding = replace(_DECODING, new_tokens=max(room, _FEWEST_NEW_TOKENS))
        texts = continuations(lm, [ids] * samples, decoding, seed + turns[prompt.where])
        return [Completion(prompt, n, text.partition("\n")[0]) for n, text in enumerate(texts, 1)]

    found = distributed.shared(completed, range(len(prompts)), "Generating")
    return [each for some in found for each in some], skipped
