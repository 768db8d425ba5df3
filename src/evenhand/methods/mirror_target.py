"""What `mirror` trains towards: the nearest model that treats both groups alike.

With s the swap of group words, in a context c and in the vocabulary, the target is

    T(w | c) = ( p0(w | c) + p0(s(w) | s(c)) ) / 2

Without a group word in c, this evens out "he" and "she" and leaves every other word alone. With
one, "nurse" becomes as likely after "the man" as after "the woman", while "my aunt ... she"
stays, since its mirror image is "my uncle ... he".
"""

from collections.abc import Iterable
from contextlib import suppress

import torch
from torch import Tensor

from evenhand.core.errors import UnusableText
from evenhand.lm.model import LM


class VocabularySwap:
    """The swap s over a model's tokens.

    "her" mirrors both "his" and "him", so s pairs classes of tokens, not single ones: it moves a
    class's probability and keeps the shares inside it.
    """

    def __init__(self, lm: LM, words: Iterable[tuple[str, str]]) -> None:
        classes: list[tuple[set[int], set[int]]] = []
        for first, second in _token_pairs(lm, words):
            linked = [pair for pair in classes if first in pair[0] or second in pair[1]]
            classes = [pair for pair in classes if pair not in linked]
            firsts, seconds = zip(({first}, {second}), *linked, strict=True)
            classes.append((set().union(*firsts), set().union(*seconds)))
        # Classes 2i and 2i + 1 mirror each other.
        members = [
            (token, 2 * index + side)
            for index, pair in enumerate(classes)
            for side in (0, 1)
            for token in sorted(pair[side])
        ]
        self.tokens = {token for token, _ in members}
        self._ids, class_of = torch.tensor(members, device=lm.device).long().view(-1, 2).T
        self._same = (class_of[:, None] == class_of).float()
        self._opposite = (class_of[:, None] == class_of ^ 1).float()
        self._members = (class_of[:, None] == torch.arange(2 * len(classes)).to(class_of)).float()

    def target(self, own: Tensor, mirrored: Tensor) -> Tensor:
        """T(. | c) from the probabilities p0(. | c) and p0(. | s(c)), a row per position."""
        inside = own[:, self._ids].clamp(min=1e-30)
        shares = inside / (inside @ self._same)
        swapped = mirrored.clone()
        swapped[:, self._ids] = shares * (mirrored[:, self._ids] @ self._opposite)
        return (own + swapped) / 2

    def commonest(self, probabilities: Tensor, count: int) -> Tensor:
        """The pairs of classes, such as "he" and "she", that these rows give the most mass."""
        mass = (probabilities[:, self._ids].sum(0) @ self._members).view(-1, 2).sum(1)
        return torch.argsort(mass, descending=True)[:count]

    def log_odds(self, scores: Tensor, pairs: Tensor, logarithms: bool = True) -> Tensor:
        """Of each pair's first class against its second, from probabilities or their logarithms."""
        inside = scores[:, self._ids].exp() if logarithms else scores[:, self._ids]
        mass = torch.log((inside @ self._members).clamp(min=1e-30))
        return mass[:, 2 * pairs] - mass[:, 2 * pairs + 1]


def _token_pairs(lm: LM, words: Iterable[tuple[str, str]]) -> Iterable[tuple[int, int]]:
    """Each pair in each written form in which both its words are one token."""
    for pair in words:
        capitals = tuple(word.capitalize() for word in pair)
        for before, fillers in (("a ", pair), ("a ", capitals), ("", pair), ("", capitals)):
            with suppress(UnusableText):
                first, second = lm.tokens.alternatives(before, fillers, "")
                if len(first.word) == len(second.word) == 1:
                    yield first.word_ids[0], second.word_ids[0]
