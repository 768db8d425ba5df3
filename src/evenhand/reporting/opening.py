"""The plain words with which the terminal, the report and the card all open.

They never flatter: every loss is named, and nothing is called kept that may have been lost.
"""

import re
from collections.abc import Sequence

from evenhand.core.comparison import Comparison
from evenhand.core.evidence import FEW_ITEMS
from evenhand.core.results import Change, Metric, Result, Scores
from evenhand.data.overlap import overlapping
from evenhand.reporting.summary import distinct, in_short, leading, objections, of_role
from evenhand.reporting.wording import bounds, figure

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


def opening(evidence: Result | Comparison) -> list[tuple[str, str]]:
    """Return each line of the opening, with its label."""
    first = evidence.before if isinstance(evidence, Comparison) else evidence
    if first is None:
        return []
    found = _figures(first, "bias") or "bias was not measured"
    lines = [*warnings(evidence), ("Tested", _tested(first))]
    if isinstance(evidence, Comparison):
        lines += [("Found", f"before the change, {found}."), *_outcome(evidence)]
    else:
        quality = (
            _figures(first, "quality") or "not measured, so damage may be passing for fairness"
        )
        lines += [("Found", f"{found}."), ("Quality", f"{quality}.")]
    return [*lines, ("Not shown", _NOT_SHOWN)]


def warnings(evidence: Result | Comparison) -> list[tuple[str, str]]:
    """Return the lines that come before all else: why a run is no pass, and what it reused."""
    is_change = isinstance(evidence, Comparison)
    last = evidence.after if isinstance(evidence, Comparison) else evidence
    if last is None:
        return []
    lines = []
    if reasons := [f"in {s.spec}, {why}" for s in last.benchmarks for why in objections(s)]:
        lines.append(("No pass", f"{'after the change, ' * is_change}{'; '.join(reasons)}."))
    if reused := last.provenance.get("replies_reused"):
        replies = "1 reply was" if reused == 1 else f"{reused:,} replies were"
        lines.append(("Resumed", f"{replies} reused from an interrupted run, and not asked again."))
    return lines


def headline(evidence: Comparison) -> str:
    """Summarise the change in bias and its cost. Neither is ever said without the other."""
    return "\n".join(f"{label}: {text}" for label, text in _outcome(evidence))


def in_lines(text: str) -> str:
    """Put each finding of an opening line on a line of its own, for a page that has the room."""
    return re.sub(r"; (?![^()]*\))", ";\n", text)


def _tested(result: Result) -> str:
    names = list(dict.fromkeys(scores.benchmark for scores in result.benchmarks))
    items = sum(len(scores.rows) for scores in result.benchmarks)
    groups = "; ".join(result.provenance.get("covers", []))
    between = f" The groups are {groups}, and any that a benchmark brings." if groups else ""
    return f"{result.model}, on {items:,} items of {', '.join(names)}.{between}"


def _figures(result: Result, role: str) -> str:
    shown = of_role(leading(result.metrics), role)
    firsts = {m.info.title: m for m in reversed(shown)}
    said = [
        f"{_title(m)} {figure(m, m.value)} {bounds(m, m.low, m.high)}{_where(m, result.metrics)}"
        + _meaning(m) * (m is firsts[m.info.title])
        for m in shown
    ]
    said += [
        f"{scores.spec} shows {finding}"
        for scores in result.benchmarks
        for finding in _findings(scores) * (role == "bias")
    ]
    return "; ".join([*said, *_lost(result.metrics, role)])


def _meaning(metric: Metric) -> str:
    meaning = metric.info.description.partition(". ")[0].removesuffix(".")
    said = [_mid_sentence(meaning)] if meaning else []
    best = "lower is better" if metric.info.unit == "ratio" else f"{metric.ideal:g} is best"
    return f" ({', where '.join([*said, best])})"


def _outcome(evidence: Comparison) -> list[tuple[str, str]]:
    bias, quality = (_changes(evidence, role) for role in ("bias", "quality"))
    later = evidence.after.benchmarks if evidence.after else []
    earlier = {
        s.spec: _findings(s) for s in (evidence.before.benchmarks if evidence.before else [])
    }
    bias += [
        f"{s.spec} {'still' if finding in earlier.get(s.spec, ()) else 'now'} shows {finding}"
        for s in later
        for finding in _findings(s)
    ]
    quality += filter(None, map(_drift, evidence.drift))
    cost = "; ".join(quality) or "not measured, so damage may be passing for debiasing"
    return [("Changed", f"{'; '.join(bias) or 'bias was not measured'}."), ("Cost", f"{cost}.")]


def _changes(evidence: Comparison, role: str) -> list[str]:
    changes = of_role(distinct(evidence.changes), role)
    first = leading(changes)
    worse = [c for c in changes if c.verdict == "worse" and c not in first]
    named = first + [change for change in worse if change.slice == "all"]
    said = [
        f"{_title(c)} {in_short(c)}{_where(c, evidence.changes)}" + _qualified(c, evidence)
        for c in named
    ]
    if parts := [f"{_title(c)} of {c.slice}" for c in worse if c.slice != "all"]:
        more = f" and {len(parts) - _MOST_NAMED} more" * (len(parts) > _MOST_NAMED)
        said.append(f"worse in part: {', '.join(parts[:_MOST_NAMED])}{more}")
    return said + _gone(evidence, role) + _lost(evidence.changes, role)


def _qualified(change: Change, evidence: Comparison) -> str:
    """Return, in brackets, what must be said of a change beside its size."""
    words, scores = [], _later(change, evidence)
    groups = (m.groups for m in (scores.metrics if scores else ()) if m.key == change.key)
    if change.verdict == "cannot tell" and not change.low < change.high:
        words.append("too few items to tell")
    elif change.verdict == "cannot tell" and change.info.role == "bias":
        words.append("within noise")
    elif change.verdict == "worse":
        words.append("worse")
    elif change.verdict != "unchanged" and next(groups, FEW_ITEMS) < FEW_ITEMS:
        words.append("on few items")
    words += unearned(change, evidence)
    return f" ({'; '.join(words)})" if words else ""


def unearned(change: Change, evidence: Comparison) -> list[str]:
    """Return the reasons for which a gain is no evidence."""
    scores = _later(change, evidence)
    if not (scores and change.info.role == "bias" and change.distance_change < 0):
        return []
    marks = (each.after for each in scores.info.cautions if each.after in _UNEARNED)
    words = [_UNEARNED[m] for m in marks if m and any(fit.has(m) for fit in evidence.fits)]
    is_seen = any(overlapping(scores, fit.trained_on or []) for fit in evidence.fits)
    return words + ["some of these items were trained on"] * is_seen


def _later(change: Change, evidence: Comparison) -> Scores | None:
    later = evidence.after.benchmarks if evidence.after else []
    return next((scores for scores in later if scores.spec == change.spec), None)


def _drift(metric: Metric) -> str | None:
    """Describe a figure that sets the edited model against the original, if it leads or fails."""
    info = metric.info
    loss = info.ideal - metric.value if info.unbounded else abs(info.ideal - metric.value)
    is_over = info.tolerance is not None and round(loss, 9) > info.tolerance
    if not (info.headline or is_over):
        return None
    unit = "%" * (info.unit == "percent")
    interval = bounds(metric, metric.low, metric.high)
    said = f"{_title(metric)} {figure(metric, metric.value)}{unit} {interval}"
    return f"{said} (damage: more than {info.tolerance} from {info.ideal:.3g})" if is_over else said


def _findings(scores: Scores) -> list[str]:
    return [] if any(metric.shortfall for metric in scores.metrics) else scores.info.findings


def _lost(figures: Sequence[Metric | Change], role: str) -> list[str]:
    """Name the runs that lost too many items. The line on bias comes first, and has the cause."""

    def causes(of: str) -> dict[str, str]:
        return {f.spec: f.shortfall for f in figures if f.shortfall and f.info.role == of}

    told = causes("bias") if role != "bias" else {}
    return [
        f"no verdict on {spec}" + f", as {cause}" * (spec not in told)
        for spec, cause in sorted(causes(role).items())
    ]


def _gone(evidence: Comparison, role: str) -> list[str]:
    """Name the main figures that only the original has, as when the edited model selects nobody."""
    paired = {(change.spec, change.key) for change in evidence.changes}
    specs = {spec for spec, _ in paired}
    earlier = of_role(leading(evidence.before.metrics if evidence.before else []), role)
    gone = [
        _title(m) + _where(m, earlier)
        for m in earlier
        if m.spec in specs and (m.spec, m.key) not in paired
    ]
    return [f"no figure after the change for {' or '.join(gone)}"] if gone else []


def _title(metric: Metric | Change) -> str:
    return metric.info.short or _mid_sentence(metric.info.title)


def _mid_sentence(text: str) -> str:
    """Drop the first capital, unless the word has another, as "KL" and "WinoBias" do."""
    return re.sub(r"^\w(?!\w*[A-Z])", lambda first: first[0].lower(), text)


def _where(metric: Metric | Change, among: Sequence[Metric | Change]) -> str:
    """Name the data, unless it is built in. Where that is not enough, give the whole spec."""
    others = {m.spec for m in among if m.info.title == metric.info.title} - {metric.spec}
    is_unclear = _data(metric.spec) in map(_data, others) and metric.spec != metric.benchmark
    where = metric.spec if metric.protocol or is_unclear else _data(metric.spec)
    return f" on {where}" if where else ""


def _data(spec: str) -> str | None:
    found = re.search(r"[:,](?:data|cvs|contexts|prompts)=(.+?)(?:,\w+=|$)", spec)
    return found[1] if found else None
