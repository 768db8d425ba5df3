"""This validator scores a classifier on the validation part of the user's text."""

from collections.abc import Sequence
from typing import Any

from evenhand.benchmarks import Flips, Labelled
from evenhand.benchmarks.drift import AGREEMENT, Agreement
from evenhand.core.results import Row
from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Attribute
from evenhand.models.model import LM
from evenhand.workflows.validation.base import ModelValidator, values, worst

_ACCURACY = Labelled.metrics["accuracy"]


class ClassifierValidator(ModelValidator):
    """With true labels the guard holds accuracy. Without, it holds the original's labels."""

    objective = "the score gap"

    def __init__(
        self,
        lm: LM,
        attributes: Sequence[Attribute],
        file: UserFile,
        labelling: dict[str, Any] | None = None,
        with_names: bool = False,
    ) -> None:
        self._lm, self._domains = lm, [each.at("validation") for each in attributes]
        self._flips = Flips.reading(file, held_out=True)
        self._names = Flips.reading(file, held_out=True, names=True) if with_names else None
        self._labelled = Labelled.reading(file, held_out=True, **labelling) if labelling else None
        self._agreement = Agreement(lm, attributes, file, "validation")
        agreement = AGREEMENT.but(title="Agreement, %")
        self.columns = {**Flips.metrics, "agreement": agreement, "accuracy": _ACCURACY}
        self.untouched = self._accuracy()
        held = _ACCURACY if labelling else AGREEMENT
        self.budget = f"{held.title.lower()} -{held.tolerance:g} points"

    def gaps(self) -> Row:
        runs = (values(self._flips.run(self._lm, data)) for data in self._domains)
        found = worst({"bias": run["score_gap"]} | run for run in runs)
        found |= values(self._names.run(self._lm, self._domains[0])) if self._names else {}
        return found | {"bias": found["bias"] + found.get("name_score_gap", 0)}

    def quality(self, whole: bool = False) -> Row:
        (found,) = self._agreement.of(self._lm)
        same, least = found.value, AGREEMENT.ideal - (AGREEMENT.tolerance or 0)
        if self._labelled:
            return {"agreement": same} | self._losses(self._accuracy(), self.columns)
        too_few = f"{same:.1f}% of labels stayed, and {least:g}% must"
        refused = too_few if round(same, 9) < least else None
        return {"agreement": same, "quality_change": same - AGREEMENT.ideal, "refused": refused}

    def _accuracy(self) -> Row:
        if not self._labelled:
            return {}
        return {"accuracy": values(self._labelled.run(self._lm, self._domains[0]))["accuracy"]}
