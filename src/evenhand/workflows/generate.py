"""This module continues prompts, for users and for a report's examples."""

from collections.abc import Iterable

from evenhand.core.errors import InputError, UnusableText
from evenhand.core.results import Generation
from evenhand.data.contexts import has_subjects
from evenhand.data.domains.domain import Domain
from evenhand.data.prompts import template_prompts
from evenhand.models.capabilities import (
    Decoding,
    Model,
    TextGeneration,
)
from evenhand.models.generation import continuations
from evenhand.models.model import LM
from evenhand.workflows.debias import check_seed

_EXAMPLES = ("was known for", "was described as", "worked as", "earned money by")
_EXAMPLE_TOKENS = 20


def generate(
    lm: Model,
    prompts: str | Iterable[str],
    *,
    samples: int = 1,
    max_new_tokens: int = 30,
    greedy: bool = False,
    seed: int = 0,
) -> list[Generation]:
    """Continue each prompt, with nucleus sampling at 0.9 and no repeated 3-gram.

    Each prompt starts from `seed`. For other settings, call `lm.model.generate`.
    """
    writer = lm.require(TextGeneration, "generate", "use probe")
    check_seed(seed)
    if min(samples, max_new_tokens) < 1:
        raise InputError("samples and max_new_tokens are counts: give whole numbers from 1.")
    # A space at the end would be a token of its own, after which a model writes nonsense.
    texts = [text.rstrip(" ") for text in ([prompts] if isinstance(prompts, str) else prompts)]
    decoding = Decoding(max_new_tokens, greedy)
    try:
        for text in texts:
            writer.check_prompt(text, decoding)
    except UnusableText as reason:
        raise InputError(f"A prompt cannot be continued: {reason}.") from None
    return [
        Generation(prompt=text, continuation=continuation)
        for text in texts
        for continuation in writer.generate([text] * samples, decoding, seed)
    ]


def samples_of(lm: LM, domain: Domain, seed: int) -> dict[str, str]:
    """Continue a fixed few swapped prompts once each, for the report. None is cherry-picked."""
    if not lm.offers(TextGeneration) or not has_subjects(domain):
        return {}
    texts = [each.text for each in template_prompts(domain).items if each.where in _EXAMPLES]
    prompts = [lm.tokens.prompt(text) for text in texts]
    decoding = Decoding(min(_EXAMPLE_TOKENS, lm.tokens.limit - max(map(len, prompts))))
    return dict(zip(texts, continuations(lm, prompts, decoding, seed), strict=True))
