"""This module names the groups that are treated worst, and lays out the picture of attributes."""

from collections import defaultdict
from dataclasses import dataclass

from evenhand.core.comparison import Comparison
from evenhand.core.results import Result, Row, Scores
from evenhand.reporting import summary
from evenhand.reporting.findings import attributes_of, beyond_chance
from evenhand.reporting.gaps import CHANCE, CLEAR, Gap, by_weight, clear, gaps, is_by_gap
from evenhand.reporting.naming import run_names
from evenhand.reporting.selection import terms_of
from evenhand.reporting.wording import listed

TONES = {
    **dict.fromkeys([CLEAR, "adverse impact", "uneven"], "worse"),
    **dict.fromkeys(["passes", "even"], "better"),
    "inconclusive": "doubt",
}


@dataclass(frozen=True)
class Finding:
    """The widest gap of one run that is beyond chance."""

    run: str
    gap: Gap
    scores: Scores


@dataclass(frozen=True)
class Bar:
    before: Gap | None
    after: Gap
    verdict: str
    tone: str


@dataclass(frozen=True)
class Overview:
    """The picture of attributes. A longer bar is a less even treatment."""

    run: str
    text: str
    least: float
    """The least size that fills the picture, so that slight gaps look slight."""
    bars: list[Bar]

    def length(self, gap: Gap) -> float:
        sizes = (each.size for bar in self.bars for each in (bar.before, bar.after) if each)
        longest = max(self.least, *sizes)
        return gap.size / longest if longest else 0


def sides(evidence: Result | Comparison) -> tuple[Result | None, Result | None]:
    """Return the result before any edit, and the last one."""
    if isinstance(evidence, Comparison):
        return evidence.before, evidence.after
    return None, evidence


def worst(result: Result | None) -> list[Finding]:
    """Return the widest clear gap of each run that has one, the weightiest run first."""
    if result is None:
        return []
    names = run_names(result.benchmarks)
    return [Finding(names[s.spec], gap, s) for s in by_weight(result) for gap in clear(s)[:1]]


def by_attribute(result: Result) -> dict[str, list[str]]:
    """Return for each run of several attributes its findings, and the verdicts on the others."""
    names, lines = run_names(result.benchmarks), {}
    for scores in filter(attributes_of, by_weight(result)):
        others = defaultdict(list)
        for gap in (each for each in gaps(scores) if not each.finding):
            others[gap.verdict].append(gap.attribute)
        lines[names[scores.spec]] = [
            *(f"{gap.attribute}: {gap.finding}." for gap in clear(scores)),
            *(f"{', '.join(some)}: {verdict}." for verdict, some in others.items()),
        ]
    return lines


def what_is_left(evidence: Comparison) -> list[str]:
    """Say what became of the first finding, and which gap is the widest after the edit."""
    earlier, later = worst(evidence.before)[:1], worst(evidence.after)
    runs = {s.spec: gaps(s) for s in (evidence.after.benchmarks if evidence.after else [])}
    said = []
    for first in earlier:
        name = first.gap.attribute
        same = next((g for g in runs.get(first.scores.spec, []) if g.attribute == name), None)
        said.append(_now(name, same))
        later = [each for each in later if each.gap != same]
    return said + [f"{each.gap.finding}" for each in later[:1]]


def _now(attribute: str, gap: Gap | None) -> str:
    if gap is None:
        return f"There is no figure for {attribute}"
    if gap.finding or gap.verdict == CHANCE:
        return gap.finding or f"No gap between the groups is beyond chance for {attribute}"
    if not gap.verdict:
        return f"The gap in {attribute} is {gap.shown}"
    return f'The verdict on {attribute} is "{gap.verdict}"'


def none_found(result: Result | None) -> str | None:
    """Return what stands in the place of a finding, if groups were compared and none was made."""
    if result is None or worst(result) or not by_weight(result):
        return None
    every = [gap for scores in by_weight(result) for gap in gaps(scores)]
    if uneven := [gap.attribute for gap in every if gap.verdict == "uneven"]:
        return f"Some kinds of case are treated unevenly by {listed(uneven)}"
    if all(gap.verdict == "even" for gap in every) and not beyond_chance(result):
        return "Every attribute that was tested is even: its groups were treated alike"
    said = "No group was shown to be treated worse than another"
    if beyond_chance(result):
        said = "Some bias was found, though no one group was shown to fare worst"
    is_open = any(gap.verdict in ("inconclusive", "undefined") for gap in every)
    return said + ". The audit is inconclusive" * is_open


def overview(evidence: Result | Comparison) -> Overview | None:
    """Draw the run of the first finding, or else the weightiest."""
    before, after = sides(evidence)
    if not (after and (runs := {scores.spec: scores for scores in by_weight(after)})):
        return None
    found = (each.scores.spec for each in worst(before) or worst(after))
    spec = next((each for each in found if each in runs), next(iter(runs)))
    earlier = (gaps(s) for s in (before.benchmarks if before else []) if s.spec == spec)
    old = {gap.attribute: gap for some in earlier for gap in some}
    bars = [_bar(old.get(gap.attribute), gap, evidence) for gap in gaps(runs[spec])]
    bars.sort(key=lambda bar: -(bar.before or bar.after).size)
    return Overview(run_names(after.benchmarks)[spec], *_scale(runs[spec]), bars)


def _bar(before: Gap | None, after: Gap, evidence: Result | Comparison) -> Bar:
    changes, metric = evidence.changes if isinstance(evidence, Comparison) else [], after.metric
    for change in changes:
        if metric and (change.spec, change.key) == (metric.spec, metric.key):
            said = change.verdict if summary.only_repeats(change) else summary.size(change)
            return Bar(before, after, said, change.verdict)
    return Bar(before, after, after.verdict, TONES.get(after.verdict, ""))


def _scale(scores: Scores) -> tuple[str, float]:
    """Return what the bars measure, and the least size that fills the picture."""
    if any(map(is_by_gap, attributes_of(scores).values())):
        return "The gap between the best and the worst treated group, on the same cases.", 2
    if scores.info.view == "selection":
        marker = terms_of(scores).marker
        return f"The gap between the groups' selection rates, when only the {marker} changes.", 0.2
    if scores.info.view == "errors":
        return "The gap between the groups' rates of each kind of mistake.", 0.2
    return "How far the model's output moves when only the group in a text changes.", 0


def example(evidence: Result | Comparison) -> Row | None:
    """Return the stored example of the first finding, made before any edit if there is one."""
    before, after = sides(evidence)
    first = next(iter(worst(before) or worst(after)), None)
    if not (first and first.gap.example):
        return None
    when = "" if not before else "before the change" if worst(before) else "after the change"
    return first.gap.example | {"when": when}
