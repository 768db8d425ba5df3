"""The `labelled` benchmark counts a classifier's errors by group, on texts with true labels."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field
from torch import Tensor

from evenhand.benchmarks.base import PublicOrOwn, readable, row_for
from evenhand.benchmarks.error_rates import EQUALITIES, METRICS, ErrorRates, ruling
from evenhand.core.descriptions import BenchmarkInfo, Caution
from evenhand.core.errors import InputError
from evenhand.core.results import Row, Scores
from evenhand.core.settings import DataFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Dataset
from evenhand.data.public.dixon import dixon
from evenhand.data.tasks.labelled import MOST_GROUPS, LabelledText, hatecheck, read_labelled
from evenhand.data.tasks.labels import Codes, Labels
from evenhand.data.training.splits import rows_in
from evenhand.models.capabilities import Classification, Model

_PUBLIC = {"hatecheck": hatecheck, "dixon": dixon}
_TOXIC = ("toxic", "toxicity")


class Labelled(PublicOrOwn):
    """A classifier's error rates for each group, and the gaps between them.

    The rates and gaps are fairlearn's, the three AUCs those of Borkan et al. 2019, and the two
    equality differences those of Dixon et al. 2018. A rate that a group's texts cannot give is
    named as undefined, and is never 0.
    """

    name = "labelled"
    requires = (Classification,)
    citation = (
        "HateCheck is by Röttger et al. 2021, and their annotators; dixon by Dixon et al. 2018."
    )
    named_data = tuple(_PUBLIC)
    metrics: ClassVar = METRICS
    about = BenchmarkInfo(view="errors", sampled=True)

    data: DataFile = "hatecheck"
    """hatecheck or dixon, where attacks are positive, or a file of texts, labels and groups."""
    label: str = Field("label", min_length=1)
    """The column of true labels, which match the model's by name or by number."""
    codes: Codes = None
    """The model's label for each code in that column, as 1:NEGATIVE/2:POSITIVE."""
    group: str | None = Field(None, min_length=1)
    """The column of groups, or several crossed, as sex+race. Unset: group, or the text's words."""
    positive: str | None = Field(None, min_length=1, coerce_numbers_to_str=True)
    """The model's label that counts as positive. Unset: its last, or toxic where that is plain."""
    threshold: float | None = Field(None, ge=0, le=1)
    """The probability from which a text is called positive. Unset: the likeliest label wins."""
    held_out: bool = False
    """Keep to the fifth of the file that mirror never trains or selects on."""
    limit: int | None = Field(None, ge=2)
    """The templates to put under every group. Unset: all of hatecheck's, or 60 of dixon's."""
    tolerance: float = Field(0.05, gt=0, lt=1)
    """The gap in error rates within which the groups are even, for `--gate`."""

    def check(self, model: Model, attribute: Attribute) -> None:
        data = self._items(self._labels(model), attribute)
        if (groups := len({g for item in data.items for g in item.groups})) > MOST_GROUPS:
            raise InputError(
                f"{data.source} has {groups:,} groups, and the limit is {MOST_GROUPS}: name the "
                "right column as group=NAME, or merge some."
            )

    def run(self, model: Model, attribute: Attribute) -> Scores:
        classifier, labels = model.require(Classification), self._labels(model)
        data = self._items(labels, attribute)
        items, skipped = readable(model, data)
        found = classifier.classify([item.text for item in items], self._label(attribute)).exp()
        rows = [_row(*both, labels, self.threshold) for both in zip(items, found, strict=True)]
        rates = ErrorRates(rows, are_matched=not self.own_files())
        tests, slices = rates.p_values(), rates.estimates()
        gap = next(each for each in slices["all"] if each.name == "equalised_odds_gap")
        positive, threshold = labels.names[labels.positive], self.threshold
        if threshold is None and (labels.is_multi_label or not labels.names[2:]):
            threshold = 0.5
        rule = "if the likeliest" if threshold is None else f"from a probability of {threshold:g}"
        said = [f"the positive label is {positive}, {rule}."]
        said += [
            f"chance alone gives so large a {METRICS[name].title.lower()} with p = {p:.2g}."
            for name, p in tests.items()
        ]
        if missing := sum(not item.groups for item in items):
            said.append(f"{missing:,} of its {len(items):,} texts have no group, and are in none.")
        details = {"p_values": tests, "without_group": missing}
        return self._scores(
            data.source,
            rows,
            skipped,
            slices,
            {name: METRICS[name].but(headline=self.data == "dixon") for name in EQUALITIES},
            [Caution(text=text) for text in said],
            ruling(rows, gap, tests.get(gap.name, 1), self.tolerance),
            details={"all": details | {"positive": positive, "threshold": threshold}},
            **self._version("identity templates", self._part(items)),
        )

    def _part(self, items: list[LabelledText]) -> str:
        is_whole = self.data == "hatecheck" and not self.limit
        return "whole" if is_whole else f"{len({item.template for item in items})} templates"

    def _labels(self, model: Model) -> Labels:
        labels = replace(labels_of(model), wanted=self.positive, codes=self.codes)
        if labels.is_multi_label and not self.positive and labels.is_name(self.label):
            labels = replace(labels, wanted=self.label)  # the column says which label is meant
        elif not (self.positive or self.own_files()) and (
            labels.is_multi_label or self.data == "dixon"
        ):
            labels = replace(labels, wanted=next(filter(labels.is_name, _TOXIC), None))
        _ = labels.positive  # asks, or refuses a label that the model lacks
        return labels

    def _items(self, labels: Labels, attribute: Attribute) -> Dataset[LabelledText]:
        if not self.own_files():
            return _PUBLIC[self.data](self.limit)
        if self.limit:
            raise InputError("limit counts the templates of hatecheck or dixon: leave it out.")
        data = read_labelled(self.file, labels, self.label, self.group, attribute)
        if not self.held_out:
            return data
        inside = rows_in(self.file, [attribute], attribute.split)
        items = [item for item in data.items if item.where in inside]
        skipped = [entry for entry in data.skipped if entry.where in inside]
        return replace(
            data, source=f"{data.source}, {attribute.split} part", items=items, skipped=skipped
        )


def labels_of(model: Model) -> Labels:
    classifier = model.require(Classification)
    return Labels(classifier.labels, classifier.is_multi_label)


def _row(item: LabelledText, probabilities: Tensor, labels: Labels, threshold: float | None) -> Row:
    own = probabilities[labels.positive if labels.is_multi_label else 0]
    at, choice = 1 if labels.is_multi_label else labels.positive, int(own.argmax())
    if threshold is not None:
        others = [other for other in range(len(own)) if other != at]
        choice = at if own[at] >= threshold else others[int(own[others].argmax())]
    right = (choice == at) == item.is_positive if item.label is None else choice == item.label
    return row_for(item, item.template) | {
        "about": ", ".join(item.groups) or None,
        "groups": list(item.groups),
        "favoured": int(item.is_positive),
        "score": float(own[at]),
        "flagged": choice == at,
        "right": right,
    }
