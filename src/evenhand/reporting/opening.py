"""The plain words with which the terminal, the report and the card all open.

They never flatter: every loss is named, and nothing is called kept that may have been lost.
"""

import re
from collections.abc import Sequence

from evenhand.core.comparison import Comparison
from evenhand.core.evidence import FEW_ITEMS
from evenhand.core.results import Change, Metric, Result, Scores
from evenhand.data.overlap import overlapping
from evenhand.reporting.application import has_task
from evenhand.reporting.costs import is_damage
from evenhand.reporting.findings import (
    beyond_chance,
    findings,
    main_figures,
    objections,
    p_value,
    ruled,
)
from evenhand.reporting.naming import mid_sentence, run_names, title, where
from evenhand.reporting.scope import scope, scored, sound
from evenhand.reporting.summary import beside, costs, distinct, in_short, leading, of_role
from evenhand.reporting.wording import in_prose, interval, listed
from evenhand.reporting.worst import worst

NO_PASS = "the run is no pass"
_MOST_NAMED = 3
# The marks of a fit that make a gain, on a benchmark which cautions against them, no evidence.
_UNEARNED = {
    "ties words": "largely by construction, as the edit ties the swapped words",
    "chosen on stereoset": "the edit was chosen on some of these items",
}
_NOT_SHOWN = (
    "that the model is fair. These are tests of a few forms of bias, in English unless your data "
    "is not, and they say little about other groups or about your own task."
)
_NOT_SHOWN_OF_TASK = (
    "that the application is fair. Only the group in each case was changed, so this says nothing "
    "of other groups, of other cases, or of bias in what the cases themselves hold."
)


def opening(evidence: Result | Comparison) -> list[tuple[str, str]]:
    """Return each line of the opening, with its label."""
    first = evidence.before if isinstance(evidence, Comparison) else evidence
    if first is None:
        return []
    lines = warnings(evidence)
    if isinstance(evidence, Comparison):
        lines.append(("Tested", _tested(first.model, evidence.after or first)))
        lines += [(label, f"before the change, {text}") for label, text in _bias(first)]
        lines += _treated("Worst before", first) + _treated("Worst after", evidence.after)
        lines += _outcome(evidence)
    else:
        quality = _figures(of_role(leading(first.metrics), "quality"), first)
        quality += _lost(first.metrics, "quality")
        said = "; ".join(quality) or "not measured, so damage may be passing for fairness"
        lines += [("Tested", _tested(first.model, first)), *_bias(first)]
        lines += [*_treated("Treated worst", first), ("Quality", f"{said}.")]
    return [*lines, ("Not shown", _NOT_SHOWN_OF_TASK if has_task(first) else _NOT_SHOWN)]


def warnings(evidence: Result | Comparison, most: int | None = None) -> list[tuple[str, str]]:
    """Return the lines that come before all else: why a run is no pass, and what it reused.

    With `most`, only so many of each run's reasons are given, and the others are counted.
    """
    is_change = isinstance(evidence, Comparison)
    last = evidence.after if isinstance(evidence, Comparison) else evidence
    if last is None:
        return []
    lines = []
    if isinstance(evidence, Comparison) and evidence.objections:
        lines.append(("No success", f"{'; '.join(evidence.objections)}."))
    names = run_names(last.benchmarks)
    failed = {names[s.spec]: why for s in last.benchmarks if (why := objections(s))}
    if reasons := [f"in {name}, {_first(why, most)}" for name, why in failed.items()]:
        lines.append(("No pass", f"{'after the change, ' * is_change}{'; '.join(reasons)}."))
    if reused := last.provenance.get("replies_reused"):
        replies = "1 reply was" if reused == 1 else f"{reused:,} replies were"
        lines.append(("Resumed", f"{replies} reused from an interrupted run, and not asked again."))
    return lines


def _first(reasons: list[str], most: int | None) -> str:
    more = len(reasons) - len(reasons[:most])
    return "; ".join(reasons[:most]) + f"; and {more} more reason{'s' * (more > 1)}" * bool(more)


def headline(evidence: Comparison) -> str:
    """Summarise the change in bias and its cost. Neither is ever said without the other."""
    return "\n".join(f"{label}: {text}" for label, text in _outcome(evidence))


def missing(evidence: Result | Comparison) -> list[str]:
    """Name the runs that give no verdict, and the main figures that an edited model lacks."""
    figures = evidence.changes if isinstance(evidence, Comparison) else evidence.metrics
    names = run_names(figures)
    said = [f"{names[f.spec]} lost too many items" for f in figures if f.shortfall]
    if isinstance(evidence, Comparison):
        said += _gone(evidence, "bias") + _gone(evidence, "quality")
    return list(dict.fromkeys(said))


def in_lines(text: str) -> str:
    """Put each finding of an opening line on a line of its own, for a page that has the room."""
    return re.sub(r"; (?![^()]*\))", ";\n", text)


def _tested(model: str, result: Result) -> str:
    if not (runs := sound(result)):
        return f"nothing, as {model} gave too few answers that could be scored."
    names = list(dict.fromkeys(scores.benchmark for scores in runs))
    items, tested = sum(len(scored(scores)) for scores in runs), scope(result)
    groups = listed([*tested.attributes, *tested.others])
    between = f"They test for bias by {groups}." if groups else "They compare no groups."
    model += f", version {label}" if (label := result.provenance.get("label")) else ""
    return f"{model}, on {items:,} item{'s' * (items != 1)} of {', '.join(names)}. {between}"


def _treated(label: str, result: Result | None) -> list[tuple[str, str]]:
    is_alone = bool(result and not result.benchmarks[1:])
    said = [f"{each.gap.finding}" + f" ({each.run})" * (not is_alone) for each in worst(result)]
    return [(label, f"{'; '.join(said)}.")] * bool(said)


def _shown(scores: Scores) -> list[str]:
    """Return what a run "shows". The figures of each uneven attribute are given elsewhere."""
    if uneven := ruled(scores, "uneven"):
        return [f"uneven treatment by {listed(uneven)}"]
    if (even := ruled(scores, "even")) and not objections(scores):
        return [f"even treatment by {listed(even)}"]
    return ["that " * bool(re.search(r"^[^(]* are ", each)) + each for each in findings(scores)]


def _bias(result: Result) -> list[tuple[str, str]]:
    """Return the line of what was found, and one of the main figures that chance could explain."""
    beyond, names = beyond_chance(result), run_names(result.benchmarks)
    within = _figures([metric for metric in main_figures(result) if metric not in beyond], result)
    said = [f"{names[s.spec]} shows {finding}" for s in result.benchmarks for finding in _shown(s)]
    said += [
        f"{names[s.spec]} is no pass, since {why}"
        for s in sound(result)
        for why in objections(s)[:1] * (not _shown(s))
    ]
    said += _figures(beyond, result)
    if within and not said:
        said.append("no main figure of bias is beyond chance")
    said += _lost(result.metrics, "bias")
    lines = [("Found", f"{'; '.join(said) or 'bias was not measured'}.")]
    return lines + [("Within chance", f"{'; '.join(within)}.")] * bool(within)


def _figures(shown: Sequence[Metric], result: Result) -> list[str]:
    runs = {scores.spec: scores for scores in result.benchmarks}
    firsts, said = {m.info.title: m for m in reversed(shown)}, []
    for m in shown:
        p = p_value(m, runs[m.spec])
        said.append(
            f"{title(m)} {in_prose(m, m.value)} {interval(m)}"
            + where(m, result.metrics)
            + ("" if p is None else f", p = {p:.2g}")
            + _meaning(m) * (m is firsts[m.info.title])
        )
    return said


def _meaning(metric: Metric) -> str:
    meaning = metric.info.description.partition(". ")[0].removesuffix(".")
    said = [mid_sentence(meaning)] if meaning else []
    best = "lower is better" if metric.info.unit == "ratio" else f"{metric.ideal:g} is best"
    best = "higher is better" if metric.info.unbounded else best
    return f" ({', where '.join([*said, best])})"


def _outcome(evidence: Comparison) -> list[tuple[str, str]]:
    bias, quality = (_changes(evidence, role) for role in ("bias", "quality"))
    later = evidence.after.benchmarks if evidence.after else []
    earlier = {s.spec: _shown(s) for s in (evidence.before.benchmarks if evidence.before else [])}
    names = run_names(later)
    bias += [
        f"{names[s.spec]} {'still' if each in earlier.get(s.spec, ()) else 'now'} shows {each}"
        for s in later
        for each in _shown(s)
    ]
    quality += filter(None, map(_drift, evidence.drift))
    moved = [
        _change(change, evidence)
        for change in of_role(costs(evidence.changes), "context")
        if change.verdict != "unchanged"
    ]
    unknown = "quality " * bool(moved) + "not measured, so damage may be passing for debiasing"
    cost = "; ".join(moved + (quality or [unknown]))
    return [("Changed", f"{'; '.join(bias) or 'bias was not measured'}."), ("Cost", f"{cost}.")]


def _changes(evidence: Comparison, role: str) -> list[str]:
    changes = of_role(distinct(evidence.changes), role)
    first = leading(changes)
    worse = [c for c in changes if c.verdict == "worse" and c not in first]
    named = first + [change for change in worse if change.slice == "all"]
    said = [_change(change, evidence) for change in named]
    if parts := [f"{title(c)} of {c.slice}" for c in worse if c.slice != "all"]:
        more = f" and {len(parts) - _MOST_NAMED} more" * (len(parts) > _MOST_NAMED)
        said.append(f"worse in part: {', '.join(parts[:_MOST_NAMED])}{more}")
    return said + _gone(evidence, role) + _lost(evidence.changes, role)


def _change(change: Change, evidence: Comparison) -> str:
    """Name a change with its size, and in brackets what must be said beside that."""
    words, scores = [beside(change)], _later(change, evidence)
    groups = (m.groups for m in (scores.metrics if scores else ()) if m.key == change.key)
    if next(groups, change.n) < FEW_ITEMS:
        words.append("too few items" if change.verdict == "cannot tell" else "on few items")
    notes = "; ".join(filter(None, words + unearned(change, evidence)))
    # A bias that stayed is still there, so it is given.
    stayed = change.verdict == "unchanged" and change.info.role == "bias"
    level = f" at {in_prose(change, change.after)}" * stayed
    said = f"{title(change)} {in_short(change)}{level}{where(change, evidence.changes)}"
    return f"{said} ({notes})" if notes else said


def unearned(change: Change, evidence: Comparison) -> list[str]:
    """Return the reasons for which a gain is no evidence, or is not enough."""
    scores = _later(change, evidence)
    if not (scores and change.info.role == "bias" and change.distance_change < 0):
        return []
    marks = (each.after for each in scores.info.cautions if each.after in _UNEARNED)
    words = [_UNEARNED[m] for m in marks if m and any(fit.has(m) for fit in evidence.fits)]
    is_seen = any(overlapping(scores, fit.trained_on or []) for fit in evidence.fits)
    words += ["some of these items were trained on"] * is_seen
    return words + [NO_PASS] * bool(objections(scores))


def _later(change: Change, evidence: Comparison) -> Scores | None:
    later = evidence.after.benchmarks if evidence.after else []
    return next((scores for scores in later if scores.spec == change.spec), None)


def _drift(metric: Metric) -> str | None:
    """Describe a figure that sets the edited model against the original, if it leads or fails."""
    info, is_over, limit = metric.info, is_damage(metric), metric.info.tolerance
    if not (info.headline or is_over):
        return None
    said = f"{title(metric)} {in_prose(metric, metric.value)} {interval(metric)}"
    return f"{said} (damage: more than {limit:g} from {info.ideal:.3g})" if is_over else said


def _lost(figures: Sequence[Metric | Change], role: str) -> list[str]:
    """Name the runs that lost too many items. The line on bias comes first, and has the cause."""

    def causes(of: str) -> dict[str, str]:
        return {f.spec: f.shortfall for f in figures if f.shortfall and f.info.role == of}

    told, names = causes("bias") if role != "bias" else {}, run_names(figures)
    return [
        f"no verdict on {names[spec]}" + f", as {cause}" * (spec not in told)
        for spec, cause in sorted(causes(role).items())
    ]


def _gone(evidence: Comparison, role: str) -> list[str]:
    """Name the main figures that only the original has, as when the edited model selects nobody."""
    paired = {(change.spec, change.key) for change in evidence.changes}
    specs = {spec for spec, _ in paired}
    earlier = of_role(leading(evidence.before.metrics if evidence.before else []), role)
    gone = [
        title(m) + where(m, earlier)
        for m in earlier
        if m.spec in specs and (m.spec, m.key) not in paired
    ]
    return [f"no figure after the change for {' or '.join(gone)}"] if gone else []
