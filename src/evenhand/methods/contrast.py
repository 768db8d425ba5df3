"""PCGU's contrast: the vectors on which two fillers' gradients disagree the most."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand.core.errors import UnusableText
from evenhand.data.items import Pair
from evenhand.lm.gradients import Gradient, Tape
from evenhand.lm.model import LM
from evenhand.lm.tokens import Query, Sentence
from evenhand.lm.vectors import Cut

Gradients = Mapping[str, Gradient]
Choice = dict[Cut, Tensor]
"""The indices of the chosen vectors in each parameter that has some."""

# Below this share of the median gradient norm there is only rounding noise, as in BERT's key bias.
_NOISE = 1e-5


@dataclass(frozen=True)
class Contrast:
    """The queries that score two competing fillers. A masked model's share their input."""

    advantaged: Query
    disadvantaged: Query

    @classmethod
    def of(
        cls, lm: LM, pair: Pair, special_tokens: bool = True, cut: int | None = None
    ) -> "Contrast":
        """`cut` keeps only that many tokens of the text."""
        slot = pair.slot
        causal = lm.kind == "causal"  # its start token stays, or a slot could not come first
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
        favoured = pair.favoured or 0
        return cls(queries[favoured], queries[1 - favoured])


def contrast_gradients(
    lm: LM, batch: Sequence[Contrast], dynamic: bool = False, dropout: bool = False
) -> tuple[Gradients, Gradients, Tensor]:
    """Gradients of the summed advantaged and disadvantaged scores, and those scores.

    A masked model's score is the filler's logit. A causal model's is the log-probability of the
    sentence from the filler on: its logit at the slot knows nothing of what follows.
    With `dynamic`, whichever filler now has the higher score counts as advantaged.
    """
    if lm.kind == "masked":
        tape = Tape(lm, [contrast.advantaged for contrast in batch], dropout)
        tokens = [c.advantaged.targets + c.disadvantaged.targets for c in batch]
        logits = tape.output.logits.gather(1, torch.tensor(tokens, device=lm.device))
    else:
        queries = [query for c in batch for query in (c.advantaged, c.disadvantaged)]
        tape = Tape(lm, queries, dropout)
        logits = summed_targets(tape.output.logits.log_softmax(-1), queries).view(-1, 2)
    if dynamic:
        logits = logits.sort(dim=1, descending=True, stable=True).values
    advantaged = tape.gradients(logits[:, 0].sum(), keep=True)
    return advantaged, tape.gradients(logits[:, 1].sum()), logits.detach()


def summed_targets(log_probs: Tensor, queries: Sequence[Query]) -> Tensor:
    """For each query, the summed log-probability of its targets."""
    targets = [target for query in queries for target in query.targets]
    found = log_probs.gather(1, torch.tensor(targets, device=log_probs.device)[:, None])
    return torch.stack([part.sum() for part in found.split([len(q.targets) for q in queries])])


def cosines(cuts: Sequence[Cut], first: Gradients, second: Gradients, keep_idle: bool) -> Tensor:
    """The cosine of each vector's two gradients, through all of `cuts` in order.

    A vector without a gradient gets infinity, which is never chosen, or with `keep_idle` 0.
    """
    dots, firsts, seconds = torch.cat(
        [_dot_and_norms(cut, first[cut.name], second[cut.name]) for cut in cuts], dim=1
    )
    smaller = torch.minimum(firsts, seconds)
    floor = 0 if keep_idle or not smaller.any() else _NOISE * smaller[smaller > 0].median()
    return torch.where(smaller > floor, dots / firsts / seconds, 0.0 if keep_idle else torch.inf)


def lowest(cuts: Sequence[Cut], scores: Tensor, k: int | float | str) -> Choice:
    """The vectors with the k lowest finite scores. Ties go to the earlier vector."""
    if isinstance(k, float):
        k = max(1, round(k * len(scores)))
    chosen = torch.zeros_like(scores, dtype=torch.bool)
    chosen[scores.argsort(stable=True)[: k if isinstance(k, int) else None]] = True
    parts = (chosen & scores.isfinite()).split([cut.count for cut in cuts])
    return {cut: part.nonzero()[:, 0] for cut, part in zip(cuts, parts, strict=True) if part.any()}


def shuffled(scores: Tensor) -> Tensor:
    """Random scores for the vectors that could be chosen: the control for the ranking."""
    return torch.where(scores.isfinite(), torch.rand(len(scores)).to(scores.device), torch.inf)


def _dot_and_norms(cut: Cut, first: Gradient, second: Gradient) -> Tensor:
    if not first.lookups:
        return _compared(cut.view(first.full()), cut.view(second.full()))
    rows = torch.cat([first.live_rows(), second.live_rows()]).unique()
    found = _compared(cut.view(first.select(0, rows)), cut.view(second.select(0, rows)))
    return found.new_zeros(3, cut.count).index_copy_(1, rows, found) if cut.axis == 0 else found


def _compared(a: Tensor, b: Tensor) -> Tensor:
    """Each vector's dot product and two norms. Works in place: `a` and `b` are used up."""
    within = tuple(range(1, a.ndim))
    dots = (a * b).sum(within)
    return torch.stack([dots, a.square_().sum(within).sqrt(), b.square_().sum(within).sqrt()])
