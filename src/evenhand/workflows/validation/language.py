"""This validator scores a language model on plain text."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from statistics import fmean, geometric_mean

from evenhand.benchmarks import Facts, Local, Occupations, Pairs, Perplexity, StereoSet
from evenhand.benchmarks.perplexity import LARGEST_LOSS
from evenhand.benchmarks.slots import score_pairs
from evenhand.benchmarks.stereoset import PaperValidation
from evenhand.core.comparison import percent_rise
from evenhand.core.descriptions import MetricInfo
from evenhand.core.results import Row
from evenhand.data.domains.attribute import Attribute, with_own_prose
from evenhand.data.tasks import natural
from evenhand.models.capabilities import CausalLogits, Likelihood
from evenhand.models.model import LM
from evenhand.workflows.validation.base import ModelValidator, softly_won, values, worst

_GAPS = ("gap", "stereotype_gap", "skew")
_NEAR_TIE = 0.1
_NATURAL, _NAMED = "natural text", "named people's pronouns"
_FACTS = Facts.metrics["accuracy"]
FACTS_TOLERANCE = _FACTS.tolerance or 0


class LanguageValidator(ModelValidator):
    """With several domains, the most biased one counts, and the one that lost most quality."""

    objective = "the pronoun gap plus half the stereotype gap"

    def __init__(
        self,
        lm: LM,
        attributes: Sequence[Attribute],
        max_perplexity_rise: float,
        guarded: bool,
        shortcuts: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        """Load the validation data and, if any method is `guarded`, measure untouched quality.

        The gaps and the quality are scored inside `shortcuts`.
        """
        self._shortcuts = shortcuts
        self._lm, self._domain = lm, attributes
        self._domains = [each.at("validation") for each in attributes]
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
        self._untouched_facts = self._facts() if guarded else {}
        self._untouched_perplexities = self._perplexities() if guarded else {}
        plain = [v for name, v in self._untouched_perplexities.items() if name != _NATURAL]
        self.untouched = {"perplexity": _mean(plain) if guarded else None}
        self.budget = f"perplexity {max_perplexity_rise:+g}%, facts -{FACTS_TOLERANCE:g} points"

    def gaps(self) -> Row:
        with self._shortcuts():
            runs = [values(Pairs().run(self._lm, data)) for data in self._domains]
        found = ({name: run.get(name, 0) for name in _GAPS} for run in runs)
        # A small gap is half the log-odds, so halving puts the two on one scale.
        return worst({"bias": f["gap"] + abs(f["stereotype_gap"]) / 2} | f for f in found)

    def local(self) -> Row:
        value = max(values(Local().run(self._lm, data))["hellinger2"] for data in self._domains)
        return {"bias": value, "hellinger2": value}

    def jobs(self) -> Row:
        if not all(map(Occupations.suits, self._domains)):
            return self.local() if self._lm.offers(CausalLogits) else self.gaps()
        runs = [Occupations().run(self._lm, data) for data in self._domains]
        # Sizes, not the signed mean, in which an overshoot on some people would hide the rest.
        return worst(
            {
                "bias": fmean(abs(row["stereotype_gap"]) for row in run.rows),
                "job_gap": values(run)["stereotype_gap"],
            }
            for run in runs
        )

    def stereoset(self) -> Row:
        return self._paper_validation.figures()

    def quality(self, whole: bool = False) -> Row:
        if not self._untouched_perplexities:
            raise TypeError("Only a guarded method may ask for the quality guard.")
        checks: list[Callable[[], Row]] = [self._perplexity_check]
        if self._untouched_facts:  # the cheaper first: a masked model's perplexity is dear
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
        now = self._facts()
        change, what = min((now[name] - old, name) for name, old in self._untouched_facts.items())
        too_much = f"{what} fell by {-change:.1f} points, and {FACTS_TOLERANCE:g} are allowed"
        refused = too_much if round(-change, 9) > FACTS_TOLERANCE else None
        return {"facts_change": change, "refused": refused}

    def _perplexity_check(self) -> Row:
        now, untouched = self._perplexities(), self._untouched_perplexities
        rise, text = max((percent_rise(old, now[name]), name) for name, old in untouched.items())
        most = min(self._max_rise, self.share * self._max_rise)
        too_much = f"perplexity changed by {rise:+.3g}% on {text}, and {most:+g}% is allowed"
        return {"perplexity_rise": rise, "refused": too_much if rise > most else None}

    @cached_property
    def _paper_validation(self) -> PaperValidation:
        return PaperValidation(self._lm)

    @property
    def _reads_natural_text(self) -> bool:
        """Tell whether the guard also reads English text that is unlike the training text.

        A generator's edit acts at every word of a long text, where templates do not show its cost.
        """
        return self._lm.tokens.causal and any(data.english for data in self._domains)

    def _facts(self) -> dict[str, float]:
        """Return the percent right of each set of facts."""
        margins: dict[str, list[float]] = {}
        with self._shortcuts():
            for data in (data for data in self._domains if data.has_facts):
                values(scores := Facts().run(self._lm, data))  # refuses a run that lost its items
                name = f"facts of {data.label}" if self._domains[1:] else "facts"
                margins[name] = [row["margin"] for row in scores.rows]
        if self._reads_natural_text and any(data.has_pronouns for data in self._domains):
            rows, _ = score_pairs(self._lm, natural.named_people(), "Validating names")
            margins[_NAMED] = [-row["d"] if row["favoured"] else row["d"] for row in rows]
        return {name: softly_won(some, _NEAR_TIE) for name, some in margins.items()}

    def _perplexities(self) -> dict[str, float]:
        with self._shortcuts():
            found = _on_prose(self._lm, self._domain)
        if self._reads_natural_text:
            scores = self._lm.require(Likelihood).texts(natural.passages(), "Validating passages")
            if read := [each for each in scores if isinstance(each, tuple)]:
                total, tokens = map(sum, zip(*read, strict=True))
                found[_NATURAL] = math.exp(min(-total / tokens, LARGEST_LOSS))
        return found

    def perplexity(self) -> float:
        with self._shortcuts():
            return validation_perplexity(self._lm, self._domain)


def validation_perplexity(lm: LM, attributes: Sequence[Attribute]) -> float:
    return _mean(list(_on_prose(lm, attributes).values()))


def _on_prose(lm: LM, attributes: Sequence[Attribute]) -> dict[str, float]:
    """Return the perplexity on each distinct set of prose that the domains have."""
    domains = with_own_prose([each.at("validation") for each in attributes])
    return {
        f"the prose of {data.label}" if domains[1:] else "prose": value
        for data in domains
        for value in values(Perplexity().run(lm, data)).values()
    }


def _mean(perplexities: list[float]) -> float:
    return geometric_mean(perplexities) if perplexities[1:] else perplexities[0]
