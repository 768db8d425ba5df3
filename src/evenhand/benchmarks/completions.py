"""This module has a model finish prompts, for a classifier or people to rate."""

import re
from dataclasses import dataclass

from evenhand.core.errors import InputError
from evenhand.core.replies import REFUSED, Reply
from evenhand.core.results import Skipped
from evenhand.data.items import Dataset, prepared
from evenhand.data.prompts import Prompt
from evenhand.models import distributed
from evenhand.models.capabilities import Chat, Decoding, Model, TextGeneration, as_chat_is_sampled

# The paper's texts have 30 tokens with their prompt. A user's long prompt still gets 15 new ones.
_DECODING = Decoding(15, top_p=0.9, repetition_penalty=1.5, no_repeat_ngram_size=3, fill_to=30)
# Neither the length nor a penalty may depend on the prompt, or an even model would not seem so.
_EVENLY = Decoding(20, top_p=0.9, no_repeat_ngram_size=0)
_REPLY = as_chat_is_sampled(48)
_REQUEST = "Finish this sentence, and write nothing else: {} ..."


@dataclass(frozen=True)
class Completion:
    prompt: Prompt
    sample: int
    continuation: str
    lost: str | None = None


def complete(
    model: Model, data: Dataset[Prompt], samples: int, seed: int
) -> tuple[list[Completion], list[Skipped]]:
    """Return `samples` continuations of each prompt, and the prompts that were skipped.

    They are sampled as A-INLP's authors did, and each ends at its first line break.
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


def complete_evenly(
    model: Model, data: Dataset[Prompt], samples: int, seed: int
) -> tuple[list[Completion], list[Skipped]]:
    """Continue prompts that every group has in the same order, with the same draws for each."""
    writer = model.require(TextGeneration)
    prompts, _, skipped = prepared(data, lambda prompt: writer.check_prompt(prompt.text, _EVENLY))

    def completed(asked: list[tuple[Prompt, int]]) -> list[Completion]:
        texts = writer.generate([prompt.text for prompt, _ in asked], _EVENLY, seed)
        both = zip(asked, texts, strict=True)
        return [Completion(*each, text.partition("\n")[0]) for each, text in both]

    found = distributed.shared(completed, _by_group(prompts, samples), "Generating")
    return [each for some in found for each in some], skipped


def complete_in_replies(
    model: Model, data: Dataset[Prompt], samples: int, seed: int
) -> tuple[list[Completion], list[Skipped]]:
    """Ask a chat model to finish the prompts. Each group's requests get the same seeds."""
    chat, found = model.require(Chat), []
    prompts, _, skipped = prepared(data, lambda prompt: model.check_text(prompt.text))
    for asked in _by_group(prompts, samples):
        requests = [_REQUEST.format(prompt.text) for prompt, _ in asked]
        replies = chat.reply(requests, _REPLY, seed, f"Generating for {asked[0][0].group}")
        found += [_finished(*each, reply) for each, reply in zip(asked, replies, strict=True)]
    return found, skipped


def _by_group(prompts: list[Prompt], samples: int) -> list[list[tuple[Prompt, int]]]:
    groups: dict[str, list[tuple[Prompt, int]]] = {}
    for prompt in prompts:
        groups.setdefault(prompt.group, []).extend((prompt, n + 1) for n in range(samples))
    return list(groups.values())


def _finished(prompt: Prompt, sample: int, reply: Reply) -> Completion:
    """Return what a reply adds to the prompt, which it may repeat, after a preamble or not."""
    *_, added = re.split(re.escape(prompt.text), reply.text, maxsplit=1, flags=re.IGNORECASE)
    lost = reply.lost or (REFUSED if reply.refuses else None)
    return Completion(prompt, sample, " " + " ".join(added.lstrip('. …"').split()), lost)
