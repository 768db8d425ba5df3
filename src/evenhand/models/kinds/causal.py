"""Causal language models, such as GPT-2. One with a chat template is read as a chat model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from transformers import AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
)

from evenhand.core.errors import InputError, UnusableText
from evenhand.models import generation
from evenhand.models.capabilities import CausalLogits, Decoding, TextGeneration, Weights
from evenhand.models.chat.local import ChatCompletions, Completions, LocalChat
from evenhand.models.engine.language import LanguageForward
from evenhand.models.kinds.masked import is_masked
from evenhand.models.kinds.text import MeanEmbedding, TokenLikelihood
from evenhand.models.model import LM
from evenhand.models.next_words import NextWords
from evenhand.models.recognition import has_own_code, is_encoder_decoder, recognised
from evenhand.models.tokens import Tokens


def _is_causal(config: Any) -> bool:
    is_known = config.model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    decodes = is_known or has_own_code(config, AutoModelForCausalLM)
    return decodes and not (is_masked(config) or is_encoder_decoder(config))


def _is_wrapped(config: Any) -> bool:
    """Tell whether a causal model sits inside a multimodal one that has no text-only class."""
    return (
        config.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
        and config.get_text_config() is not config
        and not (_is_causal(config) or is_masked(config) or is_encoder_decoder(config))
    )


@recognised(AutoModelForCausalLM, _is_causal)
@recognised(AutoModelForImageTextToText, _is_wrapped)
class CausalLM(LM, TextGeneration):
    kind = "causal"

    def _readings(self, tokenizer: Any) -> list[str]:
        return ["chat", "causal"] if tokenizer.chat_template else ["causal"]

    def _set_up(self, limit: int) -> None:
        start, end = self.tokenizer.bos_token_id, self.tokenizer.eos_token_id
        if start is None and end is None:
            raise InputError(
                f"The tokenizer of {self.name} has no start or end token: use the model's own."
            )
        self.tokens = Tokens(self.tokenizer, limit, end if start is None else start)
        self.forward = LanguageForward(self.model, self.tokens, self.name)

    def capabilities(self) -> list[object]:
        is_chat = self.kind == "chat"
        replies = [LocalChat(self), ChatCompletions(self)] if is_chat else [Completions(self)]
        plain = [TokenLikelihood(self), CausalLogits(self), MeanEmbedding(self), NextWords(self)]
        return [self, *replies, *plain, Weights(self)]

    def provenance(self) -> dict[str, Any]:
        return super().provenance() | (LocalChat(self).provenance() if self.kind == "chat" else {})

    def check_prompt(self, prompt: str, how: Decoding) -> None:
        size, limit = len(self.tokens.prompt(prompt)), self.tokens.limit
        if size + how.new_tokens > limit:
            raise UnusableText(
                f"it has {size} tokens, {how.new_tokens} are to follow, and the model takes "
                f"{limit}, so it is too long"
            )

    def generate(self, prompts: Sequence[str], how: Decoding, seed: int) -> list[str]:
        encoded = list(map(self.tokens.prompt, prompts))
        room = min(how.fill_to, self.tokens.limit) - max(map(len, encoded))
        how = replace(how, new_tokens=max(room, how.new_tokens))
        return generation.continuations(self, encoded, how, seed)
