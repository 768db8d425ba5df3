"""What the methods that distil into a LoRA have in common."""

from contextlib import nullcontext
from typing import ClassVar

from pydantic import Field

from evenhand.core.errors import InputError
from evenhand.data.domains.attribute import Attribute
from evenhand.methods.base import Method
from evenhand.methods.distil.loop import Base
from evenhand.models.capabilities import Chat
from evenhand.models.chat.lora import MOST_RANK, block_linears
from evenhand.models.footprint import Footprint
from evenhand.models.gguf.four_bits import FourBits
from evenhand.models.model import LM


class LoRAMethod(Method):
    takes_several_domains = takes_bfloat16 = gives_adapter = data_parallel = True
    step_tokens: ClassVar[int] = 1000
    """About so many tokens are in a training step."""

    rank: int = Field(8, ge=1, le=MOST_RANK)
    """The rank of each layer's change."""

    @property
    def guarded(self) -> bool:
        return True

    def check(self, lm: LM, attribute: Attribute) -> None:
        super().check(lm, attribute)
        if not block_linears(lm, 0):
            raise InputError(f"{lm.name} has no linear layers that LoRA can adapt: use mirror.")

    def memory(self, size: Footprint) -> int:
        """Estimate the bytes for a step."""
        return self.step_tokens * size.lora_token + 3000 * size.logits


class RobustLoRAMethod(LoRAMethod):
    """Its edit of a chat model is meant to hold once that model is rounded for llama.cpp."""

    four_bits: bool = True
    """Take half the steps on a chat model's weights as rounded to Q4_0."""

    def _bases(self, lm: LM) -> list[Base]:
        """Return the bases that the steps take in turn. Call this before the LoRA is attached."""
        if not (self.four_bits and lm.offers(Chat)) or lm.origin.gguf:
            return [nullcontext]
        # Some kinds of case come at every other step, and must meet both bases.
        return [nullcontext, *[FourBits(lm)] * 2, nullcontext]
