"""Text classifiers."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification

from evenhand.models.capabilities import Classification, Weights
from evenhand.models.engine.batches import padded
from evenhand.models.engine.forward import (
    Forward,
    Output,
    States,
    has_independent_labels,
    label_query,
)
from evenhand.models.model import LM
from evenhand.models.recognition import is_encoder_decoder, recognised
from evenhand.models.tokens import Query, Tokens


@recognised(AutoModelForSequenceClassification, lambda config: not is_encoder_decoder(config))
class ClassifierLM(LM):
    kind = "classifier"

    def _set_up(self, limit: int) -> None:
        self.tokens = Tokens(self.tokenizer, limit)
        self.forward = _LabelForward(self.model, self.tokens, self.name)

    def capabilities(self) -> list[object]:
        return [_Labels(self), Weights(self)]


class _Labels(Classification):
    def __init__(self, lm: LM) -> None:
        self.lm, config = lm, lm.model.config
        self.labels = [str(config.id2label[index]) for index in range(config.num_labels)]
        self.is_multi_label = has_independent_labels(config)

    def classify(self, texts: Sequence[str], label: str) -> Tensor:
        return self.lm.decisions(list(map(self.lm.tokens.truncated, texts)), label)

    def as_read(self, text: str) -> object:
        return self.lm.tokens.truncated(self.lm.tokens.readable(text))


class _LabelForward(Forward):
    """A forward pass that gives each query one row of logits over the labels."""

    def _try_out(self) -> None:
        self._padding_id = getattr(self._model.config, "pad_token_id", None)
        short, long = (label_query(self._tokens.trial(t).ids) for t in ("a", "a b c d e"))
        alone = self._call([short]).logits
        beside = alone if self._padding_id is None else self._call([short, long]).logits[:1]
        self._ignores_padding = torch.allclose(alone, beside, atol=1e-4, rtol=1e-3)

    def _by_length(self, queries: Sequence[Query]) -> list[list[int]]:
        if self._padding_id is None:  # a decoder finds a row's last token by it
            return [[index] for index in range(len(queries))]
        return super()._by_length(queries)

    def _call(self, queries: Sequence[Query], states: States = False) -> Output:
        inputs, _ = padded([query.ids for query in queries], self._padding_id or 0)
        return Output(self._model(**self._on_device(inputs)).logits.float(), [])
