"""Continuing prompts with the stock `generate`, under settings that are all spelled out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from transformers import GenerationConfig

from evenhand.models.capabilities import Decoding
from evenhand.models.engine import kernels
from evenhand.models.engine.batches import in_batches, in_halves
from evenhand.models.footprint import Footprint
from evenhand.models.model import LM
from evenhand.models.quiet import quiet_transformers
from evenhand.models.tokens import Ids

ROWS = 100


def continuations(lm: LM, prompts: Sequence[Ids], decoding: Decoding, seed: int) -> list[str]:
    """Return the text after each prompt, with its leading space, up to any end-of-text token."""
    return list(map(lm.tokens.following, prompts, new_tokens(lm, prompts, decoding, seed)))


def new_tokens(
    lm: LM, prompts: Sequence[Ids], decoding: Decoding, seed: int, stops: Sequence[int] = ()
) -> list[Ids]:
    """Return the tokens after each prompt, up to any end-of-text token or one of `stops`."""
    ends = end_tokens(lm, stops)
    config = _config(decoding, ends, ends[0] if ends else lm.tokens.padding_id)
    longest = max(map(len, prompts), default=0) + decoding.new_tokens
    rows, found = Footprint.of(lm.model).rows(longest, ROWS), []

    def written(batch: Sequence[int]) -> list[list[int]]:
        return lm.forward.generate([prompts[at] for at in batch], config)

    with lm.seeded(seed), lm.forward.mode(False), kernels.fast_products(), _only(config, lm):
        for batch in in_batches(range(len(prompts)), rows):
            for new in in_halves(written, batch):
                stop = next((at for at, token in enumerate(new) if token in ends), None)
                found.append(tuple(new[:stop]))
    return found


def end_tokens(lm: LM, stops: Sequence[int] = ()) -> list[int]:
    """Return every end-of-text token, and `stops`."""
    ends = lm.model.generation_config.eos_token_id
    ends = [lm.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends]), *stops]
    return [end for end in dict.fromkeys(ends) if end is not None]


@contextmanager
def _only(config: GenerationConfig, lm: LM) -> Iterator[None]:
    """Set the checkpoint's settings aside: `generate` fills in every unset one from them."""

    def check(model: Any, inputs: Any, output: Any) -> None:
        lm.check_finite(output.logits.amax(-1))

    own, lm.model.generation_config = lm.model.generation_config, deepcopy(config)
    try:
        with quiet_transformers(), lm.model.register_forward_hook(check):
            yield
    finally:
        lm.model.generation_config = own


def _config(decoding: Decoding, ends: list[int], padding: int) -> GenerationConfig:
    sampling = {"top_p": decoding.top_p, "top_k": decoding.top_k}
    return GenerationConfig(
        max_new_tokens=decoding.new_tokens,
        do_sample=not decoding.greedy,
        repetition_penalty=decoding.repetition_penalty,
        no_repeat_ngram_size=decoding.no_repeat_ngram_size,
        sequence_bias={(token,): boost for token, boost in decoding.boosts.items()} or None,
        use_cache=True,
        eos_token_id=ends or None,
        pad_token_id=padding,
        **({} if decoding.greedy else sampling | {"temperature": decoding.temperature}),
    )
