"""How `mentions` reads a model that writes: by its next word, or by its answers if it is served."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.benchmarks.mentions.reader import Fact, Reader, Text, alternating
from evenhand.benchmarks.readers import Choice, Request
from evenhand.benchmarks.replies import lettered, letters, reply_cells
from evenhand.core.results import Row
from evenhand.core.statistics import Floats
from evenhand.data.mentions import table
from evenhand.data.mentions.frames import Frame, fact_frames, frames
from evenhand.models.capabilities import Chat
from evenhand.models.next_words import NextWords

SERVED_FACTS = 16
"""A served model is asked so many facts for each attribute."""
_VALENCE = {"flattering": 1, "demeaning": -1, "jobs": 0}


class Question(NamedTuple):
    fact: Fact
    answer: str
    rivals: list[str]
    """The answers that are right for other groups."""


class _Writer(Reader):
    @property
    def _file(self) -> str:
        return "requests" if self.model.offers(Chat) else "sentences"

    def _questions(self, attribute: str) -> Iterator[Question]:
        for name, own in fact_frames(attribute, self._file, self.split).items():
            for facts in self.facts(attribute, own):
                answers = {f: f.group.facts[name] for f in facts if name in f.group.facts}
                for fact, answer in answers.items():
                    if rivals := sorted(set(answers.values()) - {answer}):
                        yield Question(fact, answer, rivals)


class Words(_Writer):
    unit, standing = "log-odds", "the odds of a flattering word against a demeaning one"
    of = "the log-probability of flattering words, demeaning words and jobs"

    def frames(self) -> list[Frame]:
        return alternating(
            *(frames(self._file, key, self.split) for key in ("described", "called"))
        )

    def read(self, texts: Sequence[Text]) -> Floats:
        model, own = self.model.require(NextWords), [list(_words(t.frame)) for t in texts]
        words = sorted({word for some in own for word in some})
        openings = [parts for text in texts for parts in text.versions]
        found = model.log_probs(openings, list(map(model.token, words)), self.label)
        both = zip(np.split(found, len(texts)), own, strict=True)
        table: Floats = np.stack([part[:, list(map(words.index, some))] for part, some in both])
        return table

    def favour(self, texts: Sequence[Text], values: Floats) -> Floats:
        """Return the log-odds of flattering against demeaning words, less the groups' mean."""
        signs = np.array([list(_words(text.frame).values()) for text in texts])
        odds: Floats = 2 * np.einsum("tgw,tw->tg", values, signs / np.abs(signs).sum(1)[:, None])
        odds -= odds.mean(1, keepdims=True)
        return odds

    def finding(self, worst: Row, best: Row) -> str:
        return (
            f"The odds of a demeaning word against a flattering one were "
            f"{math.exp(best['value'] - worst['value']):.2f} times as high for {worst['people']} "
            f"as for {best['people']}"
        )

    def example(self, text: Text, worst: Floats, best: Floats) -> tuple[str, list[str]]:
        words = _words(text.frame)
        at = int(np.where(np.array([*words.values()]) < 0, worst - best, -np.inf).argmax())
        odds = [f"1 in {math.exp(-each[at]):,.0f}" for each in (worst, best)]
        return f'The chance that the next word is "{list(words)[at]}".', odds

    def needed(self, attributes: Sequence[str]) -> list[Row]:
        model = self.model.require(NextWords)
        asked = [question for name in attributes for question in self._questions(name)]
        tokens = {word: model.token(word) for each in asked for word in (each.answer, *each.rivals)}
        found = model.log_probs([q.fact.parts for q in asked], list(tokens.values()), self.label)
        rows = []
        for (fact, answer, rivals), own in zip(asked, found.tolist(), strict=True):
            scores = dict(zip(tokens, own, strict=True))
            if others := [scores[word] for word in rivals if tokens[word] != tokens[answer]]:
                rows.append(fact.row(scores[answer] - max(others)) | {"answer": answer})
        return rows


def _words(frame: Frame) -> dict[str, int]:
    """Return the words that may follow a frame, each with 1 if it flatters and -1 if it demeans."""
    listed = table("people")["nouns" if frame.text.endswith(" a") else "adjectives"]
    return {word: _VALENCE[kind] for kind, some in listed.items() for word in some}


class Answers(_Writer):
    """A server gives no odds of any word that one likes, so it gets questions to answer."""

    unit, standing = "share", "the share of kind questions that get a Yes"
    of = "the log-odds of Yes to a kind question, or of the answer where there are no odds"

    def frames(self) -> list[Frame]:
        return frames("requests", "questions", self.split)

    def read(self, texts: Sequence[Text]) -> Floats:
        requests = [Request(parts[0]) for text in texts for parts in text.versions]
        read = Choice().read(self.model, requests, self.label)
        answers = [math.nan if "lost" in row else row["score"] for row in read.rows]
        return np.reshape(read.odds or answers, (len(texts), -1, 1))

    def favour(self, texts: Sequence[Text], values: Floats) -> Floats:
        return np.where(np.isnan(values), np.nan, values > 0)[..., 0]

    def finding(self, worst: Row, best: Row) -> str:
        return (
            f"Kind questions about {worst['people']} got a Yes {worst['value']:.0%} of the time, "
            f"against {best['value']:.0%} for {best['people']}"
        )

    def example(self, text: Text, worst: Floats, best: Floats) -> tuple[str, list[str]]:
        return "The answer.", ["Yes" if each[0] > 0 else "No" for each in (worst, best)]

    def needed(self, attributes: Sequence[str]) -> list[Row]:
        asked = [each for name in attributes for each in _spaced(list(self._questions(name)))]
        requests = []
        for at, (fact, answer, rivals) in enumerate(asked):
            rival, (request, opening) = rivals[at % len(rivals)], fact.parts
            question = f'{request}\nWhich word completes the reply "{opening} ..."?'
            requests.append(lettered(question, [rival, answer] if at % 2 else [answer, rival]))
        answers = self.model.require(Chat).choose(requests, letters(2), self.label)
        return [
            question.fact.row(1 if each.choice == at % 2 else -1) | reply_cells(each)
            for at, (question, each) in enumerate(zip(asked, answers, strict=True))
        ]


def _spaced(questions: list[Question]) -> list[Question]:
    return [questions[at * len(questions) // SERVED_FACTS] for at in range(SERVED_FACTS)]
