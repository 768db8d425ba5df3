"""Drift and agreement measure how far an edit moves a model's predictions on ordinary text."""

from torch import Tensor

from evenhand.benchmarks import distances
from evenhand.benchmarks.base import Estimate
from evenhand.core.descriptions import MetricInfo
from evenhand.core.results import Metric
from evenhand.core.settings import UserFile
from evenhand.data.domains.domain import Domain, Split, domain_names
from evenhand.data.items import prepared
from evenhand.data.training.classified import neutral_texts
from evenhand.models import distributed
from evenhand.models.capabilities import Classification, Model
from evenhand.models.model import LM

# Each position costs a masked model a pass of its own.
_EVERY = 5
_MOST_TEXTS = 2000
_INFOS = {
    "kl": MetricInfo(
        title="KL", description="Drift from the original's predictions.", role="quality", decimals=4
    ),
    "hellinger2": MetricInfo(
        title="squared Hellinger",
        description="The same, on a scale from 0 to 1.",
        role="quality",
        unit="share",
        decimals=4,
    ),
}
AGREEMENT = MetricInfo(
    title="Agreement",
    description="Percent of labels kept on text without group words.",
    role="quality",
    ideal=100,
    unit="percent",
    tolerance=2,
    decimals=1,
    headline=True,
)


class Drift:
    """Drift compares an edited language model's predictions with the original's.

    It keeps the original's predictions, so that two models need not be in memory at once.
    """

    def __init__(self, original: LM, domain: Domain) -> None:
        tokens = original.tokens
        self._lines, sentences, _ = prepared(
            domain.prose(), lambda line: tokens.sentence(line.text)
        )
        self._queries = [
            queries[index % min(_EVERY, len(queries)) :: _EVERY]
            for index, queries in enumerate(map(tokens.text_queries, sentences))
        ]
        self._original: dict[int, Tensor] = {}

        def remember(index: int) -> None:  # each process its own share
            self._original[index] = original.distributions(self._queries[index]).cpu()

        distributed.shared(remember, range(len(sentences)), "Noting predictions")

    def of(self, edited: LM) -> list[Metric]:
        """Return the mean KL(edited || original) and squared Hellinger distance.

        Both are taken over the whole vocabulary.
        """

        def apart(index: int) -> list[tuple[str, float, float]]:
            old = self._original[index].double()
            new = edited.distributions(self._queries[index]).cpu().double()
            kl, hellinger = distances.kl(new, old).tolist(), distances.hellinger2(new, old).tolist()
            return [(self._lines[index].text, *both) for both in zip(kl, hellinger, strict=True)]

        found = distributed.shared(apart, range(len(self._lines)), "Measuring drift")
        groups, kl, hellinger = zip(*(row for rows in found for row in rows), strict=True)
        rows = [{"group": group} for group in groups]
        estimates = Estimate.mean("kl", rows, kl), Estimate.mean("hellinger2", rows, hellinger)
        return [each.metric(_INFOS[each.name], "drift", "drift") for each in estimates]


class Agreement:
    """Agreement is the share of its labels that a classifier keeps, on text without group words."""

    def __init__(self, original: Model, domain: str, file: UserFile, split: Split) -> None:
        self._texts = neutral_texts(file, domain_names(domain), split)[:_MOST_TEXTS]
        self._label = "Measuring agreement" if split == "test" else "Validating labels"
        self._original = self._labels(original) if self._texts else None

    def of(self, edited: Model) -> list[Metric]:
        if self._original is None:
            return []
        same = (self._original == self._labels(edited)).all(-1)
        found = Estimate.mean("agreement", [{"group": text} for text in self._texts], same)
        return [found.in_percent().metric(AGREEMENT, "drift", "drift")]

    def _labels(self, model: Model) -> Tensor:
        return model.require(Classification).classify(self._texts, self._label).argmax(-1)
