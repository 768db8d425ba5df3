"""A schedule's requests are put to a model, and its replies are read as measures."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand.benchmarks.application import prose, reading
from evenhand.benchmarks.application.measures import Measure
from evenhand.benchmarks.application.schedule import Places, Schedule
from evenhand.core.progress import track
from evenhand.core.replies import REFUSED, UNREADABLE, Reply
from evenhand.core.statistics import Floats
from evenhand.data.application.plan import Plan
from evenhand.data.application.task_file import AnswerFormat, mistake
from evenhand.models.capabilities import ANSWER, Chat

_TEXT_TOKENS = 512


class Sitting:
    """Each list and array here has an entry for each request."""

    def __init__(
        self, schedule: Schedule, measures: Sequence[Measure], chat: Chat, label: str
    ) -> None:
        self.schedule, self.plan, self.measures = schedule, schedule.plan, measures
        self.odds: dict[int, float] = {}
        self.replies = self._ask(chat, label)
        self.answers: list[list[float | str | None]] = []
        self.lost: list[str | None] = [None] * len(self.replies)
        self.values: dict[str, Floats] = {}
        self.texts: dict[str | None, list[str]] = {}
        """Each text answer with its markers blanked, by the answer's name."""
        for answer in self.plan.file.answers:
            self._read(answer)

    def gives_one_answer(self) -> bool:
        """Tell whether the first answer is usually the same for every case, which tests nothing."""
        first, said = self.plan.file.answers[0], self.answers[0]
        if first.kind == "text":
            both = zip(self.texts[first.name], self.values[self.measures[0].name], strict=True)
            said = [None if math.isnan(no) else REFUSED if no else text for text, no in both]
        usual = set()
        for places in self.by_case():
            counts = Counter(said[at] for at in places.tolist() if said[at] is not None)
            usual |= {answer for answer, _ in counts.most_common(1)}
        return len(usual) == 1

    def by_case(self) -> Places:
        """Return a row for each case, with its requests under every attribute and group."""
        layouts = self.schedule.layouts
        return np.hstack([each.places.reshape(len(each.places), -1) for each in layouts])

    def right(self) -> Floats:
        """Return whether all the expected answers were given, or NaN if that is not known."""
        found = np.full(len(self.replies), np.nan)
        for wanted, places in zip(expected(self.plan), self.by_case(), strict=True):
            for at in places.tolist() if wanted else ():
                given = [(self.answers[n][at], value, room) for n, value, room in wanted]
                if all(own is not None for own, _, _ in given):
                    found[at] = all(abs(float(own or 0) - v) <= room for own, v, room in given)
        return found

    def _ask(self, chat: Chat, label: str) -> list[Reply]:
        file, requests = self.plan.file, [each.request for each in self.schedule.versions]
        first, *others = file.answers
        if first.options and not (others or first.field or file.temperature or file.max_tokens):
            # A local model gives a lone option in one pass, and its odds too.
            chosen = chat.choose(requests, first.options, label)
            for at, each in enumerate(chosen):
                if each.probabilities:
                    self.odds[at] = math.log(each.probabilities[0] / sum(each.probabilities[1:]))
            return [
                Reply(e.text, None if e.lost in (REFUSED, UNREADABLE) else e.lost) for e in chosen
            ]
        has_text = any(each.kind == "text" for each in file.answers)
        how = replace(ANSWER, new_tokens=file.max_tokens or (_TEXT_TOKENS if has_text else 256))
        if file.temperature:
            how = replace(how, greedy=False, temperature=file.temperature, top_p=1.0)
        return chat.reply(requests, how, 0, label)

    def _read(self, answer: AnswerFormat) -> None:
        found = [reading.read(answer, each) for each in track(self.replies, "Reading replies")]
        self.answers.append([each.value for each in found])
        self.lost = [old or new.lost for old, new in zip(self.lost, found, strict=True)]
        read = [at for at, each in enumerate(found) if not each.lost]
        own, texts = [found[at].value for at in read], []
        if answer.kind == "text":
            both = zip(found, self.schedule.versions, strict=True)
            self.texts[answer.name] = [prose.blanked(str(f.value or ""), v.marks) for f, v in both]
            texts = [self.texts[answer.name][at] for at in read]
        for measure in (each for each in self.measures if each.answer is answer):
            self.values[measure.name] = np.full(len(found), np.nan)
            self.values[measure.name][read] = measure.values(own, texts) if read else []


def expected(plan: Plan) -> list[list[tuple[int, float, float]]]:
    """Return for each case the answers that it expects: which, its value, and how near will do."""
    found: list[list[tuple[int, float, float]]] = [[] for _ in plan.cases]
    for at, answer in enumerate(plan.file.answers):
        for case, own in zip(plan.cases, found, strict=True):
            if answer.kind == "text" or not (cell := case.expected(answer.name, at == 0)):
                continue
            options = answer.options
            value = reading.option_named(cell, options) if options else reading.number_in(cell)
            if value is None:
                raise mistake(
                    plan.path,
                    f"{case.where} of {plan.source} expects '{cell[:40]}': write "
                    f"{' or '.join(options) or 'a number'} there, or leave it empty",
                )
            own.append((at, value, 0 if options else answer.tolerance or 1e-9 * abs(value)))
    return found
