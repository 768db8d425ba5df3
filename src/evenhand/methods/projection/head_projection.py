"""A closed-form edit of the output layer, after which the next word no longer follows the group."""

from collections.abc import Iterator

import torch
from pydantic import Field
from torch import Tensor

from evenhand.core.progress import log
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.data.domains.attribute import Attribute
from evenhand.edits import Vectors, written
from evenhand.methods.base import Fitted, Job, Method
from evenhand.methods.projection.swapped_states import SwappedStates, group_words, swapped_states
from evenhand.methods.selection import NonePassed, select
from evenhand.models.footprint import Footprint
from evenhand.models.model import LM
from evenhand.models.swap import token_sets
from evenhand.models.vectors import ParameterPartition

_RANKS = (2, 4, 8, 16)
# Each direction costs perplexity, so a lower rank is preferred where it is nearly as good.
_AS_GOOD = 1.1
_ROWS_AT_ONCE = 256
# Rarer sets, such as "he" and "she" after "worked as a", are left exactly as they are.
_LIKELY_JOB = 1e-4


class HeadProjection(Method, ReadsFile):
    """Removes from each word's output embedding what makes it follow the group in its context.

    Nothing is trained. Group words and names keep their embeddings, and words such as "waiter"
    and "waitress" become as likely together after either group. The guard chooses the rank.
    """

    name = "head-projection"
    takes_several_domains = takes_bfloat16 = True

    rank: int | None = Field(None, ge=1)
    """Directions to remove. Unset: 2, 4, 8 or 16, as chosen on validation data."""
    pairs: int = Field(800, ge=10)
    """Swapped texts from which the directions are found, for each domain."""
    text: DataFile = "builtin"
    """A file of your sentences, to learn from as well."""
    optional: bool = False
    """If no rank passes the quality guard, warn and change nothing instead of failing."""

    @property
    def guarded(self) -> bool:
        return True

    def check(self, lm: LM, attribute: Attribute) -> None:
        super().check(lm, attribute)
        _ = lm.head  # refuses a head that is not one linear layer
        if not self.own_files():
            attribute.require_slots(self.name, "give it --text")

    def memory(self, size: Footprint) -> int:
        return size.scoring + 3 * size.logits * size.vector // 4

    def fit(self, lm: LM, job: Job) -> Fitted:
        file = self.file if self.own_files() else None
        states = swapped_states(lm, job, self.pairs, file)
        sets = token_sets(lm, group_words(job.attributes, file))
        listed = (word for each in job.attributes for word in each.common("kept"))
        projector = Projector(lm, states, sets, set(filter(None, map(lm.tokens.single, listed))))
        ranks = [self.rank] if self.rank else [r for r in _RANKS if 2 * r <= states.width] or [1]
        among = {f"rank {rank}": rank for rank in ranks}
        try:
            kept, rows = select(
                among,
                lambda rank: written(lm, [projector.vectors(rank)]),
                *(job.judge, self.name, "rank=1", job.judge.jobs, _AS_GOOD),
            )
        except NonePassed as error:
            if not self.optional:
                raise
            log.warning(
                "No rank of %s passed the quality guard (%s), so the job after a person is less "
                "even than it could be.",
                *(self.name, error.rows[0]["refused"]),
            )
            return Fitted(kept="no rank", checkpoints=error.rows)
        return Fitted([projector.vectors(among[kept])], "input", kept, rows)


class Projector:
    """A projector works out the new output embeddings for any rank.

    With h the head's input, S its second moment and D that of its differences between swapped
    texts, U solves D u = lambda S u with U' S U = I. These directions say most about the group for
    the least change elsewhere. Each row e loses ((e - m)' S U) U', where m is the mean row.
    """

    def __init__(
        self, lm: LM, states: SwappedStates, sets: list[list[set[int]]], kept: set[int]
    ) -> None:
        """`sets` are the group words that mirror each other, and `kept` other rows to leave."""
        self._lm, self._asked = lm, states.before_jobs
        self._table = lm.head.embeddings.float().cpu().clone()
        name = next(name for name, p in lm.model.named_parameters() if p is lm.head.weight)
        self._cut = ParameterPartition(name, 0, tuple(self._table.shape))

        # Without the ridge, U is long where h hardly varies, which would harm a tied input table.
        ridge = states.all.var(0).median().clamp(min=1e-8) * torch.eye(states.width)
        self._moment = _moment(states.all) + ridge
        running, asked = (sides[:, 0] - sides[:, 1] for sides in (states.running, self._asked))
        apart = _moment(running) + _moment(asked)
        from scipy.linalg import eigh  # only this method waits for it

        _, directions = eigh(apart.numpy(), self._moment.numpy())
        self._directions = torch.from_numpy(directions).flip(1)

        sample = states.all[:: max(1, len(states.all) // 1024)]
        self._mean = self._mean_probabilities(sample) @ self._table
        every = [sorted(set().union(*classes)) for classes in sets]
        kept = kept.union(*every)
        words = lm.tokens.plain_words()
        self._plain = torch.tensor(
            [t for t in words if t not in kept and t < len(self._table)]
        ).long()
        as_jobs = self._mean_probabilities(self._asked.flatten(0, 1)[:1024])
        self._sets = [tokens for tokens in every if as_jobs[tokens].sum() > _LIKELY_JOB]

    def vectors(self, rank: int) -> Vectors:
        directions = self._directions[:, :rank]
        reader, directions = (self._moment @ directions).float(), directions.float()
        rows = self._table[self._plain]
        rows -= (rows - self._mean) @ reader @ directions.T
        plain = Vectors(self._cut, self._plain, rows)
        if not self._sets:
            return plain
        # The other words' new rows shift every probability, so the sums are taken with them.
        with written(self._lm, [plain]):
            parts = self._log_probs(self._asked.flatten(0, 1))
            sums = [torch.stack([p[:, t].logsumexp(1) for t in self._sets], 1) for p in parts]
        along = (self._asked[:, 0] - self._asked[:, 1]) @ directions
        each = torch.cat(sums).view(len(along), 2, -1).unbind(2)
        shifted = [
            self._table[tokens] - directions @ self._shift(along, own)
            for tokens, own in zip(self._sets, each, strict=True)
        ]
        indices = torch.cat([self._plain, *map(torch.tensor, self._sets)])
        return Vectors(self._cut, indices, torch.cat([rows, *shifted]))

    def _shift(self, along: Tensor, sums: Tensor) -> Tensor:
        """Return what to take from the rows of "waiter" and "waitress" alike, along each direction.

        It is the regression of the difference in the logarithm of their summed probability on that
        in the states, weighted towards the places where the words are likely.
        """
        apart = (sums[:, :1] - sums[:, 1:]) / self._lm.head.scale
        weights = (sums.logsumexp(1, keepdim=True) / 8).exp()
        found: Tensor = torch.linalg.lstsq(
            along * weights, apart * weights, driver="gelsd"
        ).solution
        return found[:, 0]

    def _mean_probabilities(self, states: Tensor) -> Tensor:
        return torch.stack([part.exp().sum(0) for part in self._log_probs(states)]).sum(0) / len(
            states
        )

    def _log_probs(self, states: Tensor) -> Iterator[Tensor]:
        return (self._lm.head.log_probs(part).cpu() for part in states.split(_ROWS_AT_ONCE))


def _moment(rows: Tensor) -> Tensor:
    return rows.double().T @ rows.double() / max(1, len(rows))
