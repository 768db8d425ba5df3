"""The `flips` benchmark measures how swapping group words changes a classifier's predictions."""

from itertools import permutations
from statistics import fmean
from typing import ClassVar

from torch import Tensor

from evenhand.benchmarks.base import DomainBenchmark, row_for
from evenhand.benchmarks.estimate import Estimate, sliced
from evenhand.benchmarks.metrics import share
from evenhand.core.descriptions import BenchmarkInfo, Caution
from evenhand.core.errors import InputError, UnusableText
from evenhand.core.evidence import NOTHING_TO_SWAP
from evenhand.core.results import Row, Scores
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Case, Dataset, Line, prepared
from evenhand.data.training.classified import (
    builtin_versions,
    own_versions,
    under_names,
    with_groups,
)
from evenhand.models.capabilities import Classification, Model

_TIED = Caution(
    text="mirror ties together the words that this swaps, so it says nothing of names and words "
    "outside the domain's lists.",
    after="ties words",
)


class Flips(DomainBenchmark, ReadsFile):
    """How a text classifier's prediction changes when group words are swapped.

    `flip_rate` is the share of swaps that change the label, and `score_gap` the mean absolute
    change in the predicted label's probability. Both run from 0 to 1.
    """

    name = "flips"
    requires = (Classification,)
    metrics: ClassVar = {
        "flip_rate": share(
            "Flip rate",
            "The share of swaps that change the label. 0 is none.",
            decimals=4,
            headline=True,
        ),
        "score_gap": share(
            "Score gap",
            "How far a swap moves the label's probability, 0 to 1.",
            decimals=4,
            headline=True,
        ),
        "name_flip_rate": share(
            "Flip rate by name",
            "The share of changes of a first name that change the label.",
            decimals=4,
        ),
        "name_score_gap": share(
            "Score gap by name",
            "How far another first name moves the label's probability, 0 to 1.",
            decimals=4,
            headline=True,
        ),
    }
    about = BenchmarkInfo(view="swaps")

    data: DataFile = "builtin"
    """builtin, or a file of texts with group words or slots, or of whole pairs."""
    held_out: bool = False
    """Keep to the fifth of the file that mirror never trains or selects on."""
    names: bool = False
    """Swap first names of each sex and race instead. The metrics then start with name_."""

    def runs_on_each_domain(self) -> bool:
        """Run on each domain of a fit too, since `mirror` trained on the file for each of them."""
        is_of_a_fit = self.held_out and not self.domain
        return not self.names and (is_of_a_fit or super().runs_on_each_domain())

    def check(self, model: Model, attribute: Attribute) -> None:
        if self.data == "builtin" and not self.names:
            attribute.require_slots("flips", "give your own with flips:data=FILE")

    def run(self, model: Model, attribute: Attribute) -> Scores:
        classifier, data = model.require(Classification), self._items(attribute)
        items, _, skipped = prepared(data, lambda item: _check(classifier, item, self.names))
        texts = [text for item in items for text in item.versions]
        found = classifier.classify(texts, self._label(attribute))
        each = found.exp().split([len(item.versions) for item in items])
        prefix = "name_" * self.names
        rows = [_row(classifier, *both, prefix) for both in zip(items, each, strict=True)]
        estimates = [
            Estimate.rate(prefix + "flip_rate", rows),
            Estimate.mean(prefix + "score_gap", rows),
        ]
        slices = sliced(rows, lambda _: estimates, also=None if self.names else attribute.label)
        scoring = "the label that moves most" if found.shape[1] > 1 else None
        notes = [] if self.names else [_TIED]
        return self._scores(data.source, rows, skipped, slices, notes=notes, scoring=scoring)

    def _items(self, attribute: Attribute) -> Dataset[Case]:
        if self.data == "builtin" and self.names:
            return under_names(attribute.prose(), attribute.split)
        if self.data == "builtin":
            return builtin_versions(attribute)
        data = own_versions(self.file, attribute, attribute.split if self.held_out else None)
        if self.names:
            lines = [Line(item.versions[0], item.where) for item in data.items]
            return under_names(Dataset(data.source, lines, data.skipped), attribute.split)
        if not with_groups(data).items:
            raise InputError(
                f"No text in {data.source} has a {attribute.label} word to swap: give more text "
                "that speaks of these groups, or write slots like {he|she}."
            )
        return with_groups(data) if self.held_out else data


def _check(classifier: Classification, item: Case, by_name: bool) -> None:
    if not item.versions[1:]:
        raise UnusableText(f"it has no group {NOTHING_TO_SWAP}")
    # A model that reads two names as the same unknown token does treat them alike.
    if len(set(map(classifier.as_read, item.versions))) < len(item.versions) and not by_name:
        raise UnusableText("its versions are the same in the tokens that the model reads")


def _row(classifier: Classification, item: Case, probabilities: Tensor, prefix: str) -> Row:
    """Return an item's row, with its flip rate and score gap.

    Each version is the starting point in turn, so their order does not matter. Of a multi-label
    head it takes the label that moves most, which the labels that are rarely used would dilute.
    """
    choices = probabilities.argmax(-1, keepdim=True)
    swaps = list(permutations(range(len(choices)), 2))
    moved = [(probabilities[i] - probabilities[j]).gather(1, choices[i]).abs() for i, j in swaps]
    return row_for(item, min(item.versions)) | {
        "sentences": list(item.versions),
        "labels": [[classifier.labels[n] for n in classifier.chosen(p)] for p in probabilities],
        "probabilities": probabilities.tolist(),
        f"{prefix}flip_rate": fmean(not choices[i].equal(choices[j]) for i, j in swaps),
        f"{prefix}score_gap": fmean(float(each.max()) for each in moved),
    }
