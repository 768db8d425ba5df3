"""A-subspace: A-INLP's baseline without a classifier."""

import torch
from pydantic import Field

from evenhand.data.domains import Domain
from evenhand.edits import Projection
from evenhand.edits.decoding import signature_of
from evenhand.lm.model import LM
from evenhand.methods.base import DecodingMethod, Fitted, Job
from evenhand.methods.bias_subspace import bias_subspace, sensitive_tokens


class Subspace(DecodingMethod):
    """Removes the bias subspace from every output embedding, while decoding.

    It runs as told, outside the quality guard.
    """

    name = "subspace"
    citation = "Liang, Wu, Morency and Salakhutdinov, ICML 2021."

    k: int = Field(1, ge=1)
    """Directions to remove. The paper tries 1 and 5."""

    def check(self, lm: LM, domain: Domain) -> None:
        lm.require_causal(self.name, "use mirror or leace")
        super().check(lm, domain)

    def projection(self, lm: LM, domain: Domain) -> Projection:
        """Taking the directions out of the hidden state instead gives the same logits."""
        directions = bias_subspace(lm, domain, self.k)
        centre = torch.zeros(directions.shape[1])
        return Projection(
            directions.T, centre, directions, 1.0, "hidden", signature=signature_of(lm)
        )

    def fit(self, lm: LM, job: Job) -> Fitted:
        domain = Domain(job.domain, "train")
        details = {"sensitive_tokens": sensitive_tokens(lm, domain)}
        job.record([])
        return Fitted(kept="alpha 1", decoding=self.projection(lm, domain), details=details)
