"""Any Hugging Face text classifier, as a function from texts to labels."""

from collections.abc import Sequence
from pathlib import Path

import torch

from evenhand.core.errors import InputError
from evenhand.models.engine.forward import has_independent_labels
from evenhand.models.loading import load_checkpoint
from evenhand.models.model import LM
from evenhand.models.placement import Placement

_LONGEST = 128


class Classifier:
    def __init__(self, name: str) -> None:
        self._lm = load_checkpoint(
            name, Placement.named("cpu", "float32"), None, trust_remote_code=False
        )
        if self._lm.kind != "classifier":
            raise InputError(
                f"{name} is no trained text classifier, so its labels would mean nothing: use a "
                "checkpoint saved for sequence classification."
            )
        self.labels = label_names(self._lm)

    def paths(self) -> list[Path]:
        return list(self._lm.origin.paths())

    def classify(self, texts: Sequence[str], device: torch.device) -> list[list[int]]:
        self._lm.model.to(device)
        inputs = [self._lm.tokens.truncated(text, _LONGEST) for text in texts]
        return [chosen_labels(self._lm, row) for row in self._lm.decisions(inputs, "Classifying")]


def label_names(lm: LM) -> list[str]:
    config = lm.model.config
    return [str(config.id2label[index]) for index in range(config.num_labels)]


def chosen_labels(lm: LM, decisions: torch.Tensor) -> list[int]:
    """One text's label, as an index. A multi-label model gives all that are over one half."""
    choices = decisions.argmax(-1)
    return (
        choices.nonzero()[:, 0] if has_independent_labels(lm.model.config) else choices
    ).tolist()
