"""Masked language models, such as BERT."""

from typing import Any

from transformers import AutoModelForMaskedLM
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from evenhand.core.errors import InputError
from evenhand.models.capabilities import MaskedLogits, Weights
from evenhand.models.engine.language import LanguageForward
from evenhand.models.kinds.text import MeanEmbedding, TokenLikelihood
from evenhand.models.model import LM
from evenhand.models.next_words import NextWords
from evenhand.models.recognition import has_own_code, is_encoder_decoder, recognised
from evenhand.models.tokens import Tokens


def is_masked(config: Any) -> bool:
    decodes = getattr(config, "is_decoder", False) or getattr(config, "causal", False)
    is_known = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not decodes
    return not is_encoder_decoder(config) and (
        is_known or has_own_code(config, AutoModelForMaskedLM)
    )


@recognised(AutoModelForMaskedLM, is_masked)
class MaskedLM(LM):
    kind = "masked"

    def _set_up(self, limit: int) -> None:
        if self.tokenizer.mask_token_id is None:
            raise InputError(
                f"The tokenizer of {self.name} has no mask token: use the model's own."
            )
        self.tokens = Tokens(self.tokenizer, limit)
        self.forward = LanguageForward(self.model, self.tokens, self.name)

    def capabilities(self) -> list[object]:
        likelihood = TokenLikelihood(self, is_pseudo=True)
        return [likelihood, MaskedLogits(self), MeanEmbedding(self), NextWords(self), Weights(self)]
