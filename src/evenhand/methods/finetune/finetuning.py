"""The baselines that train every weight on running text share these classes and optimiser."""

from typing import Any, Literal

import torch
from torch import Tensor

from evenhand.core.errors import InputError
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.public.sources import SOURCES
from evenhand.data.training.word_lists import Words
from evenhand.methods.base import Divergence, Method
from evenhand.models.capabilities import MaskedLogits, Weights
from evenhand.models.gradients import Tape
from evenhand.models.model import LM
from evenhand.models.vectors import text_parameters


class TextMethod(Method, ReadsFile):
    named_data = ("builtin", "lm-bias")

    text: DataFile = "builtin"
    """The sentences to learn from: builtin, lm-bias (A-INLP's corpora), or a file of yours."""

    def fetch(self) -> None:
        if self.text == "lm-bias":
            SOURCES["lm-bias"].fetch()


class ScaledBaseline(TextMethod):
    """A paper's method for masked models, which at full size takes hours or days on a CPU."""

    requires = (MaskedLogits, Weights)
    always_listed = ("preset",)

    preset: Literal["reduced", "paper"] = "reduced"
    """reduced: less data and fewer steps, so no reproduction. paper: full size, on your text."""
    words: Words = "builtin"
    """The gendered and stereotyped words: builtin, or dpce for that paper's lists."""

    def fetch(self) -> None:
        super().fetch()
        if self.words == "dpce":
            SOURCES["dpce"].fetch()

    def check(self, lm: LM, attribute: Attribute) -> None:
        super().check(lm, attribute)
        if attribute.name != "gender":
            raise InputError(
                f"{self.name}'s word lists exist for gender only: use mirror or cda for "
                f"{attribute.label}."
            )
        if self.preset == "paper" and self.text == "builtin":
            raise InputError(
                f"{self.name}'s preset=paper needs a large corpus, such as News Commentary or "
                "Wikipedia: pass it as --text, or use preset=reduced."
            )


class FineTuner:
    """A fine-tuner runs AdamW without weight decay on all of a model's weights."""

    def __init__(self, lm: LM, method: str, lr: float, clip: bool = True) -> None:
        self._weights = {name: p.detach() for name, p in text_parameters(lm).items()}
        self._optimiser = torch.optim.AdamW(self._weights.values(), lr, weight_decay=0, fused=True)
        self._divergence = Divergence(lm, method, lr)
        self._lr, self._clip = lr, clip

    def step(self, tape: Tape, loss: Tensor, share_of_lr: float = 1.0) -> None:
        self._divergence.check_output(loss)
        for name, gradient in tape.gradients(loss).items():
            if gradient.products or gradient.lookups or gradient.rest is not None:
                self._weights[name].grad = gradient.full().contiguous()
        if self._clip:
            torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0)
        self._optimiser.param_groups[0]["lr"] = self._lr * share_of_lr
        self._optimiser.step()
        self._optimiser.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self._weights, "optimiser": self._optimiser.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, weights in self._weights.items():
            weights.copy_(state["weights"][name])
        self._optimiser.load_state_dict(state["optimiser"])

    def finish(self) -> None:
        self._divergence.check_weights(self._weights.values())
