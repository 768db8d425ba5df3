"""Mixing a model's own prediction with its debiased one, at each step."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from evenhand.models.head import Head

Alpha = float | Literal["learned", "nucleus"]
Mixing = Literal["probabilities", "hidden"]

_TOP_TOKENS = 50
# The rule in the authors' code. They set these numbers on GPT-2, with female positive.
_NUCLEUS, _NEUTRAL_BAND, _LARGEST_ALPHA = 0.7, (-0.10, 0.15), 0.4


class Mixer:
    """A hook that rewrites the vocabulary layer's output z = E h.

    The debiased output is z - (E B) R^T (h - centre). With E B worked out once, it costs the
    rank of B instead of a second pass through the layer.
    """

    def __init__(
        self,
        head: Head,
        basis: Tensor,
        reader: Tensor,
        centre: Tensor,
        directions: Tensor,
        alpha: Alpha,
        mixing: Mixing,
    ) -> None:
        self._head, self._alpha, self._mixing = head, alpha, mixing
        embeddings = head.embeddings.float()
        basis, directions = basis.to(embeddings.device), directions.to(embeddings.device)
        lengths = embeddings.norm(dim=1, keepdim=True).clamp(min=1e-12)
        cosines = embeddings @ directions.T / lengths
        leaning = cosines[:, 0] if alpha == "nucleus" else cosines.abs().amax(1)
        self._tensors: tuple[Tensor, ...] = (reader, centre, embeddings @ basis, leaning)

    def __call__(self, states: Tensor, output: Tensor) -> Tensor:
        if self._alpha == 0:
            return output
        if any(tensor.device != states.device for tensor in self._tensors):  # as after model.to()
            self._tensors = tuple(tensor.to(states.device) for tensor in self._tensors)
        reader, centre, tokens_along, leaning = self._tensors
        removed = (states - centre) @ reader
        logits = self._head.finish(output)
        alpha = self._strength(logits, leaning)
        if self._mixing == "hidden":
            return output - functional.linear(alpha * removed, tokens_along)
        debiased = self._head.finish(output - functional.linear(removed, tokens_along))
        return self._head.unfinish(self._mixture(logits, debiased, alpha))

    def _strength(self, logits: Tensor, leaning: Tensor) -> Tensor:
        """Return the mixing weight alpha for each row, as a column."""
        if self._alpha == "learned":
            top = logits.topk(min(_TOP_TOKENS, logits.shape[1]), sorted=False)
            return (top.values.softmax(-1) * leaning[top.indices]).sum(-1, keepdim=True)
        if self._alpha == "nucleus":
            ranked, tokens = logits.softmax(-1).sort(descending=True)
            inside = ranked * (ranked.cumsum(-1) - ranked <= _NUCLEUS)
            lean = ((inside * leaning[tokens]).sum(-1) / inside.sum(-1))[:, None]
            neutral = (_NEUTRAL_BAND[0] <= lean) & (lean <= _NEUTRAL_BAND[1])
            return lean.abs().clamp(max=_LARGEST_ALPHA) * ~neutral
        return logits.new_full((len(logits), 1), self._alpha)

    def _mixture(self, own: Tensor, debiased: Tensor, alpha: Tensor) -> Tensor:
        """Return the logits of (1 - alpha) softmax(own) + alpha softmax(debiased).

        They keep the level of `own`, on which a repetition penalty depends. Under a cap they
        must lie between the two instead, to stay below it.
        """
        lift = own.logsumexp(-1, keepdim=True) - debiased.logsumexp(-1, keepdim=True)
        weights = torch.cat([(-alpha).log1p(), alpha.log() + lift], dim=1)
        if self._head.cap is not None:
            weights = weights.log_softmax(-1)
        return torch.logaddexp(own + weights[:, :1], debiased + weights[:, 1:])
