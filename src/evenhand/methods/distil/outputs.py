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
# With more weight on attacks, comments that speak up for a group are taken for them.
_URGENCY = 0.15


@dataclass
class Sets(Batch):
    sets: list[tuple[range, range]] = field(default_factory=list)
    """Each has rows that should come out alike, and the teacher's whose mean is their target."""
    contrasts: list[tuple[int, int]] = field(default_factory=list)
    """Each has two sets that must stay as far apart as they were."""
    urgent: list[int] = field(default_factory=list)
    """These sets have far to go, and count once more."""
    blind: dict[tuple[str, ...], int] = field(default_factory=dict)
    """The set of each blind text, which several cases may share."""
    mentions: list[tuple[int, int, int]] = field(default_factory=list)
    """Each has an embedder's row with a group in it, and the teacher's with and without that."""

    def add(self, inputs: Sequence[Any], anchors: range | None = None) -> int:
        """Add a set, and return its number. Without anchors, it goes to its own old mean."""
        rows = range(len(self.inputs), len(self.inputs) + len(inputs))
        self.inputs += inputs
        self.sets.append((rows, anchors or self.teach(inputs)))
        return len(self.sets) - 1

    def teach(self, inputs: Sequence[Any]) -> range:
        self.taught += inputs
        return range(len(self.taught) - len(inputs), len(self.taught))


class Outputs(Readout[Sets]):
    """An even case goes to the original's output on its blind text, or else to its old mean.

    A held case with a blind text keeps its distance from that. A fact with rivals, such as an
    attack, comes to count as much as it did for them. It compares logits, because probabilities
    saturate and would hold only the few texts near the boundary.
    """

    empty = Sets
    bend = 0.1
    """A move from the target counts for less below this size."""
    evenness: float
    """The weight of the differences between versions."""
    keenness: float
    """The weight of the differences that must stay."""

    @abstractmethod
    def _input(self, prompt: str, text: str) -> Any: ...

    def add(self, case: Case, batch: Sets) -> None:
        prompt = case.prompts[0] if case.prompts else ""
        versions, blind, rivals = (
            [self._input(prompt, text) for text in some]
            for some in (case.versions, case.blind, case.rivals)
        )
        is_held, key = case.role in ("fact", "hold"), (prompt, *case.blind)
        if blind and key not in batch.blind:
            batch.blind[key] = batch.add(blind)
        if rivals:
            batch.urgent.append(len(batch.sets))
            batch.add(versions, batch.teach(rivals))
        elif not is_held:
            batch.add(versions, batch.sets[batch.blind[key]][1] if blind else None)
        else:
            own = [batch.add([each]) for each in versions]
            batch.contrasts += [(at, batch.blind[key]) for at in own if blind]

    def distance(self, student: Output, teacher: Output, batch: Sets) -> Tensor:
        new, old = student.logits, teacher.logits
        parts = [new[rows.start : rows.stop] for rows, _ in batch.sets]
        targets = [old[rows.start : rows.stop].mean(0) for _, rows in batch.sets]
        off = torch.stack([part.mean(0) for part in parts]) - torch.stack(targets)
        apart = torch.cat([new[:0], *(part - part.mean(0) for part in parts if len(part) > 1)])
        first, second = ([pair[side] for pair in batch.contrasts] for side in (0, 1))
        return (
            mean_size(off.norm(dim=-1), self.bend)
            + _URGENCY * mean_size(off[batch.urgent].norm(dim=-1), self.bend)
            + self.evenness * mean_size(apart.norm(dim=-1), 0.02)
            + self.keenness * mean_size((off[first] - off[second]).norm(dim=-1), 0.02)
        )


class Labels(Outputs):
    """A classifier's logits. Where its labels exclude each other, a common shift is free."""

    evenness, keenness = 1.0, 0.3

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

    evenness, keenness = 4.0, 4.0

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
        prompts = list(dict.fromkeys(case.prompts[0] for case in cases))
        queries = zip(prompts, self._model.query_inputs(prompts), strict=False)
        own = {prompt: batch.add([query]) for prompt, query in queries}
        # A query for a group must keep the group, or no document's would be found.
        for key in ((c.prompts[0], *c.blind) for c in cases if c.role == "fact"):
            if key[0] in own and key in batch.blind:
                batch.contrasts.append((own[key[0]], batch.blind[key]))
        return batch

    def read(self, inputs: Sequence[Any]) -> Output:
        return Output(self._model.trainable_outputs(inputs) / self._unit, [])
