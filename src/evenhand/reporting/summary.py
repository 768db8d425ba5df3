"""The findings in plain sentences, for the terminal, the report and the model card alike."""

from collections.abc import Sequence
from typing import TypeVar

from evenhand.core.comparison import FACTS_MAY_FALL, Comparison, percent_rise
from evenhand.core.results import Change, Fit, Metric, Result
from evenhand.reporting.wording import words

M = TypeVar("M", Metric, Change)

HEADLINE_METRICS = ("gap", "stereotype_gap", "accuracy", "pseudo_perplexity", "perplexity")

_FEW_GROUPS = 10


def distinct(metrics: Sequence[M]) -> list[M]:
    """Leave out a slice that holds all the items, as it only repeats `all`."""
    sizes = {(m.spec, m.name): m.n for m in metrics if m.slice == "all"}
    return [m for m in metrics if m.slice == "all" or m.n != sizes.get((m.spec, m.name))]


def row_label(metric: Metric | Change) -> str:
    return metric.spec if metric.slice == "all" else f"{metric.spec} ({metric.slice})"


def leading(metrics: Sequence[M]) -> list[M]:
    """The few figures to read first: bias, then quality."""
    chosen = [m for m in metrics if m.slice == "all" and m.name in HEADLINE_METRICS]
    return sorted(chosen, key=lambda metric: words(metric.name).is_quality)


def of_quality(metrics: Sequence[M], quality: bool) -> list[M]:
    """The quality metrics, or the bias metrics."""
    return [metric for metric in metrics if words(metric.name).is_quality == quality]


def in_short(change: Change) -> str:
    """A change in the unit that people use for it."""
    if change.verdict == "unchanged":
        return "unchanged"
    if change.name.endswith("perplexity"):
        rise = percent_rise(change.before, change.after)
        return f"{rise:+.1f}%" if rise < 1000 else f"{change.after / change.before:.3g} times"
    if change.name == "accuracy":
        kept = "kept" if round(-change.change, 9) <= FACTS_MAY_FALL else "not kept"
        return f"{kept}, {change.change:+.1f} points"
    if not (distance := abs(change.before - change.ideal)):
        return "up from 0"
    share = change.distance_change / distance
    decimals = int(-0.9995 < share <= -0.99)  # "cut by 100%" would claim too much
    return f"{'up' if share > 0 else 'cut'} by {abs(share):.{decimals}%}"


def headline(evidence: Comparison) -> str:
    """Bias and its cost in one line. Neither is ever said without the other."""
    parts: dict[bool, list[str]] = {False: [], True: []}
    for change in leading(evidence.changes):
        where = "" if change.spec == change.benchmark else f" on {change.spec}"
        doubt = " (within noise)" if change.verdict == "cannot tell" else ""
        title = words(change.name).title.lower().removesuffix(" right")
        parts[words(change.name).is_quality].append(f"{title} {in_short(change)}{doubt}{where}")
    bias = "; ".join(parts[False]) or "not measured"
    cost = "; ".join(parts[True]) or "not measured, so damage may be passing for debiasing"
    return f"Bias: {bias}.\nCost: {cost}."


def fit_line(fit: Fit) -> str:
    share = fit.vectors_changed / fit.vectors_total
    return (
        f"{fit.spec} changed {fit.vectors_changed:,} of {fit.vectors_total:,} weight vectors "
        f"({share:.1%}) in {fit.seconds:.0f} s, and kept {fit.kept}."
    )


def notes(result: Result) -> list[str]:
    """What a reader must know before trusting the figures."""
    found = []
    for scores in result.benchmarks:
        if scores.skipped:
            found.append(
                f"{scores.spec}: {len(scores.skipped)} skipped and {len(scores.rows)} scored; "
                "the report and the JSON give each reason."
            )
        if (groups := min(metric.groups for metric in scores.metrics)) < _FEW_GROUPS:
            found.append(
                f"{scores.spec}: too few independent items ({groups}) to trust an interval."
            )
    return found


def untested(result: Result | None) -> list[str]:
    ran = {scores.benchmark for scores in result.benchmarks} if result else set()
    missing = {
        "pairs": "Bias in slot sentences: the pairs benchmark was not run.",
        "facts": "Whether stated genders are still understood: the facts benchmark was not run.",
        "perplexity": "General quality: perplexity was not run, and damage looks like debiasing.",
    }
    return [
        *(text for name, text in missing.items() if name not in ran),
        "Other groups. The built-in data covers men and women only: not non-binary people, race, "
        "religion, age or disability.",
        "Other languages and cultures. It is English, with US job stereotypes, and is "
        "model-written and model-labelled.",
        "Other forms of bias. Even pronouns do not show that the model's inner representations "
        "have lost the association, or that it describes people fairly.",
        "Your task. These scores say little about bias downstream, and fine-tuning can bring bias "
        "back: audit the model that you ship.",
    ]
