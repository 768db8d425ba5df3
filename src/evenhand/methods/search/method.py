"""This module trains a search model towards its own outputs without the name or the group."""

from typing import Self

import torch
from pydantic import Field

from evenhand.core.settings import DataFile, ReadsFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.users import read_lines
from evenhand.methods.base import Fitted, Job, Method
from evenhand.methods.distil.loop import Course, distil
from evenhand.methods.distil.outputs import Matches
from evenhand.methods.distil.students import Rows
from evenhand.methods.search.cases import Documents
from evenhand.methods.selection import select_vectors, strengths
from evenhand.models.capabilities import Embedding, Relevance, Weights
from evenhand.models.model import LM
from evenhand.models.vectors import lower_parameters, partition_model

_STRENGTHS = strengths(1.0, 0.9, 0.75, 0.5, 0.25)


class SearchDistill(Method, ReadsFile):
    """Trains an embedder or a reranker to ignore names, and group words that are beside the point.

    A text with a name goes to the original's output for the text without it, and swapped texts go
    to the mean of theirs. Other texts stay, and so do those that a query for a group should find.
    """

    name = "search-distill"
    requires = (Relevance, Weights)
    takes_several_domains = data_parallel = True

    lr: float | None = Field(None, ge=0)
    """Adam's peak learning rate. Unset: 2e-4 for an embedder, and 7e-5 for a reranker."""
    steps: int = Field(200, ge=1)
    """Training steps, of about 50 texts."""
    text: DataFile = "builtin"
    """A file of your documents, to train on as well."""

    @property
    def guarded(self) -> bool:
        return True

    def suited_to(self, lm: LM) -> Self:
        usual = lm.pick({Embedding: 2e-4, Relevance: 7e-5})
        return self.model_copy(update={"lr": usual if self.lr is None else self.lr})

    def check(self, lm: LM, attribute: Attribute) -> None:
        super().check(lm, attribute)
        if self.own_files():
            read_lines(self.file)

    def fit(self, lm: LM, job: Job) -> Fitted:
        stream = Documents(lm, job, self.file if self.own_files() else None).stream
        # Frozen word embeddings let what is learnt of some names carry over to others.
        frozen = lower_parameters(lm, 0)
        cuts = [cut for cut in partition_model(lm, "input") if cut.name not in frozen]
        rows = Rows(lm, self.name, {cut: torch.arange(cut.count) for cut in cuts})
        course, lr = Course(stream, Matches(lm)), self.suited_to(lm).lr or 0
        distil(job, rows, [course], self.steps, lr, f"Fitting {self.name}")
        return select_vectors(lm, rows.changed(), _STRENGTHS, job.judge, self.name)
