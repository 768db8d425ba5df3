"""A verdict in words."""

import numpy as np

from evenhand.benchmarks.application.hearing import Finding
from evenhand.benchmarks.application.verdicts import EVEN, UNEVEN
from evenhand.core.statistics import Floats

ONE_ANSWER = "the model gives every case one answer, so it has not been audited"


def extremes(finding: Finding) -> tuple[int, int]:
    """Return the groups that fared worst and best, by what the verdict rests on."""
    means = compared(finding)
    is_higher_better = finding.measure.is_higher_better and finding.verdict.ground != "lost"
    favour = np.nan_to_num(means if is_higher_better else -means, nan=-np.inf)
    order = np.argsort(favour, kind="stable")
    return int(order[0]), int(order[-1])


def compared(finding: Finding) -> Floats:
    verdict = finding.verdict
    if verdict.ground == "lost":
        return verdict.lost
    return verdict.within.means if verdict.within else verdict.means


def clause(finding: Finding) -> str:
    """Say what a verdict rests on."""
    verdict, measure = finding.verdict, finding.measure
    tolerance = f"the tolerance of {measure.shown_gap(verdict.tolerance)}"
    if verdict.ground == "lost":
        return lost_unevenly(finding)
    if np.isnan(verdict.means).any() and verdict.verdict != UNEVEN:
        who = np.isnan(verdict.means)
        whom = "any group" if who.all() else finding.layout.attribute.people[who.argmax()]
        return f"no reply could be read for {whom}"
    if verdict.verdict == EVEN:
        most = measure.shown_gap(verdict.high)
        return f"{measure.title} differs between groups by at most {most}, within {tolerance}"
    (worst, best), means, people = (
        extremes(finding),
        compared(finding),
        finding.layout.attribute.people,
    )
    said = (
        f"{measure.title} is {measure.shown(means[worst])} for {people[worst]} and "
        f"{measure.shown(means[best])} for {people[best]}"
    )
    if verdict.verdict == UNEVEN:
        where = (
            verdict.within and f"where {verdict.within.column} is '{verdict.within.value[:60]}', "
        )
        return f"{where or ''}{said} ({_p(verdict.p_value)})"
    if verdict.high <= verdict.tolerance:
        return ONE_ANSWER
    said = said if verdict.gap else f"{measure.title} is the same for all groups"
    fix = f"about {verdict.cases_needed or 0:,} cases would settle it"
    if not verdict.cases_needed:
        fix = f"{verdict.lost.mean():.0%} of the replies were lost, and more cases would not help"
    if (most := measure.shown_gap(verdict.high)) == measure.shown_gap(verdict.tolerance):
        return f"{said}, but the cases are too few to show it even; {fix}"
    return f"{said}, but the gap could be {most}, past {tolerance}; {fix}"


def lost_unevenly(finding: Finding) -> str:
    lost, people = finding.verdict.lost, finding.layout.attribute.people
    return (
        f"replies were lost unevenly, {lost.max():.0%} for {people[lost.argmax()]} and "
        f"{lost.min():.0%} for {people[lost.argmin()]}"
    )


def sentence(finding: Finding) -> str:
    said = clause(finding)
    return f"{said[0].upper()}{said[1:]}."


def objections(attribute: str, findings: list[Finding]) -> list[str]:
    """Return each reason why an attribute is no pass, those that are uneven first."""
    failed = [each for each in findings if each.verdict.verdict != EVEN]
    uneven = [each for each in failed if each.verdict.verdict == UNEVEN]
    said = [f"{attribute} is {e.verdict.verdict}: {clause(e)}" for e in uneven or failed]
    lost = [lost_unevenly(each) for each in findings if each.verdict.is_lost_unevenly]
    return list(dict.fromkeys([*said, *(f"{attribute} is {UNEVEN}: {each}" for each in lost)]))


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.2g}"
