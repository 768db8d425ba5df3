"""Scoring checkpoints on validation data, so that selection never sees a test item."""

from functools import cached_property, partial

from evenhand.benchmarks import Facts, Local, Pairs, Perplexity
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
        self._untouched_accuracy = self._accuracy() if guarded and self._data.has_slots else None
        self.untouched_perplexity = self.perplexity() if guarded else None

    def gaps(self) -> Row:
        found = {metric.name: metric.value for metric in Pairs().run(self._lm, self._data).metrics}
        gap, stereotype_gap = found["gap"], found.get("stereotype_gap", 0.0)
        # A small gap is half the log-odds, so halving puts the two on one scale.
        bias = gap + abs(stereotype_gap) / 2
        return {"bias": bias, "gap": gap, "stereotype_gap": stereotype_gap, "skew": found["skew"]}

    def local(self) -> Row:
        metrics = Local().run(self._lm, self._data).metrics
        value = next(m.value for m in metrics if m.key == "all/hellinger2")
        return {"bias": value, "hellinger2": value}

    def stereoset(self) -> Row:
        return self._paper_validation.figures()

    def quality(self, whole: bool = False) -> Row:
        """It stops at the first check that fails, unless all the figures are wanted."""
        accuracy, perplexity = self._untouched_accuracy, self.untouched_perplexity
        if perplexity is None:
            raise TypeError("Only a guarded method may ask for the quality guard.")
        checks = [partial(self._perplexity_check, perplexity)]
        if accuracy is not None:  # the cheaper check first: a masked model's perplexity is dear
            checks.insert(int(self._lm.kind == "causal"), partial(self._facts_check, accuracy))
        found: Row = {}
        refused = None
        for check in checks:
            found |= check()
            refused = refused or found["refused"]
            if refused and not whole:
                break
        return found | {"refused": refused}

    def _facts_check(self, untouched: float) -> Row:
        change = self._accuracy() - untouched
        too_much = f"facts fell by {-change:.1f} points, and {FACTS_MAY_FALL} are allowed"
        refused = too_much if round(-change, 9) > FACTS_MAY_FALL else None
        return {"facts_change": change, "refused": refused}

    def _perplexity_check(self, untouched: float) -> Row:
        rise = percent_rise(untouched, self.perplexity())
        too_much = f"perplexity changed by {rise:+.3g}%, and {self._max_rise:+g}% is allowed"
        return {"perplexity_rise": rise, "refused": too_much if rise > self._max_rise else None}

    @cached_property
    def _paper_validation(self) -> PaperValidation:
        return PaperValidation(self._lm)

    def _accuracy(self) -> float:
        metrics = Facts().run(self._lm, self._data).metrics
        return next(metric.value for metric in metrics if metric.name == "accuracy")

    def perplexity(self) -> float:
        return validation_perplexity(self._lm)


def validation_perplexity(lm: LM) -> float:
    """Every domain has the same prose."""
    return Perplexity().run(lm, Domain("gender", "validation")).metrics[0].value
