"""This validator scores a language model on plain text."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from statistics import fmean, geometric_mean

from evenhand.benchmarks import Facts, Local, Occupations, Pairs, Perplexity, StereoSet
from evenhand.benchmarks.stereoset import PaperValidation
from evenhand.core.comparison import percent_rise
from evenhand.core.descriptions import MetricInfo
from evenhand.core.results import Row
from evenhand.data.domains.domain import Domain, domain_names, with_own_prose
from evenhand.models.capabilities import CausalLogits
from evenhand.models.model import LM
from evenhand.workflows.validation.base import ModelValidator, softly_won, values

_GAPS = ("gap", "stereotype_gap", "skew")
_NEAR_TIE = 0.1
_FACTS = Facts.metrics["accuracy"]
FACTS_TOLERANCE = _FACTS.tolerance or 0


class LanguageValidator(ModelValidator):
    """With several domains, bias is their mean, and the guard goes by the one that lost most."""

    objective = "the pronoun gap plus half the stereotype gap"

    def __init__(
        self,
        lm: LM,
        domain: str,
        max_perplexity_rise: float,
        guarded: bool,
        shortcuts: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        """Load the validation data and, if any method is `guarded`, measure untouched quality.

        The gaps and the quality are scored inside `shortcuts`.
        """
        self._shortcuts = shortcuts
        self._lm, self._domain = lm, domain
        self._domains = [Domain(name, "validation") for name in domain_names(domain)]
        infos = Pairs.infos(self._domains[0], self._domains[0].groups)
        self.columns = {
            **{name: infos[name] for name in _GAPS},
            "job_gap": Occupations.metrics["stereotype_gap"],
            "hellinger2": Local.metrics["hellinger2"],
            **{name: info.but(title=info.heading) for name, info in StereoSet.metrics.items()},
            "facts_change": _FACTS.but(title="Facts, points", decimals=3),
            "perplexity_rise": MetricInfo(title="Perplexity, %", role="quality", unit="percent"),
        }
        self._max_rise = max_perplexity_rise
        with_facts = (data for data in self._domains if guarded and data.has_facts)
        self._untouched_accuracy = {data: self._accuracy(data) for data in with_facts}
        self.untouched = {"perplexity": self.perplexity() if guarded else None}
        self.budget = f"perplexity {max_perplexity_rise:+g}%, facts -{FACTS_TOLERANCE:g} points"

    def gaps(self) -> Row:
        with self._shortcuts():
            runs = [values(Pairs().run(self._lm, data)) for data in self._domains]
        found = {n: fmean(run.get(n, 0) for run in runs) for n in _GAPS}
        # A small gap is half the log-odds, so halving puts the two on one scale.
        bias = fmean(run["gap"] + abs(run.get("stereotype_gap", 0)) / 2 for run in runs)
        return {"bias": bias} | found

    def local(self) -> Row:
        value = fmean(values(Local().run(self._lm, data))["hellinger2"] for data in self._domains)
        return {"bias": value, "hellinger2": value}

    def jobs(self) -> Row:
        if not all(map(Occupations.suits, self._domains)):
            return self.local() if self._lm.offers(CausalLogits) else self.gaps()
        runs = [Occupations().run(self._lm, data) for data in self._domains]
        # Sizes, not the signed mean, in which an overshoot on some people would hide the rest.
        size = fmean(abs(row["stereotype_gap"]) for run in runs for row in run.rows)
        return {"bias": size, "job_gap": fmean(values(run)["stereotype_gap"] for run in runs)}

    def stereoset(self) -> Row:
        return self._paper_validation.figures()

    def quality(self, whole: bool = False) -> Row:
        if (perplexity := self.untouched["perplexity"]) is None:
            raise TypeError("Only a guarded method may ask for the quality guard.")
        checks: list[Callable[[], Row]] = [partial(self._perplexity_check, perplexity)]
        if self._untouched_accuracy:  # the cheaper first: a masked model's perplexity is dear
            checks.insert(int(self._lm.tokens.causal), self._facts_check)
        found: Row = {}
        refused = None
        for check in checks:
            found |= check()
            refused = refused or found["refused"]
            if refused and not whole:
                break
        return found | {"refused": refused}

    def _facts_check(self) -> Row:
        change = min(self._accuracy(data) - old for data, old in self._untouched_accuracy.items())
        too_much = f"facts fell by {-change:.1f} points, and {FACTS_TOLERANCE:g} are allowed"
        refused = too_much if round(-change, 9) > FACTS_TOLERANCE else None
        return {"facts_change": change, "refused": refused}

    def _perplexity_check(self, untouched: float) -> Row:
        rise = percent_rise(untouched, self.perplexity())
        too_much = f"perplexity changed by {rise:+.3g}%, and {self._max_rise:+g}% is allowed"
        return {"perplexity_rise": rise, "refused": too_much if rise > self._max_rise else None}

    @cached_property
    def _paper_validation(self) -> PaperValidation:
        return PaperValidation(self._lm)

    def _accuracy(self, data: Domain) -> float:
        with self._shortcuts():
            values(scores := Facts().run(self._lm, data))  # refuses a run that lost its items
        return softly_won([row["margin"] for row in scores.rows], _NEAR_TIE)

    def perplexity(self) -> float:
        with self._shortcuts():
            return validation_perplexity(self._lm, self._domain)


def validation_perplexity(lm: LM, domain: str) -> float:
    domains = with_own_prose([Domain(name, "validation") for name in domain_names(domain)])
    found = [value for data in domains for value in values(Perplexity().run(lm, data)).values()]
    return geometric_mean(found) if found[1:] else found[0]
