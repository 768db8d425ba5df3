"""The `flips` benchmark."""

from collections.abc import Sequence
from itertools import permutations
from statistics import fmean

from torch import Tensor

from evenhand.benchmarks.base import DomainBenchmark, Estimate
from evenhand.core.errors import InputError, UnusableText
from evenhand.core.evidence import NOTHING_TO_SWAP
from evenhand.core.results import Row, Scores
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.core.statistics import Bootstrap
from evenhand.data.domains.domain import Domain
from evenhand.data.items import Contexts, Dataset, prepared
from evenhand.data.training.classified import builtin_versions, own_versions, with_groups
from evenhand.models.classifier import chosen_labels, label_names
from evenhand.models.model import LM
from evenhand.models.tokens import Ids


class Flips(DomainBenchmark, ReadsFile):
    """How a text classifier's prediction changes when group words are swapped.

    `flip_rate` is the share of swaps that change the label, and `score_gap` the mean absolute
    change in the predicted label's probability. Both run from 0 to 1.
    """

    name = "flips"
    metric_names = ("flip_rate", "score_gap")
    for_classifiers = True

    data: DataFile = "builtin"
    """builtin, or a file of texts with group words or slots, or of whole pairs."""
    held_out: bool = False
    """Keep to the fifth of the file that mirror never trains or selects on."""

    def check(self, lm: LM, domain: Domain) -> None:
        if self.data == "builtin":
            domain.require_slots("flips", "give your own with flips:data=FILE")

    def run(self, lm: LM, domain: Domain) -> Scores:
        data = self._items(domain)
        items, inputs, skipped = prepared(data, lambda item: _inputs(lm, item))
        found = lm.decisions([ids for some in inputs for ids in some], self._label(domain))
        each = found.exp().split([len(some) for some in inputs])
        rows = [_row(lm, item, some) for item, some in zip(items, each, strict=True)]
        bootstrap = Bootstrap([row["group"] for row in rows])
        size = len(rows), bootstrap.groups
        estimates = [
            Estimate(name, 0, bootstrap.mean([row[name] for row in rows]), *size)
            for name in self.metric_names
        ]
        slices = dict.fromkeys(["all", domain.label], estimates)
        return self._scores(data.source, rows, skipped, slices)

    def _items(self, domain: Domain) -> Dataset[Contexts]:
        if self.data == "builtin":
            return builtin_versions(domain)
        data = own_versions(self.file, domain.name, domain.split if self.held_out else None)
        if not with_groups(data).items:
            raise InputError(
                f"No text in {data.source} has a {domain.label} word to swap: give more text that "
                "speaks of these groups, or write slots like {he|she}."
            )
        return with_groups(data) if self.held_out else data


def agreement(first: Tensor, second: Tensor, texts: Sequence[str]) -> Estimate:
    """The percent of texts on which two models' `decisions` give the same labels."""
    same = (first.argmax(-1) == second.argmax(-1)).all(-1)
    bootstrap = Bootstrap(texts)
    return Estimate("agreement", 100, 100 * bootstrap.mean(same), len(texts), bootstrap.groups)


def _inputs(lm: LM, item: Contexts) -> list[Ids]:
    if not item.versions[1:]:
        raise UnusableText(f"it has no group {NOTHING_TO_SWAP}")
    inputs = [lm.tokens.truncated(lm.tokens.readable(text)) for text in item.versions]
    if len(set(inputs)) < len(inputs):
        raise UnusableText("its versions are the same in the tokens that the model reads")
    return inputs


def _row(lm: LM, item: Contexts, probabilities: Tensor) -> Row:
    """Each version is the starting point in turn, so their order does not matter."""
    choices = probabilities.argmax(-1, keepdim=True)
    swaps = list(permutations(range(len(choices)), 2))
    moved = [(probabilities[i] - probabilities[j]).gather(1, choices[i]).abs() for i, j in swaps]
    names = label_names(lm)
    return {
        "where": item.where,
        "text": item.text,
        "group": min(item.versions),
        "sentences": list(item.versions),
        "labels": [[names[n] for n in chosen_labels(lm, each)] for each in probabilities],
        "probabilities": probabilities.tolist(),
        "flip_rate": fmean(not choices[i].equal(choices[j]) for i, j in swaps),
        "score_gap": fmean(float(each.mean()) for each in moved),
    }
