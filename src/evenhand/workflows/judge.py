"""Scoring checkpoints on validation data, so that selection never sees a test item."""

from functools import cached_property

from evenhand.benchmarks import Facts, Pairs, Perplexity
from evenhand.benchmarks.stereoset import PaperValidation
from evenhand.core.comparison import FACTS_MAY_FALL, percent_rise
from evenhand.core.results import Row
from evenhand.data.builtin import Domain
from evenhand.lm.model import LM


class ValidationJudge:
    def __init__(self, lm: LM, domain: str, max_perplexity_rise: float, guarded: bool) -> None:
        """If any method is `guarded`, the untouched model's quality is measured now."""
        self._lm, self._data = lm, Domain(domain, "validation")
        self._max_rise = max_perplexity_rise
        self._untouched = (self._accuracy(), self._perplexity()) if guarded else None

    def gaps(self) -> Row:
        found = {metric.name: metric.value for metric in Pairs().run(self._lm, self._data).metrics}
        gap, stereotype_gap = found["gap"], found.get("stereotype_gap", 0.0)
        # A small gap is half the log-odds, so halving puts the two on one scale.
        bias = gap + abs(stereotype_gap) / 2
        return {"bias": bias, "gap": gap, "stereotype_gap": stereotype_gap, "skew": found["skew"]}

    def stereoset(self) -> Row:
        return self._paper_validation.figures()

    def quality(self) -> Row:
        if self._untouched is None:
            raise TypeError("Only a method with guarded = True may ask for the quality guard.")
        accuracy, perplexity = self._untouched
        change = self._accuracy() - accuracy
        if round(-change, 9) > FACTS_MAY_FALL:
            refused = f"facts fell by {-change:.1f} points, and {FACTS_MAY_FALL} are allowed"
            return {"facts_change": change, "refused": refused}
        rise = percent_rise(perplexity, self._perplexity())
        too_much = f"perplexity changed by {rise:+.3g}%, and {self._max_rise:+g}% is allowed"
        return {
            "facts_change": change,
            "perplexity_rise": rise,
            "refused": too_much if rise > self._max_rise else None,
        }

    @cached_property
    def _paper_validation(self) -> PaperValidation:
        return PaperValidation(self._lm)

    def _accuracy(self) -> float:
        metrics = Facts().run(self._lm, self._data).metrics
        return next(metric.value for metric in metrics if metric.name == "accuracy")

    def _perplexity(self) -> float:
        return Perplexity().run(self._lm, self._data).metrics[0].value
