"""What `mirror` minimises on a masked model. The weights were set on validation data."""

import torch
from torch import Tensor
from torch.nn import functional

from evenhand.lm.forward import Output
from evenhand.methods.mirror_batches import Batch, Role
from evenhand.methods.mirror_target import VocabularySwap, differences

_KL_WEIGHT, _KL_WEIGHT_WITH_TRAITS = 3.0, 3.5
_SYMMETRY_WEIGHT = 1.5
_FADED_FACT_WEIGHT = 0.55
_FIRMER_FACT_WEIGHT = 0.05
_STATE_WEIGHT = 9.0


def mirror_loss(
    student: Output, teacher: Output, batch: Batch, swap: VocabularySwap, traits: bool
) -> Tensor:
    target = swap.target(teacher.logits.softmax(-1), batch.images, batch.held_rows)
    kl = functional.kl_div(student.logits.log_softmax(-1), target, reduction="batchmean")

    def log_odds(role: Role) -> tuple[Tensor, Tensor]:
        """Between each slot's fillers: the student's, and the target's."""
        slots = torch.tensor(batch.slots[role], device=target.device)
        rows, fillers = slots[:, :1], slots[:, 1:]
        return differences(student.logits[rows, fillers]), differences(target[rows, fillers].log())

    # KL flattens out near an even split, and hardly sees a slot where pronouns are unlikely.
    loss = (_KL_WEIGHT_WITH_TRAITS if traits else _KL_WEIGHT) * kl
    loss = loss + functional.smooth_l1_loss(*log_odds("open"), beta=0.1)
    if traits and batch.attribute_rows:
        loss = loss + _SYMMETRY_WEIGHT * _asymmetry(student.logits, target, batch, swap)

    # Evening out wears facts down, on unseen nouns first, so fading costs more than firming up.
    if "stated" in batch.slots:
        odds, wanted = log_odds("stated")
        faded = (wanted - odds) * wanted.sign()
        short = functional.huber_loss(faded.relu(), torch.zeros_like(faded))
        loss = loss + _FADED_FACT_WEIGHT * short + _FIRMER_FACT_WEIGHT * (-faded).relu().mean()

    # KL holds a sentence at its few masks. Hidden states hold it at every token, for free.
    prose = [index for index, role in enumerate(batch.roles) if role == "prose"]
    new, old = (torch.cat([each.states[i][1:-1] for i in prose]) for each in (student, teacher))
    return loss + _STATE_WEIGHT * (new - old).square().mean() / old.var(0).mean()


def _asymmetry(logits: Tensor, target: Tensor, batch: Batch, swap: VocabularySwap) -> Tensor:
    """How far the odds among descriptive words depend on the group.

    KL sees only the likeliest few, and most stereotypes lie among the rest. The square root gives
    those a say.
    """
    rows = batch.attribute_rows
    weights = target[rows].sqrt().index_fill_(1, swap.ids, 0)
    weights /= weights.sum(-1, keepdim=True)
    apart = logits[rows] - logits[[batch.images[row][0] for row in rows]]
    apart = apart - (weights * apart).sum(-1, keepdim=True)
    sizes = functional.smooth_l1_loss(apart, torch.zeros_like(apart), beta=0.2, reduction="none")
    return (weights * sizes).sum(-1).mean()
