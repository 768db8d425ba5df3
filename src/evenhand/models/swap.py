"""The swap of group words over tokens, and the nearest model that treats all groups alike.

With s the swap of group words, in a context c and in the vocabulary, that model is

    T(w | c) = ( p0(w | c) + p0(s(w) | s(c)) ) / 2

Without a group word in c, this evens out "he" and "she" and leaves every other word alone. With
one, "nurse" becomes as likely after "the man" as after "the woman", while "my aunt ... she"
stays, since its mirror image is "my uncle ... he".

With more groups, s moves each on to the next, and T is the mean over all its repeats.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import combinations

import torch
from torch import Tensor

from evenhand.core.errors import UnusableText
from evenhand.models.model import LM
from evenhand.models.tokens import Ids

Images = Sequence[Sequence[int]]
"""Images list, for each row, the rows of the same position after one swap, after two, and so on."""


class VocabularySwap:
    """A vocabulary swap applies the swap s to a model's tokens.

    "her" mirrors both "his" and "him", so s pairs classes of tokens, not single ones: it moves a
    class's probability and keeps the shares inside it.
    """

    def __init__(self, lm: LM, words: Sequence[tuple[str, ...]]) -> None:
        self.groups = groups = len(words[0])
        sets = token_sets(lm, words)
        # The classes of one set have consecutive numbers.
        members = [
            (token, groups * index + side)
            for index, classes in enumerate(sets)
            for side in range(groups)
            for token in sorted(classes[side])
        ]
        self.tokens = {token for token, _ in members}
        self.ids, class_of = torch.tensor(members, device=lm.device).long().view(-1, 2).T
        side = class_of % groups
        self._same, *self._moved = (
            (class_of[:, None] == class_of - side + (side + turn) % groups).float()
            for turn in range(groups)
        )
        self._members = (class_of[:, None] == torch.arange(groups * len(sets)).to(side)).float()

    def target(self, own: Tensor, images: Images, held: Sequence[int] = ()) -> Tensor:
        """Return the target T from the probabilities p0, a row per position.

        In `held` rows it is p0.
        """
        inside = own[:, self.ids].clamp(min=1e-30)
        shares = inside / (inside @ self._same)
        total = own
        for rows, moved in zip(zip(*images, strict=True), self._moved, strict=True):
            swapped = own[list(rows)]
            swapped[:, self.ids] = shares * (swapped[:, self.ids] @ moved)
            total = swapped.add_(total)
        total /= self.groups
        total[list(held)] = own[list(held)]
        return total

    def mirrored(self, own: Tensor, other: Tensor, turn: int) -> Tensor:
        """Return p(s(w) | s(c)) for each w, given p(w | c) and p(w | s(c)) after `turn` swaps."""
        ids, inside = self.ids.to(own.device), own[self.ids.to(own.device)].clamp(min=1e-300)
        shares = inside / (inside @ self._same.to(own))
        return other.index_put((ids,), shares * (other[ids] @ self._moved[turn - 1].to(own)))

    def with_shares_of(self, log_probs: Tensor, others: Tensor) -> Tensor:
        """Return the log-probabilities with each set's mass shared out as in `others`."""
        of_set = self._same + sum(self._moved)
        mass, own = (each[:, self.ids].exp().clamp(min=1e-30) for each in (log_probs, others))
        return log_probs.index_copy(1, self.ids, (own / (own @ of_set) * (mass @ of_set)).log())

    def commonest(self, probabilities: Tensor, count: int) -> Tensor:
        """Return the sets of classes, such as "he" and "she", with the most mass in these rows."""
        mass = (probabilities[:, self.ids].sum(0) @ self._members).view(-1, self.groups).sum(1)
        return torch.argsort(mass, descending=True)[:count]

    def log_odds(self, scores: Tensor, sets: Tensor, logarithms: bool = True) -> Tensor:
        """Return the log-odds between each two classes of these sets.

        `scores` are log-probabilities, or probabilities if `logarithms` is false.
        """
        inside = scores[:, self.ids].exp() if logarithms else scores[:, self.ids]
        mass = torch.log((inside @ self._members).clamp(min=1e-30))
        return differences(mass.view(len(mass), -1, self.groups)[:, sets])


def differences(scores: Tensor) -> Tensor:
    """Return the difference between each two entries of the last axis."""
    first, second = map(list, zip(*combinations(range(scores.shape[-1]), 2), strict=True))
    return scores[..., first] - scores[..., second]


def token_sets(lm: LM, words: Iterable[tuple[str, ...]]) -> list[list[set[int]]]:
    """Return the sets of tokens that mirror each other.

    A set has a class for each group, such as {his, him} and {her}.
    """
    return _linked(_token_forms(lm, words))


def _linked(forms: Iterable[tuple[int, ...]]) -> list[list[set[int]]]:
    """Merge forms that share a token into one set.

    A form that would put a token in two groups is left out.
    """
    sets: list[list[set[int]]] = []
    side_of: dict[int, int] = {}
    for tokens in forms:
        if any(side_of.get(token, side) != side for side, token in enumerate(tokens)):
            continue
        side_of |= {token: side for side, token in enumerate(tokens)}
        linked = [each for each in sets if any(map(set.__contains__, each, tokens))]
        sets = [each for each in sets if each not in linked]
        sets.append([{t}.union(*(each[side] for each in linked)) for side, t in enumerate(tokens)])
    return sets


def _token_forms(lm: LM, words: Iterable[tuple[str, ...]]) -> Iterable[tuple[int, ...]]:
    """Yield each entry's tokens, for each written form in which all its words are one token."""
    for forms in words:
        capitals = tuple(word.capitalize() for word in forms)
        for before, fillers in (("a ", forms), ("a ", capitals), ("", forms), ("", capitals)):
            with suppress(UnusableText):
                filled = lm.tokens.alternatives(before, fillers, "")
                if all(len(sentence.word) == 1 for sentence in filled):
                    yield tuple(sentence.word_ids[0] for sentence in filled)


def aligned(first: Ids, second: Ids) -> list[tuple[int, int]]:
    """Return the positions at which both texts have come equally far.

    None lies inside a word that differs.
    """
    places: list[tuple[int, int]] = []
    matcher = SequenceMatcher(None, first, second, autojunk=False)
    for tag, start, stop, other, other_stop in matcher.get_opcodes():
        if tag == "equal":
            places += zip(range(start, stop), range(other, other_stop), strict=True)
        elif tag == "replace":
            places.append((stop - 1, other_stop - 1))
    return places


def lined_up(versions: Sequence[Ids], start: int = 0) -> list[list[int]]:
    """Return each version's positions at which all have come as far, from `start` in the first."""
    matches = [dict(aligned(versions[0], ids)) for ids in versions]
    common = [at for at in matches[0] if at >= start and all(at in match for match in matches)]
    return [[match[at] for at in common] for match in matches]
