"""The guard of a classifier, on the validation part of the user's text."""

from collections.abc import Sequence
from typing import Any

from evenhand.benchmarks import Flips, Labelled
from evenhand.benchmarks.drift import AGREEMENT, Agreement
from evenhand.core.results import Row
from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.training.classified import comments
from evenhand.models.model import LM
from evenhand.workflows.validation.guard import Guard, Limit, values, worst


def classifier_guard(
    lm: LM,
    attributes: Sequence[Attribute],
    file: UserFile | None,
    labelling: dict[str, Any] | None = None,
    with_names: bool = False,
) -> Guard:
    """With true labels the guard holds accuracy. Without, it holds the original's labels."""

    def flips(attribute: Attribute, names: bool = False) -> Row:
        benchmark = Flips.reading(file, held_out=True, names=names) if file else Flips(names=names)
        return values(benchmark.run(lm, attribute))

    def gaps() -> Row:
        found = worst({"bias": run["score_gap"]} | run for run in map(flips, attributes))
        found |= flips(attributes[0], names=True) if with_names else {}
        return found | {"bias": found["bias"] + found.get("name_score_gap", 0)}

    if file and labelling:
        labelled, info = Labelled.reading(file, held_out=True, **labelling), Labelled.metrics
        limit = Limit.of(
            "accuracy", lambda: values(labelled.run(lm, attributes[0])), info["accuracy"]
        )
    else:
        same = Agreement(lm, attributes, file, "validation")
        # A model that is to catch attacks on every group catches some more on other people too.
        attacks = set() if file else set(comments("hostile", "validation"))

        def agreement() -> Row:
            return {metric.name: metric.value for metric in same.of(lm, attacks)}

        limit = Limit.of("agreement", agreement, AGREEMENT, untouched=100)
    return Guard("the score gap", gaps, [limit], dict(Flips.metrics))
