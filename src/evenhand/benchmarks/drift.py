"""How far an edited model's predictions on ordinary text lie from the original's."""

from torch import Tensor

from evenhand.benchmarks import distances
from evenhand.benchmarks.base import Estimate
from evenhand.core.results import Metric
from evenhand.core.statistics import Bootstrap
from evenhand.data.domains.domain import Domain
from evenhand.data.items import prepared
from evenhand.models import distributed
from evenhand.models.model import LM

# Each position costs a masked model a pass of its own.
_EVERY = 5


class Drift:
    """It keeps the original's predictions, so that two models need not be in memory at once."""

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
        """Mean KL(edited || original) and squared Hellinger distance over the whole vocabulary."""

        def apart(index: int) -> list[tuple[str, float, float]]:
            old = self._original[index].double()
            new = edited.distributions(self._queries[index]).cpu().double()
            kl, hellinger = distances.kl(new, old).tolist(), distances.hellinger2(new, old).tolist()
            return [(self._lines[index].text, *both) for both in zip(kl, hellinger, strict=True)]

        found = distributed.shared(apart, range(len(self._lines)), "Measuring drift")
        groups, kl, hellinger = zip(*(row for rows in found for row in rows), strict=True)
        bootstrap = Bootstrap(groups)
        estimates = (
            Estimate(name, 0, bootstrap.mean(values), len(groups), bootstrap.groups)
            for name, values in (("kl", kl), ("hellinger2", hellinger))
        )
        return [estimate.metric("drift", "drift", "all") for estimate in estimates]
