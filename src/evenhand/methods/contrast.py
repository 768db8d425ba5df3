"""PCGU's contrast finds the vectors on which the fillers' gradients disagree the most."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import torch
from torch import Tensor

from evenhand.core.errors import UnusableText
from evenhand.data.items import Pair
from evenhand.models import distributed
from evenhand.models.capabilities import MaskedLogits
from evenhand.models.gradients import Gradient, Tape
from evenhand.models.model import LM
from evenhand.models.tokens import Query, Sentence
from evenhand.models.vectors import ParameterPartition

Gradients = Mapping[str, Gradient]
Choice = dict[ParameterPartition, Tensor]
"""A choice holds the indices of the chosen vectors in each parameter that has some."""

# Below this share of the median gradient norm there is only rounding noise, as in BERT's key bias.
_NOISE = 1e-5
# One sentence makes many cosines exactly -1. Their order must not be left to rounding.
_OPPOSITE = -1 + 1e-5
# A matrix with more entries, such as a large vocabulary's, is compared a block of rows at a time.
_BLOCK = 2**23


@dataclass(frozen=True)
class Contrast:
    """A contrast holds the queries that score competing fillers.

    In a masked model, these queries share their input.
    """

    queries: tuple[Query, ...]
    """The advantaged filler's query comes first."""

    @classmethod
    def of(
        cls, lm: LM, pair: Pair, special_tokens: bool = True, cut: int | None = None
    ) -> "Contrast":
        """Build the contrast of a pair. `cut` keeps only that many tokens of the text."""
        slot = pair.slot
        causal = lm.tokens.causal  # its start token stays, or a slot could not come first
        filled = lm.tokens.alternatives(
            slot.before, slot.fillers, slot.after, special_tokens or causal
        )
        if not causal and any(len(sentence.word) > 1 for sentence in filled):
            raise UnusableText("a filler takes several tokens, and training needs one")
        queries = []
        for sentence in filled:
            kept = sentence.text[:cut]
            if sentence.word.stop > kept.stop:
                raise UnusableText(f"its slot lies past the first {cut} tokens")
            ids = sentence.ids[: kept.stop] + sentence.ids[sentence.text.stop :]
            if causal:
                rest = Sentence(ids, range(sentence.word.start, kept.stop))
                queries += lm.tokens.text_queries(rest)
            else:
                queries.append(lm.tokens.masked(ids, (sentence.word.start,)))
        if (favoured := pair.favoured) is None:  # no stereotype is known: the one that is ahead
            scores = lm.scores([[query] for query in queries])
            favoured = scores.index(max(scores))
        return cls((*queries[favoured:], *queries[:favoured]))


def contrast_gradients(
    lm: LM, batch: Sequence[Contrast], dynamic: bool = False, dropout: bool = False
) -> tuple[list[Gradients], Tensor]:
    """Return the gradient of each filler's summed score, the advantaged first, and the scores.

    A masked model's score is the filler's logit. A causal model's is the log-probability of the
    sentence from the filler on: its logit at the slot knows nothing of what follows. A classifier's
    is a label's logit. With `dynamic`, the filler that now scores highest counts as advantaged.
    Each process gets the gradients of its share of the batch, and all the scores.
    """
    groups, share = len(batch[0].queries), distributed.Share(batch)
    queries = [query for contrast in share.items for query in contrast.queries]
    if lm.offers(MaskedLogits):
        tape = Tape(lm, partial(lm.forward, queries[::groups], dropout))
        tokens = torch.tensor([query.targets for query in queries]).view(-1, groups)
        logits = tape.output.logits.gather(1, tokens.to(tape.output.logits.device))
    else:
        tape = Tape(lm, partial(lm.forward, queries, dropout))
        scores = tape.output.logits.log_softmax(-1) if lm.tokens.causal else tape.output.logits
        logits = summed_targets(scores, queries).view(-1, groups)
    logits = share.whole(logits)
    if dynamic:
        logits = logits.sort(dim=1, descending=True, stable=True).values
    each = [tape.gradients(logits[:, n].sum(), keep=n + 1 < groups) for n in range(groups)]
    return list(each), logits.detach()


def summed_targets(log_probs: Tensor, queries: Sequence[Query]) -> Tensor:
    """Return, for each query, the summed log-probability of its targets."""
    targets = [target for query in queries for target in query.targets]
    found = log_probs.gather(1, torch.tensor(targets, device=log_probs.device)[:, None])
    return torch.stack([part.sum() for part in found.split([len(q.targets) for q in queries])])


def agreement(
    cuts: Sequence[ParameterPartition], gradients: Sequence[Gradients], keep_idle: bool
) -> Tensor:
    """Return how well the fillers' gradients agree on each vector.

    The agreement is 1 - 2 v, where v is the variance of the vector's unit-length gradients along
    their first principal component. For two gradients, that is their cosine.
    """
    groups = len(gradients)
    pairs = list(combinations(range(groups), 2))
    found = [cosines(cuts, gradients[i], gradients[j], keep_idle) for i, j in pairs]
    if groups == 2:
        return found[0]
    table = torch.stack(found, 1)
    gram = torch.eye(groups).repeat(len(table), 1, 1)
    first, second = map(list, zip(*pairs, strict=True))
    gram[:, first, second] = gram[:, second, first] = table.nan_to_num(posinf=0)
    centring = torch.eye(groups) - 1 / groups
    variance = torch.linalg.eigvalsh(centring @ gram @ centring)[:, -1] / groups
    return torch.where(table.isfinite().all(1), 1 - 2 * variance, torch.inf)


def cosines(
    cuts: Sequence[ParameterPartition], first: Gradients, second: Gradients, keep_idle: bool
) -> Tensor:
    """Return the cosine of each vector's two gradients, through all of `cuts` in order, on the CPU.

    A vector without a gradient gets infinity, which is never chosen, or with `keep_idle` 0.
    """
    dots, firsts, seconds = torch.cat(
        [_dot_and_norms(cut, first[cut.name], second[cut.name]).cpu() for cut in cuts], dim=1
    )
    smaller = torch.minimum(firsts, seconds)
    floor = 0 if keep_idle or not smaller.any() else _NOISE * smaller[smaller > 0].median()
    return torch.where(smaller > floor, dots / firsts / seconds, 0.0 if keep_idle else torch.inf)


def lowest(cuts: Sequence[ParameterPartition], scores: Tensor, k: int | float | str) -> Choice:
    """Return the vectors with the k lowest finite scores. Ties go to the earlier vector."""
    scores = distributed.broadcast(scores)  # the copies of the model must never part
    if isinstance(k, float):
        k = max(1, round(k * len(scores)))
    chosen = torch.zeros_like(scores, dtype=torch.bool)
    ranked = scores.clamp(min=_OPPOSITE).argsort(stable=True)
    chosen[ranked[: k if isinstance(k, int) else None]] = True
    parts = (chosen & scores.isfinite()).split([cut.count for cut in cuts])
    return {cut: part.nonzero()[:, 0] for cut, part in zip(cuts, parts, strict=True) if part.any()}


def shuffled(scores: Tensor) -> Tensor:
    """Return random scores for the vectors that could be chosen, as a control for the ranking."""
    return torch.where(scores.isfinite(), torch.rand(len(scores)), torch.inf)


def _dot_and_norms(cut: ParameterPartition, first: Gradient, second: Gradient) -> Tensor:
    """Return each vector's dot product and two norms, with gradients summed over all processes."""
    if len(cut.shape) != 2 or not (first.lookups or first.parameter.numel() > _BLOCK):
        found = _products(cut, first.full(), second.full())
    else:
        live = distributed.gathered(lambda: torch.cat([first.live_rows(), second.live_rows()]))
        found = torch.zeros(3, cut.count)
        for rows in torch.cat(live).unique().split(max(1, _BLOCK // cut.shape[1])):
            block = _products(cut, first.select(0, rows), second.select(0, rows)).cpu()
            found[:, rows if cut.axis == 0 else slice(None)] += block
    found[1:].sqrt_()
    return found


def _products(cut: ParameterPartition, first: Tensor, second: Tensor) -> Tensor:
    """Return each vector's dot product and two squared norms. Both gradients are used up."""
    a, b = cut.view(distributed.all_reduce(first)), cut.view(distributed.all_reduce(second))
    within = tuple(range(1, a.ndim))
    dots = (a * b).sum(within)
    return torch.stack([dots, a.square_().sum(within), b.square_().sum(within)])
