"""This module tells what one run found: which figures are beyond chance, and why it is no pass."""

from evenhand.core.evidence import shortfall
from evenhand.core.results import Metric, Result, Row, Scores
from evenhand.core.selection import LEVEL
from evenhand.reporting.summary import leading, of_role

# Differences this small come from the order of float32 sums.
_ROUNDING = 1e-6
_RATIO = "impact_ratio"


def loss(scores: Scores) -> str | None:
    """Say how many items a run lost and why, if that leaves it without evidence."""
    stored = (metric.shortfall for metric in scores.metrics if metric.shortfall)
    return next(stored, None) or shortfall(scores.rows, scores.skipped)


def objections(scores: Scores) -> list[str]:
    """Return each reason why a run is no pass."""
    return list(dict.fromkeys(filter(None, [loss(scores), *scores.info.objections])))


def findings(scores: Scores) -> list[str]:
    """Return what a run found that no single figure says, unless it lost its items."""
    return [] if loss(scores) else scores.info.findings


def attributes_of(scores: Scores) -> dict[str, Row]:
    """Return what a run stored of each attribute whose groups it ranks."""
    is_ranked = scores.info.view == "groups"
    return {name: own for name, own in scores.details.items() if is_ranked and own.get("groups")}


def is_task(scores: Scores) -> bool:
    """Tell whether a run is of a user's own application, which names what it measures."""
    return any("measure" in own for own in attributes_of(scores).values())


def ruled(scores: Scores, verdict: str) -> list[str]:
    """Return the attributes that got a verdict, unless the run lost its items."""
    found = [name for name, own in attributes_of(scores).items() if own.get("verdict") == verdict]
    return [] if found and loss(scores) else found


def p_value(metric: Metric, scores: Scores) -> float | None:
    """Return how often chance gives such a figure, if the run tested that."""
    details = scores.details.get(metric.slice, {})
    if metric.name in details.get("p_values", {}):
        return float(details["p_values"][metric.name])
    # An audit's ratio is the lowest of its tables', and has the test of that table.
    tables = details.get("tables", {}).values() if metric.name == _RATIO else ()
    lowest = (t for t in tables if "p_value" in t and abs(t["ratio"] - metric.value) < _ROUNDING)
    return min((float(table["p_value"]) for table in lowest), default=None)


def is_found(metric: Metric, scores: Scores) -> bool:
    """Tell whether a figure lies further from its ideal than chance would put it.

    A test goes before the interval, since the widest of several gaps is above 0 by chance alone.
    """
    if metric.shortfall or abs(metric.value - metric.ideal) < _ROUNDING:
        return False
    if (p := p_value(metric, scores)) is not None:
        return p <= LEVEL
    # Noise alone spreads the groups' answers too, though not their odds.
    if (ranked := attributes_of(scores).values()) and not any("log_odds" in own for own in ranked):
        return any(own["is_clear"] or own.get("verdict") == "uneven" for own in ranked)
    if metric.name == _RATIO and scores.info.findings:  # found in one job, and diluted by the rest
        return True
    return metric.groups > 1 and not metric.low <= metric.ideal <= metric.high


def found(scores: Scores) -> dict[str, Metric]:
    """Return a run's overall figures of bias that are beyond chance, by name."""
    overall = (m for m in scores.metrics if m.slice == "all" and m.info.role == "bias")
    return {metric.name: metric for metric in overall if is_found(metric, scores)}


def main_figures(result: Result) -> list[Metric]:
    """Return the main figures of bias. A task goes by its verdicts, which cover every measure."""
    tasks = {scores.spec for scores in result.benchmarks if is_task(scores)}
    return [m for m in of_role(leading(result.metrics), "bias") if m.spec not in tasks]


def beyond_chance(result: Result) -> list[Metric]:
    """Return the main figures of bias that are beyond chance, or a run's lesser ones if none is."""
    runs = {scores.spec: scores for scores in result.benchmarks if not is_task(scores)}
    main = [metric for metric in main_figures(result) if is_found(metric, runs[metric.spec])]
    # An even gap can hide a lean that only a lesser figure shows, as when every story casts a man.
    silent = (s for s in runs.values() if all(metric.spec != s.spec for metric in main))
    return main + [m for scores in silent for m in found(scores).values() if m.info.has_interval]
