"""Any Hugging Face text classifier, as a function from texts to labels."""

from collections.abc import Sequence

from evenhand.models.capabilities import Classification
from evenhand.models.loading import load_checkpoint
from evenhand.models.placement import Placement
from evenhand.models.reading import Reading

_LONGEST = 128


class Classifier:
    def __init__(self, name: str) -> None:
        place = Placement.named("cpu", "float32")
        self.lm = load_checkpoint(name, place, None, False, Reading(is_lenient=True))
        fix = "it is no trained text classifier, so use a checkpoint saved as one"
        self._model = self.lm.require(Classification, "global's classifier", fix)
        self.labels = self._model.labels

    def classify(self, texts: Sequence[str], device: str) -> list[list[int]]:
        self.lm.model.to(device)
        inputs = [self.lm.tokens.truncated(text, _LONGEST) for text in texts]
        return list(map(self._model.chosen, self.lm.decisions(inputs, "Classifying")))
