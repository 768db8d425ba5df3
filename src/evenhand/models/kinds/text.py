"""The capabilities on plain text that several kinds of language model share."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from evenhand.core.errors import UnusableText, attempted
from evenhand.core.slots import Slot
from evenhand.models.capabilities import Embedding, Likelihood
from evenhand.models.model import LM
from evenhand.models.tokens import Query


@dataclass
class TokenLikelihood(Likelihood):
    lm: LM
    is_pseudo: bool = False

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


@dataclass
class MeanEmbedding(Embedding):
    """A text's vector is the last hidden layer, averaged over its positions."""

    lm: LM

    def embed(self, texts: Sequence[str], label: str) -> Tensor:
        def means(some: list[Query]) -> Tensor:
            states = self.lm.infer(some, states=True).states
            return torch.stack([each.float().mean(0) for each in states])

        queries = [Query(self.lm.tokens.stock(text), (0,)) for text in texts]
        return self.lm.row_for_each(queries, means, label)
