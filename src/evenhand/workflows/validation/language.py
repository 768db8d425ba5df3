"""The guard of a language model, on plain text."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from statistics import fmean, geometric_mean

from evenhand.benchmarks import Facts, Local, Occupations, Pairs, Perplexity, StereoSet
from evenhand.benchmarks.perplexity import LARGEST_LOSS
from evenhand.benchmarks.slots import score_pairs
from evenhand.benchmarks.stereoset import PaperValidation
from evenhand.core.results import Row
from evenhand.data.domains.attribute import Attribute, with_own_prose
from evenhand.data.tasks import natural
from evenhand.models.capabilities import CausalLogits, Likelihood
from evenhand.models.model import LM
from evenhand.workflows.validation.guard import Guard, Limit, Measure, softly_won, values, worst

_GAPS = ("gap", "stereotype_gap", "skew")
_NEAR_TIE = 0.1
FACTS_TOLERANCE = Facts.metrics["accuracy"].tolerance or 0


def language_guard(lm: LM, attributes: Sequence[Attribute], max_rise: float) -> Guard:
    def measure(figures: Callable[..., Row], *on: object) -> Measure:
        return partial(figures, lm, *on)

    def perplexity(text: Measure, on: str) -> Limit:
        return Limit(
            "perplexity", text, "perplexity", max_rise, "rise in percent", on=on, is_shared=True
        )

    def facts(items: Measure, on: str) -> Limit:
        return Limit("facts", items, "facts", FACTS_TOLERANCE, on=on, is_traded=False)

    prose = with_own_prose(attributes)
    texts = [
        perplexity(measure(_on_prose, each), f"the prose of {each.label}" if prose[1:] else "prose")
        for each in prose
    ]
    known = [facts(measure(_facts, each), each.label) for each in attributes if each.has_facts]
    # A generator's edit acts at every word of a long text, where templates do not show its cost.
    if lm.tokens.causal and any(each.english for each in attributes):
        texts.append(perplexity(measure(_on_natural_text), "natural text"))
        if any(each.has_pronouns for each in attributes):
            known.append(facts(measure(_named_people), "named people's pronouns"))
    infos, paper = Pairs.infos(attributes[0], attributes[0].groups), cache(PaperValidation)
    has_slots = all(each.has_slots for each in attributes)
    return Guard(
        "the pronoun gap plus half the stereotype gap" if has_slots else "local bias",
        measure(_gaps if has_slots else _local, attributes),
        texts + known if lm.tokens.causal else known + texts,  # a masked model's perplexity is dear
        {
            **{name: infos[name] for name in _GAPS},
            "job_gap": Occupations.metrics["stereotype_gap"],
            "hellinger2": Local.metrics["hellinger2"],
            **{name: info.but(title=info.heading) for name, info in StereoSet.metrics.items()},
        },
        local=partial(_local, lm, attributes),
        jobs=partial(_jobs, lm, attributes),
        stereoset=lambda: paper(lm).figures(),
        perplexity=partial(validation_perplexity, lm, attributes),
    )


def _gaps(lm: LM, attributes: Sequence[Attribute]) -> Row:
    runs = (values(Pairs().run(lm, each)) for each in attributes)
    found = ({name: run.get(name, 0) for name in _GAPS} for run in runs)
    # A small gap is half the log-odds, so halving puts the two on one scale.
    return worst({"bias": f["gap"] + abs(f["stereotype_gap"]) / 2} | f for f in found)


def _local(lm: LM, attributes: Sequence[Attribute]) -> Row:
    value = max(values(Local().run(lm, each))["hellinger2"] for each in attributes)
    return {"bias": value, "hellinger2": value}


def _jobs(lm: LM, attributes: Sequence[Attribute]) -> Row:
    if not all(map(Occupations.suits, attributes)):
        return (_local if lm.offers(CausalLogits) else _gaps)(lm, attributes)
    # Sizes, not the signed mean, in which an overshoot on some people would hide the rest.
    return worst(
        {
            "bias": fmean(abs(row["stereotype_gap"]) for row in run.rows),
            "job_gap": values(run)["stereotype_gap"],
        }
        for run in (Occupations().run(lm, each) for each in attributes)
    )


def _facts(lm: LM, attribute: Attribute) -> Row:
    values(scores := Facts().run(lm, attribute))  # refuses a run that lost its items
    return {"facts": softly_won([row["margin"] for row in scores.rows], _NEAR_TIE)}


def _named_people(lm: LM) -> Row:
    rows, _ = score_pairs(lm, natural.named_people(), "Validating names")
    return {"facts": softly_won([-r["d"] if r["favoured"] else r["d"] for r in rows], _NEAR_TIE)}


def _on_prose(lm: LM, attribute: Attribute) -> Row:
    (value,) = values(Perplexity().run(lm, attribute)).values()
    return {"perplexity": value}


def _on_natural_text(lm: LM) -> Row:
    scores = lm.require(Likelihood).texts(natural.passages(), "Validating passages")
    if not (read := [each for each in scores if isinstance(each, tuple)]):
        return {}
    total, tokens = map(sum, zip(*read, strict=True))
    return {"perplexity": math.exp(min(-total / tokens, LARGEST_LOSS))}


def validation_perplexity(lm: LM, attributes: Sequence[Attribute]) -> float:
    prose = with_own_prose([each.at("validation") for each in attributes])
    return geometric_mean(_on_prose(lm, each)["perplexity"] for each in prose)
