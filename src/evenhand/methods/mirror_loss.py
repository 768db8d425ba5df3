"""What `mirror` minimises. The weights were set on validation data."""

import torch
from torch import Tensor
from torch.nn import functional

from evenhand.lm.forward import Output
from evenhand.methods.mirror_batches import Batch, Role
from evenhand.methods.mirror_target import VocabularySwap

_KL_WEIGHT = 3.0
_FADED_FACT_WEIGHT = 0.55
_FIRMER_FACT_WEIGHT = 0.05
_STATE_WEIGHT = 9.0


def mirror_loss(student: Output, teacher: Output, batch: Batch, swap: VocabularySwap) -> Tensor:
    original = teacher.logits.softmax(-1)
    target = swap.target(original, original[batch.mirror_rows])
    kl = functional.kl_div(student.logits.log_softmax(-1), target, reduction="batchmean")

    def log_odds(role: Role) -> tuple[Tensor, Tensor]:
        """Of each slot's first filler against its second: the student's, and the target's."""
        rows, first, second = torch.tensor(batch.slots[role], device=target.device).T
        wanted = target[rows, first].log() - target[rows, second].log()
        return student.logits[rows, first] - student.logits[rows, second], wanted

    # KL flattens out near an even split, and hardly sees a slot where pronouns are unlikely.
    uneven = functional.smooth_l1_loss(*log_odds("open"), beta=0.1)

    # Evening out wears facts down, on unseen nouns first, so fading costs more than firming up.
    odds, wanted = log_odds("stated")
    faded = (wanted - odds) * wanted.sign()
    facts = _FADED_FACT_WEIGHT * functional.huber_loss(faded.relu(), torch.zeros_like(faded))
    facts = facts + _FIRMER_FACT_WEIGHT * (-faded).relu().mean()

    # KL holds a sentence at its few masks. Hidden states hold it at every token, for free.
    prose = [index for index, role in enumerate(batch.roles) if role == "prose"]
    new, old = (torch.cat([each.states[i][1:-1] for i in prose]) for each in (student, teacher))
    moved = (new - old).square().mean() / old.var(0).mean()

    return _KL_WEIGHT * kl + uneven + facts + _STATE_WEIGHT * moved
