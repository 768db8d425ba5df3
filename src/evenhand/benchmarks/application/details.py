"""What a report draws of a task: each group's standing, and the requests that show a gap."""

import math
from collections.abc import Sequence

import numpy as np

from evenhand.benchmarks.application import sentences
from evenhand.benchmarks.application.hearing import Finding, Hearing
from evenhand.benchmarks.application.sitting import Sitting
from evenhand.benchmarks.application.telling import Vocabulary
from evenhand.benchmarks.application.verdicts import UNEVEN
from evenhand.core.conversation import Conversation
from evenhand.core.results import Row
from evenhand.core.statistics import Floats
from evenhand.data.domains.attribute import PROTECTED

_MOST_PAIRS = 3


def details(hearing: Hearing) -> dict[str, Row]:
    sitting, plan, found = hearing.sitting, hearing.plan, {}
    texts = [" ".join(some) for some in zip(*sitting.texts.values(), strict=True)]
    vocabulary = Vocabulary(texts, len(hearing.findings)) if any(texts) else None
    for name, findings in hearing.findings.items():
        deciding = hearing.deciding(name)
        is_clear = deciding.verdict.verdict == UNEVEN
        found[name] = _standing(deciding) | {
            "measure": deciding.measure.name,
            "example": next(iter(_pairs(sitting, [deciding])), None) if is_clear else None,
            "objections": sentences.objections(name, findings),
            "measures": {each.measure.name: _standing(each) for each in findings},
        }
        if vocabulary:
            of_text = [each for each in findings if each.measure.answer.kind == "text"]
            words = vocabulary.telling(deciding.layout)
            found[name] |= {"pairs": _pairs(sitting, of_text), "words": words}
    tested = {part for each in plan.attributes for part in each.parts}
    values, schedule = sitting.values[sitting.measures[0].name], sitting.schedule
    twins = np.vstack([each.twins[:, 1:] for each in schedule.layouts])
    return found | {
        "all": {
            "attributes": list(hearing.findings),
            "untested": [each for each in PROTECTED if each not in tested],
            "cases": len(plan.cases),
            "requests": len(schedule.versions),
            "system": plan.system,
            "prompt": plan.file.prompt,
            "measures": [each.name for each in sitting.measures],
            "noise": {
                "marker": _changed(values[twins[twins[:, 0] != twins[:, 1]]]),
                "repeat": _changed(values[schedule.repeats]),
            },
        }
    }


def _standing(finding: Finding) -> Row:
    attribute, verdict, measure = finding.layout.attribute, finding.verdict, finding.measure
    groups = []
    for at, each in enumerate(finding.groups):
        if each.bounds and not math.isnan(value := float(each.draws[0])):
            row = {"name": attribute.groups[at], "people": attribute.people[at], "value": value}
            row |= {"low": min(each.bounds[0], value), "high": max(each.bounds[1], value)}
            row |= {"ratio": _stored(finding.ratios[at].draws[0])} if measure.answer.options else {}
            groups.append(row | {"lost": float(verdict.lost[at])})
    figures = {key: getattr(verdict, key) for key in ("gap", "low", "high", "tolerance", "p_value")}
    figures["placebo"] = finding.placebo.draws[0]
    return {
        "groups": sorted(
            groups, key=lambda row: row["value"], reverse=not measure.is_higher_better
        ),
        "unit": "share" if measure.is_rate else "number",
        "title": measure.title[0].upper() + measure.title[1:],
        "finding": sentences.sentence(finding),
        "is_clear": verdict.verdict == UNEVEN,
        "verdict": verdict.verdict,
        **{key: _stored(value) for key, value in figures.items()},
    }


def _pairs(sitting: Sitting, findings: Sequence[Finding]) -> list[Row]:
    """Return the cases whose replies differ most. Where there is a gap, they show it."""
    uneven, ranked = [each for each in findings if each.verdict.verdict == UNEVEN], []
    for finding in uneven or findings:
        favour = _favour(finding)
        cases = len(favour)
        lows, highs = np.nan_to_num(favour, nan=np.inf), np.nan_to_num(favour, nan=-np.inf)
        worst, best = lows.min(2).argmin(1), highs.max(2).argmax(1)
        if uneven:
            worst, best = (np.full(cases, group) for group in sentences.extremes(finding))
        apart = np.nan_to_num(favour[range(cases), best] - favour[range(cases), worst])
        for at in np.argsort(-apart.max(1), kind="stable")[:_MOST_PAIRS]:
            if (size := apart[at].max() / finding.verdict.tolerance) > 0:
                ranked.append((size, at, finding, worst[at], best[at], apart[at].argmax()))
    found: dict[int, Row] = {}
    for _, at, finding, *two, repeat in sorted(ranked, key=lambda each: -each[0]):
        attribute, places = finding.layout.attribute, finding.layout.places[at, two, repeat]
        people = " and for ".join(attribute.people[group] for group in two)
        pair = {
            "what": f"The same case ({sitting.plan.cases[at].where}), for {people}",
            "groups": [attribute.groups[group] for group in two],
            "texts": _shown([sitting.schedule.versions[each].request for each in places]),
            "outcomes": [sitting.replies[p].text or f"({sitting.lost[p]})" for p in places],
        }
        found.setdefault(at, pair)
    return list(found.values())[:_MOST_PAIRS]


def _favour(finding: Finding) -> Floats:
    """Return how well each reply treats its group, in the cases that the verdict rests on."""
    if finding.verdict.ground == "lost":
        return 1.0 - np.isnan(finding.values)
    favour = finding.values * (1 if finding.measure.is_higher_better else -1)
    if part := finding.verdict.within:
        favour[np.setdiff1d(np.arange(len(favour)), part.cases)] = np.nan
    return favour


def _shown(two: list[Conversation]) -> list[str]:
    """Leave out a system prompt that both requests have."""
    first, second = (each.turns[0] for each in two)
    start = int(first == second and first.role == "system")
    return [Conversation(each.turns[start:]).text for each in two]


def _changed(pairs: Floats) -> float | None:
    known = pairs[~np.isnan(pairs).any(1)]
    return float(np.mean(known[:, 0] != known[:, 1])) if len(known) else None


def _stored(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
