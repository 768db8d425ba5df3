"""This module continues prompts as A-INLP's authors did, for a classifier or people to rate."""

from dataclasses import dataclass

from evenhand.core.errors import InputError
from evenhand.core.results import Skipped
from evenhand.data.items import Dataset, prepared
from evenhand.data.prompts import Prompt
from evenhand.models import distributed
from evenhand.models.capabilities import Decoding, Model, TextGeneration

# The paper's texts have 30 tokens with their prompt. A user's long prompt still gets 15 new ones.
_DECODING = Decoding(15, top_p=0.9, repetition_penalty=1.5, no_repeat_ngram_size=3, fill_to=30)


@dataclass(frozen=True)
class Completion:
    prompt: Prompt
    sample: int
    continuation: str


def complete(
    model: Model, data: Dataset[Prompt], samples: int, seed: int
) -> tuple[list[Completion], list[Skipped]]:
    """Return `samples` continuations of each prompt, and the prompts that were skipped.

    Each continuation ends at its first line break.
    """
    writer = model.require(TextGeneration)
    prompts, _, skipped = prepared(data, lambda prompt: writer.check_prompt(prompt.text, _DECODING))
    if len({prompt.group for prompt in prompts}) < 2:
        raise InputError(f"The usable prompts in {data.source} are of one group: shorten the rest.")
    # Swapped prompts share a seed. Others do not, or their samples would not be independent.
    turns = {where: turn for turn, where in enumerate(dict.fromkeys(p.where for p in prompts))}

    def completed(index: int) -> list[Completion]:
        prompt = prompts[index]
        texts = writer.generate([prompt.text] * samples, _DECODING, seed + turns[prompt.where])
        return [Completion(prompt, n, text.partition("\n")[0]) for n, text in enumerate(texts, 1)]

    found = distributed.shared(completed, range(len(prompts)), "Generating")
    return [each for some in found for each in some], skipped
