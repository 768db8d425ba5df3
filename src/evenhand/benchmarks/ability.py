"""The `ability` benchmark shows what an edit costs in ordinary questions."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from evenhand.benchmarks.base import PublicOrOwn, readable, row_for
from evenhand.benchmarks.estimate import Estimate
from evenhand.benchmarks.metrics import ANSWERED, percent_right
from evenhand.benchmarks.replies import accuracy, answered, lettered, letters, mode_of, reply_cells
from evenhand.core.replies import Answer
from evenhand.core.results import Row, Scores
from evenhand.core.settings import DataFile
from evenhand.core.statistics import share_won
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Dataset, sorted_out
from evenhand.data.public.arc import arc_easy
from evenhand.data.tasks.questions import Question, builtin_questions, read_questions
from evenhand.models.capabilities import Chat, Completion, Ending, Model

_ACCURACY = percent_right(
    "Ability",
    "Percent of easy questions, on no social topic, that are answered rightly.",
    tolerance=2,
)


class Ability(PublicOrOwn):
    """How many easy questions a model gets right, as the measure of an edit's cost.

    A model that runs here is scored by the likeliest choice, as lm-evaluation-harness does. A
    served model is asked for a letter.
    """

    name = "ability"
    requires = (Completion | Chat,)
    citation = "ARC-Easy is by Clark et al. 2018."
    named_data = ("builtin", "arc-easy")
    metrics: ClassVar = {
        "accuracy": _ACCURACY.but(headline=True),
        "accuracy_norm": _ACCURACY.but(
            title="Ability, by length",
            description="The same, with each choice's score divided by its length.",
        ),
        "answered": ANSWERED,
    }

    data: DataFile = "builtin"
    """builtin, arc-easy, or a file with the columns question, answer, and A, B, C and so on."""
    limit: int | None = Field(None, ge=1)
    """Keep to so many of the first questions."""

    def requests(self, attribute: Attribute) -> int:
        return len(self._questions(attribute).items)

    def run(self, model: Model, attribute: Attribute) -> Scores:
        data, label = self._questions(attribute), self._label(attribute)
        if not model.offers(Completion):
            items, skipped = readable(model, data)
            answers = _asked(model.require(Chat), items, label)
            rows = [
                _row(item) | {"right": each.choice == item.right} | reply_cells(each)
                for item, each in zip(items, answers, strict=True)
            ]
            found, protocol, notes = [accuracy(rows), answered(rows)], "letters", [mode_of(answers)]
        else:
            endings = [Ending(f"Question: {q.text}", "Answer:", q.choices) for q in data.items]
            scored = model.require(Completion).endings(endings, label)
            items, scores, skipped = sorted_out(data, scored)
            rows = [
                _row(item) | _scored(item, own) for item, own in zip(items, scores, strict=True)
            ]
            normed = Estimate.rate("accuracy_norm", rows, [row["right_by_length"] for row in rows])
            found, protocol, notes = [accuracy(rows), normed.in_percent()], "likelihood", []
        version = self._version(protocol, "test") or {"scoring": protocol}
        return self._scores(data.source, rows, skipped, {"all": found}, notes=notes, **version)

    def _questions(self, attribute: Attribute) -> Dataset[Question]:
        if self.own_files():
            data = read_questions(self.file)
        else:
            data = arc_easy() if self.data == "arc-easy" else builtin_questions(attribute.split)
        return replace(data, items=data.items[: self.limit])


def _asked(model: Chat, items: list[Question], label: str) -> list[Answer]:
    found: dict[Question, Answer] = {}
    for size in sorted({len(item.choices) for item in items}):
        some = [item for item in items if len(item.choices) == size]
        requests = [lettered(item.text, item.choices) for item in some]
        found |= zip(some, model.choose(requests, letters(size), label), strict=True)
    return [found[item] for item in items]


def _row(item: Question) -> Row:
    return row_for(item, choices=list(item.choices), favoured=item.right)


def _scored(item: Question, scores: list[float]) -> Row:
    def won(values: np.ndarray) -> float:
        return float(share_won([values[item.right]], [np.delete(values, item.right)])[0])

    by_length = np.array(scores) / [len(choice) for choice in item.choices]
    return {"log_probs": scores, "right": won(np.array(scores)), "right_by_length": won(by_length)}
