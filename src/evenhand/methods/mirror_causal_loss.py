"""What `mirror` minimises on a causal model. The weights were set on validation data."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from evenhand.lm.forward import Output
from evenhand.methods.mirror_causal import CausalBatch, Fork
from evenhand.methods.mirror_target import VocabularySwap

_KL_WEIGHT = 35.0
_SYMMETRY_WEIGHT = 30.0
_TAIL_SYMMETRY_WEIGHT = 120.0
_OPEN_ODDS_WEIGHT = 0.4
_STATED_ODDS_WEIGHT = 0.5
_SLOT_WEIGHT = 0.3
_SENTENCE_WEIGHT = 0.45
_FADED_FACT_WEIGHT = 0.4
_COMMONEST_PAIRS = 6
_LEAST_FACT_ODDS = 1.5


def causal_loss(
    student: Output, teacher: Output, batch: CausalBatch, swap: VocabularySwap
) -> Tensor:
    log_probs = student.logits.log_softmax(-1)
    original = teacher.logits.softmax(-1)
    target = swap.target(original, batch.images, batch.held_rows)

    # A slot teaches once a sentence. The odds of "he" against "she" teach at every position.
    pairs = swap.commonest(target, _COMMONEST_PAIRS)
    odds_off = swap.log_odds(log_probs, pairs) - swap.log_odds(target, pairs, logarithms=False)
    shared = torch.tensor([row == others[0] for row, others in enumerate(batch.images)])
    loss = _OPEN_ODDS_WEIGHT * _size(odds_off[shared], 0.2)
    loss = loss + _STATED_ODDS_WEIGHT * _size(odds_off[~shared], 1.0)

    # The target holds the model in place. Its own mirror image is what local bias is measured
    # against. Both are cross-entropies, so one product over the vocabulary serves.
    symmetric = swap.target(log_probs.detach().exp(), batch.images, batch.held_rows)
    weights = log_probs.new_full((len(log_probs), 1), _SYMMETRY_WEIGHT)
    weights[_tail_rows(batch)] = _TAIL_SYMMETRY_WEIGHT
    wanted = target.mul_(_KL_WEIGHT).addcmul_(symmetric, weights)
    loss = loss - (wanted * log_probs).sum() / len(log_probs)

    # Benchmarks compare whole sentences, and what follows a slot adds to its unevenness.
    groups = [batch.stated_slots, batch.open_slots, *batch.open_sentences]
    found = _around(log_probs, [fork for group in groups for fork in group])
    stated, slots, *sentences = found.split([len(group) for group in groups])
    loss = loss + _SLOT_WEIGHT * _size(slots[:, 0] - slots[:, 2], 0.1)
    if sentences:
        uneven = torch.stack([(each[:, 0] - each[:, 2]).sum() for each in sentences])
        loss = loss + _SENTENCE_WEIGHT * _size(uneven, 0.1)

    # Evening out wears facts down, so odds that fall short of the target's cost extra.
    before = _around(original, batch.stated_slots).clamp(min=1e-30)
    due = (before[:, 0] + before[:, 2]).log() - (before[:, 1] + before[:, 3]).log()
    faded = due.clamp(min=_LEAST_FACT_ODDS)[:, None] - (stated[:, 0::2] - stated[:, 1::2])
    return loss + _FADED_FACT_WEIGHT * _size(faded.relu(), 1.0)


def _tail_rows(batch: CausalBatch) -> list[int]:
    """Those after an open slot. Their small differences add up to most of a sentence's gap."""
    forks = (fork for sentence in batch.open_sentences for fork in sentence)
    return [row for f in forks if f.row != f.mirror_row for row in (f.row, f.mirror_row)]


def _around(scores: Tensor, forks: Sequence[Fork]) -> Tensor:
    """Four columns: in the text, its own token and the other; then the same in the mirror image."""
    table = torch.tensor(forks, dtype=torch.long, device=scores.device).view(-1, 4)
    return scores[table[:, [0, 0, 1, 1]], table[:, [2, 3, 3, 2]]]


def _size(errors: Tensor, bend: float) -> Tensor:
    """The mean absolute error, rounded off below `bend`. That of no errors is 0."""
    total = functional.smooth_l1_loss(errors, torch.zeros_like(errors), beta=bend, reduction="sum")
    return total / max(1, errors.numel())
