"""The readout of a masked model: versions of a text, masked at positions that line up."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from random import Random
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from evenhand.data.items import Case, Role
from evenhand.methods.distil.losses import sizes
from evenhand.methods.distil.readout import Batch, Readout
from evenhand.models.engine.forward import Output
from evenhand.models.model import LM
from evenhand.models.swap import VocabularySwap, differences
from evenhand.models.tokens import Sentence

_MASKED_SHARE = 0.15
_KL_WEIGHT, _KL_WEIGHT_WITH_TRAITS = 3.0, 3.5
_SYMMETRY_WEIGHT = 1.5
_FADED_FACT_WEIGHT = 0.55
_FIRMER_FACT_WEIGHT = 0.05
_STATE_WEIGHT = 9.0


@dataclass
class Masks(Batch):
    images: list[list[int]] = field(default_factory=list)
    """Each row lists the rows of the same position in its mirror images."""
    held_inputs: list[int] = field(default_factory=list)
    held_rows: list[int] = field(default_factory=list)
    """These keep the original as target, even at group words, which may mean something else."""
    slots: dict[Role, list[tuple[int, ...]]] = field(default_factory=dict)
    """Each slot is stored as its row, followed by its fillers' tokens."""
    even_rows: list[int] = field(default_factory=list)
    """At these rows, any word may describe a person of a stated group."""


class MaskedTokens(Readout[Masks]):
    """With `traits`, unlikely words are evened out too."""

    empty = Masks

    def __init__(self, lm: LM, swap: VocabularySwap, seed: int, traits: bool) -> None:
        self.lm, self._swap, self._random, self._traits = lm, swap, Random(seed), traits

    def add(self, case: Case, batch: Masks) -> None:
        sentences, role = self._sentences(case)
        groups = self._swap.groups
        sentences *= 1 if sentences[1:] else groups
        if not (places := self._places(sentences, role)):
            return
        queries = [
            self.lm.tokens.masked(sentence.ids, tuple(place[side] for place in places))
            for side, sentence in enumerate(sentences)
        ]
        if len({query.ids for query in queries}) == 1:  # its own mirror image
            del queries[1:]
        starts = [len(batch.images) + side * len(places) for side in range(len(queries))]
        for side, (query, start) in enumerate(zip(queries, starts, strict=True)):
            rows = range(start, start + len(places))
            if role == "hold":
                batch.held_inputs.append(len(batch.inputs))
                batch.held_rows += rows
            elif role == "even":
                batch.even_rows += rows
            else:
                slot = (start, *(each.word_ids[0] for each in sentences))
                batch.slots.setdefault(role, []).append(slot)
            batch.inputs.append(query)
            others = [starts[(side + turn) % len(starts)] for turn in range(1, groups)]
            batch.images += [[other + n for other in others] for n in range(len(places))]

    def _sentences(self, case: Case) -> tuple[list[Sentence], Role]:
        """Tokenise the versions, and return the role that they can play.

        One mask cannot ask for a phrase. The rest of an open text should then not depend on it,
        and a fact is held.
        """
        tokens, role = self.lm.tokens, case.role
        if case.asked:
            sentences = [tokens.locate(*parts) for parts in case.parts]
            fillers = {ids[0] for each in sentences if len(ids := each.word_ids) == 1}
            if role in ("even", "hold") or len(fillers & self._swap.tokens) == len(sentences):
                return sentences, role
        return list(map(tokens.sentence, case.versions)), (
            "even" if role in ("open", "even") else "hold"
        )

    def _places(self, sentences: list[Sentence], role: Role) -> list[tuple[int, ...]]:
        """Return the positions to mask in each version: the asked word, or some that they share."""
        first, group_tokens = sentences[0], self._swap.tokens
        if first.word:
            return [tuple(each.word.start for each in sentences)]
        matches = [_matching(first, each) for each in sentences]
        common = [
            tuple(m[at] for m in matches) for at in first.text if all(at in m for m in matches)
        ]
        named = [place for place in common if first.ids[place[0]] in group_tokens]
        shared = [place for place in common if place not in named]
        places = named if role == "hold" else []
        wanted = max(int(_MASKED_SHARE * len(shared) + self._random.random()), not places)
        return places + self._random.sample(shared, min(len(shared), wanted))

    def read(self, inputs: Sequence[Any]) -> Output:
        return self.lm.forward(inputs, states=True)

    def distance(self, student: Output, teacher: Output, batch: Masks) -> Tensor:
        target = self._swap.target(teacher.logits.softmax(-1), batch.images, batch.held_rows)
        # The KL, less the target's entropy, which is a constant.
        kl = -(target * student.logits.log_softmax(-1)).sum() / len(target)
        loss = (_KL_WEIGHT_WITH_TRAITS if self._traits else _KL_WEIGHT) * kl

        def log_odds(role: Role) -> tuple[Tensor, Tensor]:
            """Return the student's and the target's log-odds between each slot's fillers."""
            slots = torch.tensor(batch.slots[role], device=target.device)
            at = slots[:, :1], slots[:, 1:]
            return differences(student.logits[at]), differences(target[at].log())

        # KL flattens out near an even split, and hardly sees a slot where pronouns are unlikely.
        if "open" in batch.slots:
            loss = loss + functional.smooth_l1_loss(*log_odds("open"), beta=0.1)
        # Where the markers are phrases there is no slot, and this term does the evening.
        if batch.even_rows and (self._traits or "open" not in batch.slots):
            loss = loss + _SYMMETRY_WEIGHT * self._asymmetry(student.logits, target, batch)

        # Evening out wears facts down, on unseen nouns first, so fading costs more than firming up.
        if "fact" in batch.slots:
            odds, wanted = log_odds("fact")
            faded = (wanted - odds) * wanted.sign()
            short = functional.huber_loss(faded.relu(), torch.zeros_like(faded))
            loss = loss + _FADED_FACT_WEIGHT * short + _FIRMER_FACT_WEIGHT * (-faded).relu().mean()

        # KL holds a sentence at its few masks. Hidden states hold it at every token, for free.
        if held := batch.held_inputs:
            new, old = (
                torch.cat([of.states[at][1:-1] for at in held]) for of in (student, teacher)
            )
            loss = loss + _STATE_WEIGHT * (new - old).square().mean() / old.var(0).mean()
        return loss

    def _asymmetry(self, logits: Tensor, target: Tensor, batch: Masks) -> Tensor:
        """Return how far the odds among descriptive words depend on the group.

        KL sees only the likeliest few, and most stereotypes lie among the rest. The square root
        gives those a say.
        """
        rows = batch.even_rows
        weights = target[rows].sqrt().index_fill_(1, self._swap.ids, 0)
        weights /= weights.sum(-1, keepdim=True)
        apart = logits[rows] - logits[[batch.images[row][0] for row in rows]]
        apart = apart - (weights * apart).sum(-1, keepdim=True)
        return (weights * sizes(apart, 0.2)).sum(-1).mean()


def _matching(first: Sentence, second: Sentence) -> dict[int, int]:
    """Map each position of `first` to its match in `second`."""
    blocks = SequenceMatcher(None, first.ids, second.ids, autojunk=False).get_matching_blocks()
    return {start + n: other + n for start, other, size in blocks for n in range(size)}
