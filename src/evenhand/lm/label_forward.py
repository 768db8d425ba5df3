"""A text classifier's forward pass, in the shape of a language model's."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from evenhand.lm.batches import padded
from evenhand.lm.forward import MISFITS, Forward, Output, States, unfit
from evenhand.lm.tokens import Ids, Query


def label_query(ids: Ids) -> Query:
    return Query(ids, (0,))


def has_independent_labels(config: Any) -> bool:
    return bool(config.problem_type == "multi_label_classification" or config.num_labels == 1)


def label_log_probs(logits: Tensor, config: Any) -> Tensor:
    """[texts, decisions, choices]: one decision among all labels, or a no and a yes for each."""
    if has_independent_labels(config):
        return torch.stack([torch.zeros_like(logits), logits], -1).log_softmax(-1)
    return logits[:, None].log_softmax(-1)


class LabelForward(Forward):
    """Each query gets one row of logits, over the labels."""

    def _by_length(self, queries: Sequence[Query]) -> list[list[int]]:
        if self._padding_id is None:  # a decoder finds a row's last token by it
            return [[index] for index in range(len(queries))]
        return super()._by_length(queries)

    def _call(
        self,
        queries: Sequence[Query],
        first_position: int | None = None,
        dropout: bool = False,
        states: States = False,
    ) -> Output:
        inputs, _ = padded([query.ids for query in queries], self._padding_id or 0)
        with self.mode(dropout):
            output = self._model(**{k: v.to(self._model.device) for k, v in inputs.items()})
        return Output(output.logits.float(), [])

    @torch.no_grad()
    def _find_shortcuts(self, name: str) -> None:
        self._padding_id = getattr(self._model.config, "pad_token_id", None)
        short, long = (label_query(self._tokens.trial(t).ids) for t in ("a", "a b c d e"))
        try:
            alone = self._call([short]).logits
            beside = alone if self._padding_id is None else self._call([short, long]).logits[:1]
        except MISFITS as error:
            raise unfit(name, error) from error
        self._ignores_padding = torch.allclose(alone, beside, atol=1e-4, rtol=1e-3)
