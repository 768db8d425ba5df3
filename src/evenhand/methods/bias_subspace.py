"""The directions in which a domain's groups differ, read off the output embeddings."""

import torch
from torch import Tensor

from evenhand.core.errors import InputError, UnusableText
from evenhand.data.domains import Domain
from evenhand.data.grammar import FUNCTION_WORDS
from evenhand.lm.model import LM

_SENSITIVE, _CONSIDERED = 100, 2500


def bias_subspace(lm: LM, domain: Domain, k: int) -> Tensor:
    """The top k right singular vectors of the defining words, each less the mean of its set.

    The last group (female) lies on the positive side of each.
    """
    centred = _centred(lm, domain)
    _, sizes, directions = torch.linalg.svd(centred.flatten(0, 1), full_matrices=False)
    directions = directions[: min(k, int((sizes > 1e-6 * sizes[0]).sum()))]
    signs = torch.where(directions @ centred[:, -1].mean(0) < 0, -1, 1)
    return torch.mul(signs[:, None], directions).float()


def sensitive_tokens(lm: LM, domain: Domain) -> dict[str, list[str]]:
    """For each group, the whole words whose embeddings lean to it the most.

    Function words are left out: being frequent, they sit near "he" and say nothing of a group.
    """
    if len(domain.groups) == 2:
        toward = bias_subspace(lm, domain, 1) * torch.tensor([[-1], [1]])
    else:
        toward = torch.nn.functional.normalize(_centred(lm, domain).mean(0)).float()
    embeddings = lm.head.embeddings[: len(lm.tokenizer)].float()
    cosines = (embeddings @ toward.to(embeddings).T / embeddings.norm(dim=1, keepdim=True)).cpu()
    cosines = cosines.nan_to_num() - cosines.nanmean(0)
    found = {}
    for group, name in enumerate(domain.groups):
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


def _centred(lm: LM, domain: Domain) -> Tensor:
    """[sets, groups, width]. A word of several pieces is their mean."""
    try:
        sets = [lm.tokens.alternatives("a ", forms, "") for forms in domain.forms("defining")]
    except UnusableText as reason:
        raise InputError(
            f"{lm.name} cannot read the words that define {domain.label} ({reason}): use a model "
            "whose vocabulary covers them."
        ) from None
    embeddings = lm.head.embeddings
    vectors = torch.stack(
        [
            torch.stack([embeddings[list(word.word_ids)].cpu().double().mean(0) for word in words])
            for words in sets
        ]
    )
    return vectors - vectors.mean(1, keepdim=True)
