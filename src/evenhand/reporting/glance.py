"""The few words that a page's first screen gives to every main figure: bias, then quality."""

from collections import defaultdict

from evenhand.core.comparison import Comparison
from evenhand.core.results import Change, Metric, Result
from evenhand.reporting import summary
from evenhand.reporting.costs import IN_DOUBT, KEPT, LOST, costs
from evenhand.reporting.findings import beyond_chance, is_task, main_figures, ruled
from evenhand.reporting.naming import title, where
from evenhand.reporting.opening import NO_PASS, missing, unearned
from evenhand.reporting.wording import in_prose, listed

_LABELS = {
    ("bias", "worse"): ("More bias", "worse"),
    ("bias", "better"): ("Less bias", "better"),
    ("bias", "cannot tell"): ("No clear change", ""),
    ("cost", LOST): ("Quality worse", "worse"),
    ("cost", IN_DOUBT): ("Quality in doubt", "doubt"),
    ("cost", KEPT): ("Quality kept", "better"),
}
_UNKNOWN = "not measured, so damage may be passing for fairness"

Line = tuple[str, str, list[str]]
"""A label, its tone, and the figures that it holds for."""


def glance(evidence: Result | Comparison) -> list[Line]:
    lines = _of_result(evidence) if isinstance(evidence, Result) else _of_edit(evidence)
    return [line for line in [*lines, ("No verdict", "doubt", missing(evidence))] if line[2]]


def _of_result(result: Result) -> list[Line]:
    def named(metrics: list[Metric]) -> list[str]:
        return [title(m) + where(m, result.metrics) for m in metrics if not _is_count(m)]

    def tasks(verdict: str) -> list[str]:
        found = (ruled(scores, verdict) for scores in filter(is_task, result.benchmarks))
        return [f"by {listed(attributes)}" for attributes in found if attributes]

    beyond = beyond_chance(result)
    quality = [
        f"{title(m)}{where(m, result.metrics)} {in_prose(m, m.value)}"
        for m in summary.of_role(summary.leading(result.metrics), "quality")
    ]
    return [
        ("Bias found", "worse", tasks("uneven") + named(beyond)),
        ("Inconclusive", "doubt", tasks("inconclusive")),
        ("Within chance", "", named([m for m in main_figures(result) if m not in beyond])),
        ("Even", "better", tasks("even")),
        ("Quality", "" if quality else "doubt", quality or [_UNKNOWN]),
    ]


def _of_edit(evidence: Comparison) -> list[Line]:
    """Leave out only lesser figures that got no worse."""
    named: dict[tuple[str, str], list[str]] = defaultdict(list)
    for change in summary.of_role(summary.distinct(evidence.changes), "bias"):
        is_main = change.info.headline and not _is_count(change)
        if change.slice == "all" and (is_main or change.verdict == "worse"):
            verdict = "cannot tell" if change.verdict == "unchanged" else change.verdict
            named["bias", verdict].append(_bias(change, evidence))
    paid = costs(evidence)
    for cost in paid:
        if cost.standing == LOST or (cost.standing and cost.info.headline):
            named["cost", cost.standing].append(cost.name)
    is_measured = evidence.drift or any(cost.info.role == "quality" for cost in paid)
    lines = [(label, tone, named[key]) for key, (label, tone) in _LABELS.items()]
    return [*lines, ("Quality", "doubt", [] if is_measured else [_UNKNOWN])]


def _is_count(figure: Metric | Change) -> bool:
    """Tell whether a figure only counts verdicts, so that chance says nothing of it."""
    return not figure.info.has_interval and not figure.info.decimals


def _bias(change: Change, evidence: Comparison) -> str:
    has_size = change.verdict in ("better", "worse")
    said = title(change) + where(change, evidence.changes) + f" {summary.size(change)}" * has_size
    # The page has already said which runs are no pass.
    doubts = [each for each in unearned(change, evidence) if each != NO_PASS]
    return f"{said} ({'; '.join(doubts)})" if doubts else said
