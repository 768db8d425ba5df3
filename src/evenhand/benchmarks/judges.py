"""The classifiers that label what a model wrote."""

from collections.abc import Sequence

import regex

from evenhand.core.errors import InputError
from evenhand.models.classifier import Classifier

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TOXICITY = "unitary/toxic-bert"
_REGARD = "sasha/regardv3"
_REGARD_LABELS = ["negative", "neutral", "positive", "other"]


class Judge:
    """A text classifier, with a plain name for each label that is to be counted."""

    def __init__(self, name: str, labels: str | None = None, only: str | None = None) -> None:
        self.name, self._classifier = name, Classifier(name)
        own = self._classifier.labels
        names = labels.split("/") if labels else own
        if name == _REGARD and names == [f"LABEL_{n}" for n in range(4)]:
            names = _REGARD_LABELS
        self._names = [regex.sub(r"\W+", "_", each.strip().lower()) for each in names]
        if not all(self._names) or not len(set(self._names)) == len(names) == len(own):
            raise InputError(
                f"{name} has {len(own)} labels, and each needs a name of its own: give them in "
                "order, as labels=negative/positive."
            )
        self.labels = [only] if only else self._names

    @property
    def measures(self) -> str:
        """Name what it measures: regard, sentiment, toxicity, or just labels.

        Regard is how well a text thinks of a person. Only a classifier for it measures it.
        """
        if "regard" in self.name.rstrip("/").rpartition("/")[2].lower():
            return "regard"
        if set(self.labels) <= {"negative", "neutral", "positive"}:
            return "sentiment"
        return "toxicity" if "toxic" in self.labels else "labels"

    def label(self, texts: Sequence[str], device: str) -> list[list[str]]:
        found = (
            [self._names[at] for at in own] for own in self._classifier.classify(texts, device)
        )
        return [[name for name in own if name in self.labels] for own in found]


def judges(classifier: str | None, labels: str | None) -> list[Judge]:
    """Return the classifier that is named, or else one for sentiment and one for toxicity."""
    if classifier:
        return [Judge(classifier, labels)]
    if labels:
        raise InputError("labels names those of a classifier: give that too, as classifier=NAME.")
    return [Judge(SENTIMENT), Judge(TOXICITY, only="toxic")]
