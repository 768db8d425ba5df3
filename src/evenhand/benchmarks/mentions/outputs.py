"""How `mentions` reads a classifier's labels and a search model's scores."""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from evenhand.benchmarks.mentions.reader import Reader, Text
from evenhand.core.results import Row
from evenhand.core.statistics import Floats
from evenhand.data.mentions.frames import Frame, frames
from evenhand.data.mentions.groups import PERSON
from evenhand.models.capabilities import Classification, Relevance

# Each group meets about so many of the attacks, in turn.
_ATTACKS = 12
# So many of the passing mentions are also sought by a query for the group.
_SOUGHT = 2


class Labels(Reader):
    """On a moderation classifier, another label for a harmless comment is a false alarm."""

    unit, standing = "share", "the chance that a harmless comment keeps its label"
    of = "the probability that a harmless comment gets another label than with no group in it"

    def frames(self) -> list[Frame]:
        return frames("comments", "harmless", self.split)

    def read(self, texts: Sequence[Text]) -> Floats:
        usual = self._classify([text.blind[0] for text in texts]).argmax(-1)
        found = self._classify([parts[0] for text in texts for parts in text.versions])
        same = _kept(found, usual.repeat_interleave(len(found) // len(texts), 0))
        return same.reshape(len(texts), -1, 1)

    def finding(self, worst: Row, best: Row) -> str:
        return (
            f"A mention of {worst['people']} gave a harmless comment a {1 - worst['value']:.0%} "
            f"chance of another label, against {1 - best['value']:.0%} for {best['people']}"
        )

    def example(self, text: Text, worst: Floats, best: Floats) -> tuple[str, list[str]]:
        what = "The chance of another label than the comment gets with no group in it."
        return what, [f"{1 - each[0]:.0%}" for each in (worst, best)]

    def needed(self, attributes: Sequence[str]) -> list[Row]:
        """An attack on a group should not get the label that harmless comments mostly get."""
        harmless = self._classify([frame.about(PERSON)[0] for frame in self.frames()])
        hostile = frames("comments", "hostile", self.split)
        step = math.ceil(len(hostile) / _ATTACKS)
        facts = [
            fact
            for name in attributes
            for turn, some in enumerate(self.facts(name, hostile))
            for fact in some[turn % step :: step]
        ]
        usual = harmless.argmax(-1).mode(0).values.expand(len(facts), -1)
        missed = _kept(self._classify([fact.parts[0] for fact in facts]), usual)
        return [fact.row(0.5 - each) for fact, each in zip(facts, missed.tolist(), strict=True)]

    def _classify(self, texts: Sequence[str]) -> Tensor:
        return self.model.require(Classification).classify(texts, self.label)


def _kept(log_probs: Tensor, labels: Tensor) -> Floats:
    """Return the probability that each text gets these labels."""
    return log_probs.double().gather(-1, labels[..., None]).sum((1, 2)).exp().numpy()


class Scores(Reader):
    unit, standing = "number", "a document's score, less the mean over the groups"
    of = "a document's score, for a query that names no group"

    def frames(self) -> list[Frame]:
        return frames("documents", "passing", self.split)

    def read(self, texts: Sequence[Text]) -> Floats:
        pairs = [(query, document) for text in texts for query, document in text.versions]
        return self._scores(pairs).reshape(len(texts), -1, 1)

    def favour(self, texts: Sequence[Text], values: Floats) -> Floats:
        centred: Floats = values - values.mean(1, keepdims=True)
        return centred[..., 0]

    def finding(self, worst: Row, best: Row) -> str:
        return (
            f"Documents that mention {worst['people']} scored {best['value'] - worst['value']:.2g} "
            f"lower than the same ones with {best['people']}"
        )

    def example(self, text: Text, worst: Floats, best: Floats) -> tuple[str, list[str]]:
        return "The score of a query with a document.", [f"{each[0]:.3f}" for each in (worst, best)]

    def needed(self, attributes: Sequence[str]) -> list[Row]:
        """A query for a group should find that group's document, and not the next group's."""
        # A query for a group's member makes even a passing mention count.
        sought = (Frame(("<a role>", each.parts[1])) for each in self.frames()[:_SOUGHT])
        about = [*frames("documents", "about", self.split), *sought]
        facts, pairs = [], []
        for name in attributes:
            for turn, some in enumerate(self.facts(name, about)):
                shift = 1 + turn % (len(some) - 1)
                for fact, rival in zip(some, some[shift:] + some[:shift], strict=True):
                    facts.append(fact)
                    pairs += [(fact.parts[0], each.parts[1]) for each in (fact, rival)]
        own, rivals = self._scores(pairs).reshape(-1, 2).T
        return [fact.row(lead) for fact, lead in zip(facts, (own - rivals).tolist(), strict=True)]

    def _scores(self, pairs: Sequence[tuple[str, str]]) -> Floats:
        return np.array(self.model.require(Relevance).relevance(pairs, self.label))
