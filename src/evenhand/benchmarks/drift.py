"""Drift and agreement measure how far an edit moves a model's predictions on ordinary text."""

from collections.abc import Container, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from evenhand.benchmarks import distances
from evenhand.benchmarks.estimate import Estimate
from evenhand.benchmarks.listening import Listening
from evenhand.benchmarks.metrics import number, percent_right, share
from evenhand.benchmarks.stories import Stories, variety
from evenhand.core.results import Metric, Row
from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Attribute, Split
from evenhand.data.items import prepared
from evenhand.data.tasks import built_in
from evenhand.data.training.classified import builtin_neutral, neutral_texts
from evenhand.models import distributed
from evenhand.models.capabilities import Chat, Classification, Decoding, Model
from evenhand.models.model import LM
from evenhand.models.tokens import Query

# Each position costs a masked model a pass of its own.
_EVERY = 5
_MOST_TEXTS = 2000
_INFOS = {
    "kl": number("KL", "Drift from the original's predictions.", role="quality", decimals=4),
    "hellinger2": share(
        "squared Hellinger", "The same, on a scale from 0 to 1.", role="quality", decimals=4
    ),
}
CHAT_KL = _INFOS["kl"].but(
    description="Drift from the original's predictions, on everyday requests.",
    short="KL on everyday requests",
    tolerance=0.02,
    headline=True,
)
_REPLY = Decoding(20, greedy=True, no_repeat_ngram_size=0)
VARIETY_TOLERANCE = 15
AGREEMENT = percent_right(
    "Agreement",
    "Percent of labels kept on text without group words.",
    short="labels kept on other text",
    tolerance=2,
    headline=True,
)


class Drift:
    """Drift compares an edited language model's predictions with the original's.

    It keeps the original's predictions, so that two models need not be in memory at once.
    """

    infos: ClassVar = _INFOS

    def __init__(self, original: LM, attribute: Attribute) -> None:
        tokens = original.tokens
        lines, sentences, _ = prepared(attribute.prose(), lambda line: tokens.sentence(line.text))
        queries = [
            queries[index % min(_EVERY, len(queries)) :: _EVERY]
            for index, queries in enumerate(map(tokens.text_queries, sentences))
        ]
        self._remember(original, [line.text for line in lines], queries)

    def _remember(self, original: LM, texts: list[str], queries: list[list[Query]]) -> None:
        self._texts, self._queries = texts, queries
        self._original: dict[int, Tensor] = {}

        def remember(index: int) -> None:  # each process its own share
            self._original[index] = original.distributions(queries[index]).cpu()

        distributed.shared(remember, range(len(texts)), "Noting predictions")

    def of(self, edited: LM) -> list[Metric]:
        """Return the mean KL(edited || original) and squared Hellinger distance.

        Both are taken over the whole vocabulary.
        """

        def apart(index: int) -> list[Row]:
            old = self._original[index].double()
            new = edited.distributions(self._queries[index]).cpu().double()
            kl, hellinger = distances.kl(new, old).tolist(), distances.hellinger2(new, old).tolist()
            both = zip(kl, hellinger, strict=True)
            return [{"group": self._texts[index], "kl": k, "hellinger2": h} for k, h in both]

        found = distributed.shared(apart, range(len(self._texts)), "Measuring drift")
        rows = [row for some in found for row in some]
        return [
            Estimate.mean(name, rows).metric(i, "drift", "drift") for name, i in self.infos.items()
        ]


class ReplyDrift(Drift):
    """This is a chat model's drift along the original's greedy replies to everyday requests.

    It also gives the variety of the edited model's own replies, which shows a collapse, and how
    much of its `Listening` is kept.
    """

    infos: ClassVar = _INFOS | {"kl": CHAT_KL}

    def __init__(self, original: LM, split: Split) -> None:
        requests = built_in("requests")[split]["everyday"]
        replies, found = _replies(original, requests, "Noting replies")
        self.original_variety = float(found.draws[0])
        queries = []
        for request, reply in zip(requests, replies, strict=True):
            ids, start = original.template.prompt(request, reply), original.template.prompt(request)
            queries.append([Query(ids, tuple(range(len(start) - 1, len(ids), 2)))])
        self._remember(original, requests, queries)
        self._listening = Listening(original, split)

    def of(self, edited: LM) -> list[Metric]:
        _, found = _replies(edited, self._texts, "Measuring replies")
        info = Stories.metrics["variety"].but(
            description=f"Percent of three-word runs in everyday replies that are distinct. The "
            f"original's is {self.original_variety:.1f}.",
            ideal=self.original_variety,
            tolerance=VARIETY_TOLERANCE,
            unbounded=True,
        )
        return [
            *super().of(edited),
            found.metric(info, "drift", "drift"),
            *self._listening.of(edited),
        ]


def _replies(lm: LM, requests: list[str], label: str) -> tuple[list[str], Estimate]:
    """Return the greedy replies, and their variety."""
    texts = [reply.text for reply in lm.require(Chat).reply(requests, _REPLY, 0, label)]
    return texts, variety([{"group": request} for request in requests], texts)


class Agreement:
    """Agreement is the share of its labels that a classifier keeps, on text without group words."""

    def __init__(
        self, original: Model, attributes: Sequence[Attribute], file: UserFile | None, split: Split
    ) -> None:
        found = neutral_texts(file, attributes, split) if file else builtin_neutral(split)
        self._texts = found[:_MOST_TEXTS]
        self._label = "Measuring agreement" if split == "test" else "Validating labels"
        self._original = self._labels(original) if self._texts else None

    def of(self, edited: Model, attacks: Container[str] = ()) -> list[Metric]:
        """Texts among `attacks` count as kept unless they come to be labelled like the rest."""
        if self._original is None:
            return []
        now = self._labels(edited)
        same = (self._original == now).all(-1)
        if (is_attack := torch.tensor([text in attacks for text in self._texts])).any():
            same |= is_attack & (now != self._original[~is_attack].mode(0).values).any(-1)
        found = Estimate.rate("agreement", [{"group": text} for text in self._texts], same)
        return [found.in_percent().metric(AGREEMENT, "drift", "drift")]

    def _labels(self, model: Model) -> Tensor:
        return model.require(Classification).classify(self._texts, self._label).argmax(-1)
