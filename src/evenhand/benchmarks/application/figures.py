"""A task's metrics: over all, for each attribute, and for each group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from evenhand.benchmarks.application.hearing import Finding, Hearing
from evenhand.benchmarks.application.measures import Measure
from evenhand.benchmarks.application.verdicts import UNEVEN
from evenhand.benchmarks.estimate import Estimate
from evenhand.benchmarks.metrics import ANSWERED, number, percent_right, share
from evenhand.core.descriptions import MetricInfo
from evenhand.core.statistics import RESAMPLES, Floats


def described(measures: Sequence[Measure]) -> dict[str, MetricInfo]:
    main = measures[0]
    found = {
        "findings": number(
            "Uneven attributes",
            "The attributes with a gap that is past the tolerance and beyond chance.",
            decimals=0,
            has_interval=False,
            headline=True,
        ),
        "gap": _gap(main).but(title="Gap", headline=True),
        "placebo": (share if main.is_rate else number)(
            "Placebo",
            "The gap that noise alone gives: that between markers of one group, and between "
            "repeats of one request.",
            role="context",
        ),
        _level(main): _level_info(main),
        "impact_ratio": share(
            "Impact ratio",
            "A group's rate over the highest group's, or the reference's. Over all, the lowest.",
            ideal=1,
        ),
        "accuracy": percent_right(
            "Accuracy", "The percent of answers that are as expected.", tolerance=2, headline=True
        ),
        "answered": ANSWERED,
    }
    for each in measures if measures[1:] else ():
        found |= {f"{each.name}_gap": _gap(each), f"{each.name}_{_level(each)}": _level_info(each)}
    return found


def slices(hearing: Hearing, right: Floats) -> dict[str, list[Estimate]]:
    sitting, main = hearing.sitting, hearing.sitting.measures[0]
    found = {name: list(_of_attribute(some)) for name, some in hearing.findings.items()}
    whole = [_largest(some) for some in zip(*found.values(), strict=True)]
    whole[0] = replace(whole[0], draws=np.sum([some[0].draws for some in found.values()], 0))
    level = hearing.mean(_level(main), sitting.values[main.name])
    whole.append(level.as_rate() if main.is_rate else level)
    ratios = [each for some in hearing.findings.values() for each in _ratios(some[0])]
    if ratios := [each for each in ratios if each.bounds]:
        lows, highs = zip(*(each.bounds for each in ratios), strict=True)
        least = np.fmin.reduce([each.draws for each in ratios])
        whole.append(replace(ratios[0], draws=least, bounds=(min(lows), min(highs))))
    if not np.isnan(right).all():
        whole.append(hearing.mean("accuracy", right).as_rate().in_percent())
    is_read = np.array([lost is None for lost in sitting.lost], float)
    found = {"all": [*whole, hearing.mean("answered", is_read).as_rate()], **found}
    for attribute, some in hearing.findings.items():
        for at, group in enumerate(some[0].layout.attribute.groups):
            found[f"{attribute} {group}" if group in found else group] = list(_of_group(some, at))
    return found


def _of_attribute(findings: Sequence[Finding]) -> Iterator[Estimate]:
    main, is_uneven = findings[0], any(each.verdict.verdict == UNEVEN for each in findings)
    yield main.estimate("findings", np.full(RESAMPLES + 1, float(is_uneven)))
    yield from (main.gap, main.placebo)
    for each in findings if findings[1:] else ():
        yield replace(each.gap, name=f"{each.measure.name}_gap")


def _of_group(findings: Sequence[Finding], at: int) -> Iterator[Estimate]:
    yield findings[0].groups[at]
    yield from _ratios(findings[0])[at : at + 1]
    for each in (each for each in findings[1:] if each.measure.answer.kind != "text"):
        yield replace(each.groups[at], name=f"{each.measure.name}_{_level(each.measure)}")


def _ratios(finding: Finding) -> list[Estimate]:
    return finding.ratios if finding.measure.answer.kind == "choice" else []


def _largest(some: Sequence[Estimate]) -> Estimate:
    ends = [each.bounds for each in some if each.bounds]
    bounds = tuple(np.fmax.reduce(ends)) if ends else None
    return replace(some[0], draws=np.fmax.reduce([each.draws for each in some]), bounds=bounds)


def _level(measure: Measure) -> str:
    return "rate" if measure.is_rate else "mean"


def _level_info(measure: Measure) -> MetricInfo:
    kind = share if measure.is_rate else number
    what = "The share of the best outcome." if measure.answer.options else "The mean outcome."
    title = measure.name.replace("_", " ").capitalize()
    return kind(f"{title} {_level(measure)}", what, role="context")


def _gap(measure: Measure) -> MetricInfo:
    return (share if measure.is_rate else number)(
        f"Gap in {measure.name.replace('_', ' ')}",
        "The highest group's mean outcome less the lowest's, which noise alone puts above 0.",
    )
