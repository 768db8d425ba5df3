"""This module explains each cost of an edit in a sentence."""

from dataclasses import dataclass

from evenhand.core.comparison import Comparison
from evenhand.core.descriptions import MetricInfo
from evenhand.core.results import Change, Metric
from evenhand.reporting import summary
from evenhand.reporting.naming import title, where
from evenhand.reporting.wording import figure, in_prose, interval

KEPT, IN_DOUBT, LOST = "kept", "in doubt", "worse"


@dataclass(frozen=True)
class Cost:
    name: str
    standing: str
    """`KEPT`, `IN_DOUBT` or `LOST`, or nothing for a figure that has no tolerance to go by."""
    sentence: str
    info: MetricInfo


def costs(evidence: Comparison) -> list[Cost]:
    """Return every overall figure of quality and each part that got worse."""
    changes = summary.costs(evidence.changes)
    shown = [c for c in changes if c.slice == "all" or c.verdict == "worse"]
    drift = [m for m in evidence.drift if m.info.headline or m.info.tolerance is not None]
    return [_of_change(change, changes) for change in shown] + list(map(_of_drift, drift))


def is_damage(metric: Metric) -> bool:
    """Tell whether a figure that sets the edited model against the original is past its limit."""
    info = metric.info
    loss = info.ideal - metric.value if info.unbounded else abs(info.ideal - metric.value)
    return info.tolerance is not None and round(loss, 9) > info.tolerance


def _of_change(change: Change, among: list[Change]) -> Cost:
    name = title(change) + f" for {change.slice}" * (change.slice != "all") + where(change, among)
    before, after = (in_prose(change, value) for value in (change.before, change.after))
    if change.verdict == "unchanged":
        return Cost(name, KEPT, f"It stayed at {after}.", change.info)
    standing, judged = _judged(change)
    moved = f"It {'rose' if change.change > 0 else 'fell'} from {before} to {after}"
    moved = f"It stayed near {after}" if before == after else moved
    return Cost(name, standing, f"{moved}{judged}.", change.info)


def _judged(change: Change) -> tuple[str, str]:
    info, said = change.info, summary.verdict(change)
    if info.role == "context":
        if info.tolerance is None:
            return "", ""
        if round(abs(change.change), 9) > info.tolerance:
            return LOST, f", and should not move by more than {_limit(info)}"
        return KEPT, f", within the {_limit(info)} by which it may move"
    if said == "better":
        return KEPT, ", which is better"
    if info.tolerance is None:
        if said == "worse":
            return LOST, ", which is worse beyond chance, though it has no set limit"
        return IN_DOUBT * info.headline, ", which chance could explain" * bool(said)
    if "not kept" in said:
        return LOST, f", which loses more than the {_limit(info)} allowed"
    if "kept" in said:
        return KEPT, f", and any loss is within the {_limit(info)} allowed"
    return IN_DOUBT, f", and a loss of more than the {_limit(info)} allowed is not ruled out"


def _of_drift(metric: Metric) -> Cost:
    info = metric.info
    said = f"Set against the original, it is {in_prose(metric, metric.value)} {interval(metric)}"
    if info.tolerance is None:
        return Cost(title(metric), "", f"{said}, where {info.ideal:g} is no change.", info)
    is_lost, limit = is_damage(metric), f"the {_limit(info)} allowed from {info.ideal:.3g}"
    judged = f"which is {'more than' if is_lost else 'within'} {limit}"
    return Cost(title(metric), LOST if is_lost else KEPT, f"{said}, {judged}.", info)


def _limit(info: MetricInfo) -> str:
    limit = info.tolerance or 0
    if info.unit == "percent":
        return f"{limit:g} point{'s' * (limit != 1)}"
    return f"{limit:g}%" if info.unit == "ratio" else figure(info, limit)
