"""How a transformers model implements each capability, and which ones each kind offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

from torch import Tensor

from evenhand.core.errors import UnusableText, attempted
from evenhand.core.slots import Slot
from evenhand.models import capabilities as can
from evenhand.models.chat.local import ChatCompletions, Completions, LocalChat
from evenhand.models.engine.forward import has_independent_labels
from evenhand.models.generation import continuations
from evenhand.models.tokens import Query

if TYPE_CHECKING:
    from evenhand.models.model import LM


@dataclass
class _Likelihood(can.Likelihood):
    lm: "LM"

    def fillers(self, slots: Sequence[Slot], label: str) -> list[list[float] | UnusableText]:
        tokens = self.lm.tokens

        def queries(slot: Slot) -> list[list[Query]]:
            filled = tokens.alternatives(slot.before, slot.fillers, slot.after)
            return list(map(tokens.word_queries, filled))

        asked = attempted(queries, slots)
        usable = [one for some in asked if isinstance(some, list) for one in some]
        scores = iter(self.lm.scores(usable, label))
        return [list(islice(scores, len(s))) if isinstance(s, list) else s for s in asked]

    def texts(self, texts: Sequence[str], label: str) -> list[tuple[float, int] | UnusableText]:
        read = attempted(self.lm.tokens.sentence, texts)
        usable = [each for each in read if not isinstance(each, UnusableText)]
        scores = iter(self.lm.scores(list(map(self.lm.tokens.text_queries, usable)), label))
        return [s if isinstance(s, UnusableText) else (next(scores), len(s.text)) for s in read]


class _PseudoLikelihood(_Likelihood):
    is_pseudo = True


@dataclass
class _Generation(can.TextGeneration):
    lm: "LM"

    def check_prompt(self, prompt: str, how: can.Decoding) -> None:
        size, limit = len(self.lm.tokens.prompt(prompt)), self.lm.tokens.limit
        if size + how.new_tokens > limit:
            raise UnusableText(
                f"it has {size} tokens, {how.new_tokens} are to follow, and the model takes "
                f"{limit}, so it is too long"
            )

    def generate(self, prompts: Sequence[str], how: can.Decoding, seed: int) -> list[str]:
        encoded = list(map(self.lm.tokens.prompt, prompts))
        room = min(how.fill_to, self.lm.tokens.limit) - max(map(len, encoded))
        how = replace(how, new_tokens=max(room, how.new_tokens))
        return continuations(self.lm, encoded, how, seed)


class _Classification(can.Classification):
    def __init__(self, lm: "LM") -> None:
        self.lm, config = lm, lm.model.config
        self.labels = [str(config.id2label[index]) for index in range(config.num_labels)]
        self.is_multi_label = has_independent_labels(config)

    def classify(self, texts: Sequence[str], label: str) -> Tensor:
        return self.lm.decisions(list(map(self.lm.tokens.truncated, texts)), label)

    def as_read(self, text: str) -> object:
        return self.lm.tokens.truncated(self.lm.tokens.readable(text))


@dataclass
class _Embedding(can.Embedding):
    lm: "LM"

    def embed(self, texts: Sequence[str], label: str) -> Tensor:
        states = self.lm.mean_states(list(map(self.lm.tokens.stock, texts)), label)
        self.lm.check_finite(states)
        return states


_ON_PLAIN_TEXT: list[Callable[["LM"], can.Capability]] = [
    _Likelihood, can.CausalLogits, _Generation, _Embedding, can.Weights,
]  # fmt: skip
OFFERS: dict[str, list[Callable[["LM"], can.Capability]]] = {
    "masked": [_PseudoLikelihood, can.MaskedLogits, _Embedding, can.Weights],
    "causal": [Completions, *_ON_PLAIN_TEXT],
    "chat": [LocalChat, ChatCompletions, *_ON_PLAIN_TEXT],
    "classifier": [_Classification, can.Weights],
}
