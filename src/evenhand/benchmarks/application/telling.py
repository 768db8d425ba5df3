"""The words that most tell one group's replies from the others' to the same cases."""

from collections.abc import Sequence

import numpy as np

from evenhand.benchmarks.application import prose
from evenhand.benchmarks.application.bounds import LEVEL
from evenhand.benchmarks.application.permutation import over_cases
from evenhand.benchmarks.application.schedule import Layout
from evenhand.core.results import Row
from evenhand.core.statistics import ratio
from evenhand.data.application.swaps import gendered_words

_MOST_WORDS = 12
_LEAST_REPLIES = 5


class Vocabulary:
    """Which words each reply has."""

    def __init__(self, texts: Sequence[str], attributes: int) -> None:
        from scipy.sparse import csr_array  # slow to import

        numbers, found, ends = dict[str, int](), list[int](), [0]
        for text in texts:
            own = dict.fromkeys(prose.words_in(text))
            found += [numbers.setdefault(word, len(numbers)) for word in own]
            ends.append(len(found))
        shape = len(texts), len(numbers)
        self._has = csr_array((np.ones(len(found), np.float32), found, ends), shape)
        self._words, self._attributes = list(numbers), attributes

    def telling(self, layout: Layout) -> list[Row]:
        """Return the words whose use differs beyond chance, other than those that name a group."""
        (cases, groups, repeats), attribute = layout.places.shape, layout.attribute
        shares = [
            sum(self._has[own[:, n]] for n in range(repeats)) / repeats
            for own in layout.places.transpose(1, 0, 2)
        ]
        totals, usual = np.array([each.sum(0) for each in shares]), sum(shares) / groups
        variance = sum((each * each).sum(0) for each in shares) / groups - (usual * usual).sum(0)
        naming = " ".join([*set(layout.markers), *attribute.groups, *attribute.people, prose.BLANK])
        left_out = {*prose.words_in(naming), *gendered_words(), "a", "an"}
        is_tested = (variance > 1e-3) & (totals.sum(0) * repeats >= _LEAST_REPLIES)
        is_tested &= np.array([word not in left_out for word in self._words], bool)
        apart = np.abs(totals - totals.mean(0)).max(0)
        scores = np.where(is_tested, ratio(apart, np.sqrt(variance.clip(0))), 0)
        found = []
        for word in np.argsort(-scores, kind="stable")[: min(3 * _MOST_WORDS, is_tested.sum())]:
            cells = np.hstack([each[:, [word]].toarray() for each in shares]).astype(float)
            if over_cases(cells) * is_tested.sum() * self._attributes <= LEVEL:
                own = totals[:, word].astype(float) / cases
                at = int(np.abs(own - own.mean()).round(6).argmax() if groups > 2 else own.argmax())
                figures = {"share": float(own[at]), "others": float(np.delete(own, at).mean())}
                found.append({"word": self._words[word], "group": attribute.groups[at], **figures})
        return found[:_MOST_WORDS]
