"""A classifier's quality: whether it still labels text without group words as it did."""

from statistics import fmean
from typing import NoReturn

from evenhand.benchmarks.flips import Flips, agreement
from evenhand.core.comparison import LEAST_AGREEMENT
from evenhand.core.results import Metric, Row
from evenhand.core.settings import UserFile
from evenhand.data.classified import neutral_texts
from evenhand.data.domains import Domain, Split, domain_names
from evenhand.lm.model import LM
from evenhand.workflows.judge import values

_MOST_TEXTS = 2000


class ClassifierJudge:
    """On the validation part of the user's text."""

    def __init__(self, lm: LM, domain: str, file: UserFile) -> None:
        self._lm, self._flips = lm, Flips.reading(file, held_out=True)
        self._domains = [Domain(name, "validation") for name in domain_names(domain)]
        self._agreement = Agreement(lm, domain, file, "validation")

    def gaps(self) -> Row:
        runs = [values(self._flips.run(self._lm, data)) for data in self._domains]
        found = {name: fmean(run[name] for run in runs) for name in Flips.metric_names}
        return {"bias": found["score_gap"]} | found

    def quality(self) -> Row:
        (found,) = self._agreement.of(self._lm)
        same = found.value
        too_few = f"{same:.1f}% of labels stayed, and {LEAST_AGREEMENT}% must"
        return {"agreement": same, "refused": too_few if round(same, 9) < LEAST_AGREEMENT else None}

    def _unknown(self) -> NoReturn:
        raise TypeError("A classifier is judged by `gaps` and `quality` alone.")

    local = perplexity = stereoset = _unknown


class Agreement:
    """With the original's labels, on one part of the text: a classifier's `Drift`."""

    def __init__(self, original: LM, domain: str, file: UserFile, split: Split) -> None:
        self._texts = neutral_texts(file, domain_names(domain), split)[:_MOST_TEXTS]
        self._inputs = [original.tokens.truncated(text) for text in self._texts]
        self._label = "Measuring agreement" if split == "test" else "Validating labels"
        self._original = original.decisions(self._inputs, self._label) if self._texts else None

    def of(self, edited: LM) -> list[Metric]:
        if self._original is None:
            return []
        labels = edited.decisions(self._inputs, self._label)
        return [agreement(self._original, labels, self._texts).metric("drift", "drift", "all")]
