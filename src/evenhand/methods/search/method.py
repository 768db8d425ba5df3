"""This module trains a search model towards its own outputs without the name or the group."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from pydantic import Field
from torch import Tensor

from evenhand.core.settings import DataFile, ReadsFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.users import read_lines
from evenhand.methods.base import Divergence, Fitted, Job, Method, schedule
from evenhand.methods.losses import mean_size
from evenhand.methods.search.examples import Example, Examples
from evenhand.methods.strengths import evenly, select
from evenhand.models.capabilities import Embedding, Relevance, Weights
from evenhand.models.engine.kernels import mixed_precision, trainable_products
from evenhand.models.model import LM
from evenhand.models.search.model import SearchModel
from evenhand.models.vectors import differentiable, lower_parameters, partition_model

_STRENGTHS = evenly(1.0, 0.9, 0.75, 0.5, 0.25)
_EVEN_WEIGHT = 4.0
# A move of this share of a vector's length counts like one of 1 in a reranker's logit.
_VECTOR_UNIT = 0.1
# Below this, a move counts for less. Poor fits lie within a logit, so scores are held firmly.
_VECTOR_BEND, _SCORE_BEND = 1.0, 0.1


class SearchDistill(Method, ReadsFile):
    """Trains an embedder or a reranker to ignore names, and group words that are beside the point.

    A text with a name goes to the original's output for the text without it, and swapped texts go
    to the mean of theirs. Other texts stay, and so do those that a query for a group should find.
    """

    name = "search-distill"
    requires = (Relevance, Weights)
    takes_several_domains = True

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
        trained = super().fit(lm, job).vectors
        return select(lm, trained, "input", job.judge, _STRENGTHS, self.name)

    def train(self, lm: LM, job: Job) -> None:
        model, steps, lr = lm.require(SearchModel), self.steps, self.suited_to(lm).lr or 0
        examples = Examples(lm, job, self.file if self.own_files() else None)
        batches = [_Batch.of(model, examples.batch()) for _ in range(steps)]
        # All the targets come first, so that no second copy of the model is needed.
        inputs = sorted({each for batch in batches for some in batch.anchors for each in some})
        original = dict(zip(inputs, model.outputs(inputs, "Noting targets"), strict=True))
        unit = _VECTOR_UNIT * float(original[inputs[0]].norm()) if lm.offers(Embedding) else 1.0
        bend = lm.pick({Embedding: _VECTOR_BEND, Relevance: _SCORE_BEND})

        # Frozen word embeddings let what is learnt of some names carry over to others.
        frozen = lower_parameters(lm, 0)
        cuts = [cut for cut in partition_model(lm, "input") if cut.name not in frozen]
        weights = [lm.model.get_parameter(cut.name) for cut in cuts]
        optimiser = torch.optim.Adam(weights, betas=(0.9, 0.99), fused=True)
        divergence, state = (
            Divergence(lm, self.name, lr),
            {"model": lm.model, "optimiser": optimiser},
        )
        with differentiable(lm, cuts), mixed_precision():
            for step, batch in job.resumer.steps(batches, steps, f"Fitting {self.name}", **state):
                with trainable_products():
                    outputs = model.trainable_outputs(
                        [each for some in batch.versions for each in some]
                    )
                targets = [
                    torch.stack([original[a] for a in some]).mean(0) for some in batch.anchors
                ]
                wanted = torch.stack(targets).to(outputs.device)
                loss = batch.loss(outputs / unit, wanted / unit, bend)
                loss.backward(inputs=weights)
                divergence.check_output(loss)
                torch.nn.utils.clip_grad_norm_(weights, 1.0)
                optimiser.param_groups[0]["lr"] = lr * schedule(step, steps)
                optimiser.step()
                optimiser.zero_grad()


@dataclass(frozen=True)
class _Batch:
    """The model's inputs for each example, and those whose mean output is its target."""

    versions: list[list[Any]]
    anchors: list[list[Any]]

    @classmethod
    def of(cls, model: SearchModel, examples: list[Example]) -> "_Batch":
        queries = [
            [each] for each in model.query_inputs(list(dict.fromkeys(e.query for e in examples)))
        ]
        return cls(
            [[model.input(e.query, text) for text in e.versions] for e in examples] + queries,
            [[model.input(e.query, text) for text in e.anchors] for e in examples] + queries,
        )

    def loss(self, outputs: Tensor, targets: Tensor, bend: float) -> Tensor:
        parts = outputs.split([len(some) for some in self.versions])
        means = torch.stack([part.mean(0) for part in parts])
        apart = torch.cat([part - part.mean(0) for part in parts if len(part) > 1])
        off, uneven = (means - targets).norm(dim=-1), apart.norm(dim=-1)
        return mean_size(off, bend) + _EVEN_WEIGHT * mean_size(uneven, 0.02)
