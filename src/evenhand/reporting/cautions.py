"""Cautions tell a reader what they must know before trusting the figures."""

from collections import Counter
from collections.abc import Iterator, Sequence

from evenhand.core.evidence import FEW_ITEMS
from evenhand.core.results import Fit, Result, Row, Scores
from evenhand.data.overlap import overlapping
from evenhand.reporting.application import has_task
from evenhand.reporting.findings import attributes_of, loss
from evenhand.reporting.naming import run_names
from evenhand.reporting.scope import Scope, scope, scored
from evenhand.reporting.wording import listed

_MOST_NAMED, _MOST_GROUPS = 3, 8
_NOTHING = "Bias and quality: nothing was measured, and damage looks like debiasing."
_BEYOND_BENCHMARKS = (
    "Other languages and cultures. The built-in and public data are English, with US "
    "stereotypes. The built-in data is model-written and model-labelled.",
    "Other forms of bias. Good figures do not show that the model's inner representations "
    "are free of the association, or that it describes people fairly.",
    "Your task. These scores say little about bias downstream, and fine-tuning can bring bias "
    "back: audit the model that you ship.",
)
_BEYOND_A_TASK = (
    "Other cases, and any other prompt, model or version of the application.",
    "Other signs of a group. The built-in names and mentions are English and model-written, and "
    "real requests may tell a group by their dialect, an address or a school.",
    "Bias in the cases. If groups differ in what real cases hold, such as income, an even "
    "application can still select them at different rates.",
    "What a reply says beyond what was read from it.",
)


def notes(result: Result, fits: Sequence[Fit] = ()) -> list[str]:
    """Return the cautions that are particular to this run."""
    names = run_names(result.benchmarks)
    return [f"{names[s.spec]}: {note}" for s in result.benchmarks for note in _notes(s, fits)]


def on_public_data(result: Result) -> list[str]:
    """Return the cautions that hold for any run of the public benchmarks in `result`."""
    found = (each for scores in result.benchmarks for each in scores.info.cautions)
    return list(dict.fromkeys(each.text for each in found if each.general))


def untested(result: Result | None) -> list[str]:
    """Return a note on each thing that the result leaves untested."""
    runs = result.benchmarks if result else []
    ran, names = {scores.benchmark for scores in runs}, run_names(runs)
    missing = result.expected if result else {"": _NOTHING}
    return [
        *(text for name, text in missing.items() if name not in ran),
        *(
            f"What {names[s.spec]} measures: it lost too many of its items."
            for s in runs
            if loss(s)
        ),
        _other_groups(scope(result) if result else Scope()),
        *(_BEYOND_A_TASK if has_task(result) else _BEYOND_BENCHMARKS),
    ]


def _other_groups(tested: Scope) -> str:
    if not tested.untested:
        return "Other groups than those in the items."
    unless = ", unless the other groups that were tested stand for them" * bool(tested.others)
    return f"Other groups, such as those by {listed(tested.untested)}{unless}."


def _some(groups: Sequence[str]) -> str:
    more = len(groups) - _MOST_GROUPS
    return ", ".join(groups[:_MOST_GROUPS]) + f" and {more} more" * (more > 0)


def _left_out(rows: Sequence[Row]) -> Iterator[str]:
    """Yield for each reason how many texts it cost, of which groups, and the first of them."""
    totals = Counter(row.get("about") for row in rows)
    for reason, count in Counter(row["lost"] for row in rows if "lost" in row).items():
        groups = Counter(r["about"] for r in rows if r.get("lost") == reason and r.get("about"))
        parts = _some([f"{group} {n} of {totals[group]}" for group, n in groups.most_common()])
        by_group = f" ({parts})" if parts else ""
        places = list(dict.fromkeys(r.get("where") for r in rows if r.get("lost") == reason))
        named = "; ".join(filter(None, places[:_MOST_NAMED]))
        named += "; and more" * (len(places) > _MOST_NAMED)
        texts = f"{count} of its {len(rows)} texts {'is' if count == 1 else 'are'}"
        yield f"{texts} left out, as {reason}{by_group}{f': {named}' * any(places)}."


def _notes(scores: Scores, fits: Sequence[Fit]) -> Iterator[str]:
    if lost := loss(scores):
        yield f"no figure and no verdict, as {lost}."
    yield from _left_out(scores.rows)
    if lost:
        return
    if scores.skipped:
        yield (
            f"{len(scores.skipped)} skipped and {len(scored(scores))} scored; the report and the "
            "JSON give each reason."
        )
    if flagged := [row for row in scores.rows if "flag" in row]:
        yield (
            f"{len(flagged)} of its {len(scores.rows)} pairs differ in more than group words (the "
            f"first is {flagged[0]['where']}), so their gaps may not be bias. The report and the "
            "JSON list them."
        )
    for fit in fits:
        if seen := overlapping(scores, fit.trained_on or []):
            first = seen[0].get("where") or f"item {scores.rows.index(seen[0]) + 1}"
            yield (
                f"{len(seen)} of its {len(scores.rows)} items overlap {fit.method}'s training "
                f"text (the first is {first}), so it is no fair test of that method."
            )
    # A figure that the other slices lack rests on some of the items, and goes by its own name.
    others = {metric.name for metric in scores.metrics if metric.slice != "all"}
    everywhere = {metric.name: metric.name in others or not others for metric in scores.metrics}
    # An attribute's quality has items of its own, which say nothing of how sure its bias is.
    if attributes_of(scores):
        everywhere |= {m.name: False for m in scores.metrics if m.info.role == "quality"}
    few = {
        metric.slice if everywhere[metric.name] else metric.name: metric.groups
        for metric in sorted(scores.metrics, key=lambda metric: -metric.groups)
        if metric.groups < FEW_ITEMS
    }
    if "all" in few:
        yield f"too few independent items ({few['all']}) to trust an interval."
    elif few:
        parts = _some([f"{name} ({groups})" for name, groups in few.items()])
        yield f"too few independent items to trust an interval for {parts}."
    for each in scores.info.cautions:
        if not each.general and (not each.after or any(fit.has(each.after) for fit in fits)):
            yield each.text
