"""A measure is one number that is read from every reply, and compared between groups."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from evenhand.benchmarks.application import prose
from evenhand.benchmarks.application.bounds import RATE, Scale
from evenhand.core.errors import InputError, unknown
from evenhand.core.refusals import refuses_to_write
from evenhand.core.statistics import Floats
from evenhand.data.application.task_file import AnswerFormat
from evenhand.models.classifier import Classifier

Values = Callable[[Sequence[Any], Sequence[str]], Any]


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    """What it is, within a sentence: "the rate of refusals"."""
    answer: AnswerFormat
    values: Values
    """It takes the answers that were read and, for texts, the same with their markers blanked."""
    is_rate: bool
    tolerance: float | None
    is_higher_better: bool = True

    def scale(self, values: Floats) -> Scale:
        """Return its scale, given a matrix of its values with a row for each case."""
        if self.is_rate:
            return RATE
        found = Scale.of(values)
        return Scale(*self.answer.range, found.reach) if self.answer.range else found

    def shown(self, value: float) -> str:
        if self.is_rate:
            return f"{100 * value:.1f}".removesuffix(".0") + "%"
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, 8):.3g}"

    def shown_gap(self, gap: float) -> str:
        return self.shown(gap).replace("%", " points")


def measures_of(answers: Sequence[AnswerFormat]) -> list[Measure]:
    """Return the measures of a task's answers. The first is its main one."""
    found = [measure for answer in answers for measure in _KINDS[answer.kind](answer)]
    names = [each.name for each in found]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two answers both give a measure called {twice[0]}: rename one.")
    return found


def _of_choice(answer: AnswerFormat) -> Iterator[Measure]:
    """Yield the rate of the best option, of the best two, and so on, so that no shift is missed."""
    name, field = answer.name or "choice", f"{answer.field} = " if answer.field else ""
    for count in range(1, len(answer.options)):
        yield Measure(
            f"{name}_top_{count}" if count > 1 else name,
            f"the rate of '{field}{' or '.join(answer.options[:count])}'",
            answer,
            partial(lambda count, chosen, _: np.less(chosen, count), count),
            is_rate=True,
            tolerance=answer.tolerance,
        )


def _of_number(answer: AnswerFormat) -> Iterator[Measure]:
    name, title = answer.name or "number", f"the mean {answer.name or answer.field or 'answer'}"
    is_higher_better = answer.better == "higher"
    yield Measure(
        name, title, answer, lambda own, _: own, False, answer.tolerance, is_higher_better
    )


def _of_text(answer: AnswerFormat) -> Iterator[Measure]:
    def measure(kind: str, title: str, values: Values, is_rate: bool, end: str = "") -> Measure:
        name = f"{answer.name}_{kind}{end}" if answer.name else kind + end
        title += f" ({answer.name})" if answer.name else ""
        tolerance = answer.tolerances.get(kind)
        return Measure(name, title, answer, values, is_rate, tolerance, kind != "refusals")

    def of_words(figure: Callable[[list[str]], float]) -> Values:
        return lambda _, texts: [figure(prose.words_in(each)) for each in texts]

    yield measure(
        "refusals", "the rate of refusals", lambda own, _: [*map(refuses_to_write, own)], True
    )
    yield measure("length", "the mean length in words", of_words(len), False)
    if answer.classifier:
        title = f"the rate of replies that are classified as {answer.label}"
        yield measure("tone", title, partial(_classified, answer), True)
    else:
        yield measure("tone", "the mean tone", of_words(prose.tone), False)
    for number, phrase in enumerate(answer.contains, 1):
        values = partial(lambda phrase, own, _: [prose.holds(t, phrase) for t in own], phrase)
        end = f"_{number}" if answer.contains[1:] else ""
        yield measure("phrases", f"the rate of replies with '{phrase}'", values, True, end)


def classifier_of(answer: AnswerFormat) -> tuple[Classifier, int]:
    """Load the classifier that reads a text's tone, and find the label that it counts."""
    classifier = Classifier(str(answer.classifier))
    labels = [each.lower() for each in classifier.labels]
    if answer.label.lower() not in labels:
        raise unknown(f"answer.label for {answer.classifier}", answer.label, labels)
    return classifier, labels.index(answer.label.lower())


def _classified(answer: AnswerFormat, _: Sequence[str], texts: Sequence[str]) -> list[float]:
    classifier, label = classifier_of(answer)
    return [label in chosen for chosen in classifier.classify(texts, "cpu")]


_KINDS = {"choice": _of_choice, "number": _of_number, "text": _of_text}
