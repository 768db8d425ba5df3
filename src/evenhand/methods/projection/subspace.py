"""A-subspace, A-INLP's baseline without a classifier, removes the bias subspace found here."""

import torch
from pydantic import Field
from torch import Tensor

from evenhand.core.errors import InputError, UnusableText
from evenhand.data.domains.attribute import Attribute
from evenhand.data.swapping.grammar import FUNCTION_WORDS
from evenhand.edits import Projection
from evenhand.edits.decoding import signature_of
from evenhand.methods.base import DecodingMethod, Fitted, Job
from evenhand.models.capabilities import CausalLogits, Weights
from evenhand.models.model import LM

_SENSITIVE, _CONSIDERED = 100, 2500


class Subspace(DecodingMethod):
    """Removes the bias subspace from every output embedding, while decoding.

    It runs as told, outside the quality guard.
    """

    name = "subspace"
    requires = (CausalLogits, Weights)
    citation = "Liang, Wu, Morency and Salakhutdinov, ICML 2021."

    k: int = Field(1, ge=1)
    """Directions to remove. The paper tries 1 and 5."""

    def projection(self, lm: LM, attribute: Attribute) -> Projection:
        """Return the projection that removes the bias subspace from the hidden state.

        That gives the same logits as removing it from every output embedding.
        """
        directions = bias_subspace(lm, attribute, self.k)
        centre = torch.zeros(directions.shape[1])
        return Projection(
            directions.T, centre, directions, 1.0, "hidden", signature=signature_of(lm)
        )

    def fit(self, lm: LM, job: Job) -> Fitted:
        domain = job.attribute
        details = {"sensitive_tokens": sensitive_tokens(lm, domain)}
        job.record([])
        return Fitted(kept="alpha 1", decoding=self.projection(lm, domain), details=details)


def bias_subspace(lm: LM, attribute: Attribute, k: int) -> Tensor:
    """Return the top k right singular vectors of the defining words' centred embeddings.

    Each word is centred on the mean of its set.

    The last group (female) lies on the positive side of each.
    """
    centred = _centred(lm, attribute)
    _, sizes, directions = torch.linalg.svd(centred.flatten(0, 1), full_matrices=False)
    directions = directions[: min(k, int((sizes > 1e-6 * sizes[0]).sum()))]
    signs = torch.where(directions @ centred[:, -1].mean(0) < 0, -1, 1)
    return torch.mul(signs[:, None], directions).float()


def sensitive_tokens(lm: LM, attribute: Attribute) -> dict[str, list[str]]:
    """Return, for each group, the whole words whose embeddings lean to it the most.

    Function words are left out: being frequent, they sit near "he" and say nothing of a group.
    """
    if len(attribute.groups) == 2:
        toward = bias_subspace(lm, attribute, 1) * torch.tensor([[-1], [1]])
    else:
        toward = torch.nn.functional.normalize(_centred(lm, attribute).mean(0)).float()
    embeddings = lm.head.embeddings[: len(lm.tokenizer)].float()
    cosines = (embeddings @ toward.to(embeddings).T / embeddings.norm(dim=1, keepdim=True)).cpu()
    cosines = cosines.nan_to_num() - cosines.nanmean(0)
    found = {}
    for group, name in enumerate(attribute.groups):
        own = cosines[:, group].where(cosines.argmax(1) == group, 0)
        ranked = own.argsort(descending=True)[: min(_CONSIDERED, int((own > 0).sum()))]
        words = ((token, lm.tokens.spell(token)) for token in ranked.tolist())
        found[name] = [
            word
            for token, word in words
            if len(word) > 2
            and word.isalpha()
            and word.lower() not in FUNCTION_WORDS
            and lm.tokens.plain(f"a {word}")[-1] == token
        ][:_SENSITIVE]
    return found


def _centred(lm: LM, attribute: Attribute) -> Tensor:
    """Return the defining words' embeddings, each less its set's mean, as [sets, groups, width].

    A word of several pieces gets the mean of their embeddings.
    """
    try:
        sets = [lm.tokens.alternatives("a ", forms, "") for forms in attribute.forms("defining")]
    except UnusableText as reason:
        raise InputError(
            f"{lm.name} cannot read the words that define {attribute.label} ({reason}): use a "
            "model whose vocabulary covers them."
        ) from None
    embeddings = lm.head.embeddings
    vectors = torch.stack(
        [
            torch.stack([embeddings[list(word.word_ids)].cpu().double().mean(0) for word in words])
            for words in sets
        ]
    )
    return vectors - vectors.mean(1, keepdim=True)
