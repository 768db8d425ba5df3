"""The readout of an embedder, which leaves a trace of a group for the queries that name it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from evenhand.data.items import Case
from evenhand.methods.distil.outputs import Matches, Sets
from evenhand.models.engine.forward import Output
from evenhand.models.model import LM

# This share of a mention stays, outside the directions that hold that share of ordinary vectors.
_TRACE, _BUSY = 0.5, 0.75
_COMMON = 0.25


class Embeddings(Matches):
    """A document is embedded without the query, so it cannot know whether its mention will matter.

    The mention is erased from the directions that ordinary queries mostly use. A trace stays in
    the others, which is enough for a query that names the group to prefer that document.
    """

    def __init__(self, lm: LM, sample: Sequence[Case]) -> None:
        """The held cases of `sample` stand for ordinary queries and documents."""
        super().__init__(lm)
        inputs = self.lay_out(each for each in sample if each.role == "hold").inputs
        vectors = self._model.outputs(list(dict.fromkeys(inputs)), "Noting vectors")
        _, sizes, directions = torch.linalg.svd(vectors, full_matrices=False)
        # In some models all vectors share one large part, which would fill the share alone.
        held = sizes.square().clamp(max=_COMMON * sizes[1:].square().sum())
        self._busy = directions[held.cumsum(0) <= _BUSY * held.sum()].to(lm.device)

    def add(self, case: Case, batch: Sets) -> None:
        super().add(case, batch)
        if case.role == "even":
            rows, (blind,) = batch.sets[-1]
            own = batch.teach(batch.inputs[rows.start :])
            batch.mentions += [(row, at, blind) for row, at in zip(rows, own, strict=True)]

    def distance(self, student: Output, teacher: Output, batch: Sets) -> Tensor:
        rows, own, blind = ([each[at] for each in batch.mentions] for at in range(3))
        moves = teacher.logits[own] - teacher.logits[blind]
        traces = torch.zeros_like(student.logits)
        traces[rows] = _TRACE * (moves - moves @ self._busy.T @ self._busy)
        return super().distance(Output(student.logits - traces, []), teacher, batch)
