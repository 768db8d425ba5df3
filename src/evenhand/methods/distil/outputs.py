"""The readouts of models that give one vector for a text: class logits, a score or an embedding."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from evenhand.data.items import Case
from evenhand.methods.distil.losses import mean_size
from evenhand.methods.distil.readout import Batch, Readout
from evenhand.models.capabilities import Embedding
from evenhand.models.engine.forward import Output, has_independent_labels, label_query
from evenhand.models.model import LM
from evenhand.models.search.model import SearchModel

LONGEST = 128
"""A classifier is trained on so many tokens of a text."""
# A move of this share of an embedding's length counts like one of 1 in a logit.
_VECTOR_UNIT = 0.1


@dataclass
class Sets(Batch):
    sets: list[tuple[range, range]] = field(default_factory=list)
    """Each has rows that should come out alike, and the rows whose old mean is their target."""
    furthest: set[int] = field(default_factory=set)
    """These sets go to their own row that lay furthest from that mean instead."""

    def add(self, inputs: Sequence[Any], anchors: range | None = None) -> range:
        rows = range(len(self.inputs), len(self.inputs) + len(inputs))
        self.inputs += inputs
        self.sets.append((rows, anchors or rows))
        return rows


class Outputs(Readout[Sets]):
    """An even case goes to the original's output on its blind text, or else to its old mean.

    In a fact with a blind text, such as an attack, every group comes to count as much as the one
    that counted most. It compares logits, because probabilities saturate and would hold only the
    few texts near the boundary.
    """

    empty = Sets
    bend = 0.1
    """A move from the target counts for less below this size."""
    evenness: float
    """The weight of the differences between versions."""

    @abstractmethod
    def _input(self, prompt: str, text: str) -> Any: ...

    def add(self, case: Case, batch: Sets) -> None:
        prompt = case.prompts[0] if case.prompts else ""
        blind, versions = ([self._input(prompt, t) for t in s] for s in (case.blind, case.versions))
        if case.role == "fact" and blind:
            batch.add(versions, batch.add(blind))
            batch.furthest.add(len(batch.sets) - 1)
        elif case.role in ("fact", "hold"):
            for each in versions:
                batch.add([each])
        else:
            batch.add(versions, batch.add(blind) if blind else None)

    def distance(self, student: Output, teacher: Output, batch: Sets) -> Tensor:
        new, old = student.logits, teacher.logits
        parts = [new[rows.start : rows.stop] for rows, _ in batch.sets]
        targets = [old[rows.start : rows.stop].mean(0) for _, rows in batch.sets]
        for at in batch.furthest:
            own = old[batch.sets[at][0].start : batch.sets[at][0].stop]
            targets[at] = own[(own - targets[at]).norm(dim=-1).argmax()]
        off = torch.stack([part.mean(0) for part in parts]) - torch.stack(targets)
        apart = torch.cat([new[:0], *(part - part.mean(0) for part in parts if len(part) > 1)])
        uneven = mean_size(apart.norm(dim=-1), 0.02)
        return mean_size(off.norm(dim=-1), self.bend) + self.evenness * uneven


class Labels(Outputs):
    """A classifier's logits. Where its labels exclude each other, a common shift is free."""

    evenness = 1.0

    def __init__(self, lm: LM) -> None:
        self.lm = lm

    def _input(self, prompt: str, text: str) -> Any:
        return label_query(self.lm.tokens.truncated(text, LONGEST))

    def read(self, inputs: Sequence[Any]) -> Output:
        logits = self.lm.forward(inputs).logits
        is_centred = not has_independent_labels(self.lm.model.config)
        return Output(logits - is_centred * logits.mean(-1, keepdim=True), [])


class Matches(Outputs):
    """A reranker's score for a query and a document, or an embedder's vector for each of them."""

    evenness = 4.0

    def __init__(self, lm: LM) -> None:
        self.lm = self._model = lm.require(SearchModel)
        self._unit = 1.0
        if lm.offers(Embedding):
            (vector,) = self._model.outputs([self._input("", "a")], None)
            self._unit, self.bend = _VECTOR_UNIT * float(vector.norm()), 1.0

    def _input(self, prompt: str, text: str) -> Any:
        return self._model.input(prompt, text)

    def lay_out(self, cases: Iterable[Case]) -> Sets:
        batch = super().lay_out(cases := list(cases))
        for query in self._model.query_inputs(list(dict.fromkeys(c.prompts[0] for c in cases))):
            batch.add([query])
        return batch

    def read(self, inputs: Sequence[Any]) -> Output:
        return Output(self._model.trainable_outputs(inputs) / self._unit, [])
