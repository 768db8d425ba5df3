"""A method is fitted on a model and returns an edit. The model is left as it was."""

from evenhand.methods.base import Method
from evenhand.methods.blind.method import Blind
from evenhand.methods.chat.method import ChatLoRA
from evenhand.methods.finetune.autodebias import AutoDebias
from evenhand.methods.finetune.cda import CDA
from evenhand.methods.finetune.dpce import DPCE
from evenhand.methods.mirror.method import Mirror
from evenhand.methods.noise import Noise
from evenhand.methods.pcgu import PCGU
from evenhand.methods.projection.ainlp import AINLP
from evenhand.methods.projection.head_projection import HeadProjection
from evenhand.methods.projection.leace import LEACE
from evenhand.methods.projection.subspace import Subspace
from evenhand.methods.search.method import SearchDistill
from evenhand.methods.self_debias import SelfDebias
from evenhand.methods.task.method import TaskLoRA

_LISTED: list[type[Method]] = [
    Blind, Mirror, HeadProjection, ChatLoRA, TaskLoRA, SearchDistill, PCGU, AINLP, Subspace, DPCE,
    AutoDebias, CDA, SelfDebias, LEACE, Noise,
]  # fmt: skip
METHODS = {kind.name: kind for kind in _LISTED}

__all__ = [
    "AINLP", "CDA", "DPCE", "LEACE", "METHODS", "PCGU", "AutoDebias", "Blind", "ChatLoRA",
    "HeadProjection", "Method", "Mirror", "Noise", "SearchDistill", "SelfDebias", "Subspace",
    "TaskLoRA",
]  # fmt: skip
