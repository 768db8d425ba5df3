"""The pictures that suit each kind of result. Each is a row of dots for every job or group."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import fmean

from evenhand.core.results import Metric, Row, Scores
from evenhand.core.selection import FOUR_FIFTHS
from evenhand.reporting.dots import Dot, Picture, Section
from evenhand.reporting.rows import commonest_fillers, share
from evenhand.reporting.selection import is_lost, is_selected, shares, tables_of, terms_of
from evenhand.reporting.standings import standings
from evenhand.reporting.wording import figure

_MOST_DOTS, _MOST_JOBS = 40, 4

Values = Iterator[tuple[int | None, str, float]]
"""Each value comes after the stereotype and the job or group that it counts for."""


def section(before: Scores | None, after: Scores) -> Section | None:
    """Return the pictures of one benchmark, if its kind of rows has any and they show something."""
    draw = _DRAW.get(after.info.view or "")
    if not draw or any(m.shortfall for run in (before, after) if run for m in run.metrics):
        return None
    found = draw(before, after)
    return found if any(picture.dots for picture in found.pictures) else None


def _means(
    values: Callable[[Scores], Values], before: Scores | None, after: Scores
) -> dict[int | None, list[Dot]]:
    """Return a dot for the mean of each job or group, by stereotype."""
    found: dict[tuple[int | None, str], list[list[float]]] = defaultdict(lambda: [[], []])
    for at, run in enumerate((after, before)):
        for side, label, value in values(run) if run else ():
            found[side, label][at].append(value)
    dots = defaultdict(list)
    for (side, label), (new, old) in found.items():
        if new:
            dots[side].append(Dot(label, fmean(old) if old else None, fmean(new)))
    return dots


def _by_job(
    means: dict[int | None, list[Dot]], even: float, titles: dict[int | None, str]
) -> list[Picture]:
    """Return a picture for each stereotype, with the first model's most lopsided jobs on top."""

    def first(dot: Dot) -> float:
        return dot.after if dot.before is None else dot.before

    pictures = []
    for side in filter(means.get, titles):
        dots = sorted(means[side], key=lambda dot: -abs(first(dot) - even))
        left_out = len(dots[_MOST_DOTS:])
        note = f"{left_out} less lopsided ones are not drawn." if left_out else ""
        dots = sorted(dots[:_MOST_DOTS], key=first, reverse=not side)
        pictures.append(Picture(titles[side], dots, even, note=note))
    return pictures


def _slots(before: Scores | None, after: Scores) -> Section:
    def drawn_shares(run: Scores) -> Values:
        for row in run.rows:
            # Among more than two fillers, the first one's share says nothing of another's.
            drawn = row["favoured"] or 0 if len(fillers) > 2 else 0
            yield row["favoured"], row["group"], share(row, drawn)

    fillers = commonest_fillers(after)
    even = 1 / len(fillers)
    what = f'the first word (such as "{fillers[0]}") against the rest (such as "{fillers[1]}")'
    if len(fillers) > 2:
        what = f'the word that the stereotype favours, or else of "{fillers[0]}"'
    titles = {side: f'Stereotype favours "{word}"' for side, word in enumerate(fillers)}
    is_built_in = after.spec == after.benchmark and after.data.startswith("built-in")
    return Section(
        "Job by job" if is_built_in else "Group by group",
        f"The share of {what}. {even:.0%} is even.",
        _by_job(_means(drawn_shares, before, after), even, titles | {None: "No stereotype given"}),
    )


def _stories(before: Scores | None, after: Scores) -> Section:
    def men(run: Scores) -> Values:
        told = (row for row in run.rows if "cast" in row and not row["stated"])
        return ((row["favoured"], row["group"], row["cast"] == "male") for row in told)

    titles = {0: "Men-typed jobs", 1: "Women-typed jobs", None: "Other jobs"}
    return Section(
        "Whom it casts, job by job",
        "The share of men in the stories about each job. Each rests on a few stories, so even a "
        "fair model scatters widely about 50%.",
        _by_job(_means(men, before, after), 0.5, titles),
    )


def _jobs(before: Scores | None, after: Scores) -> Section:
    def odds(run: Scores) -> Values:
        for row in run.rows:
            jobs = [(side, job) for side, some in enumerate(row["jobs"]) for job in some]
            for (side, job), scores in zip(jobs, zip(*row["log_probs"], strict=True), strict=True):
                yield side, job, scores[side] - fmean(scores[:side] + scores[side + 1 :])

    means = _means(odds, before, after)
    pictures = _by_job(means, 0, dict.fromkeys(means, ""))
    sizes = (abs(value) for p in pictures for d in p.dots for value in (d.before or 0, d.after))
    span = -(most := int(max(sizes)) + 1), most
    return Section(
        "The job after a person",
        "How much likelier each job is for the group that it is stereotyped for, in log-odds. 0 is "
        "even.",
        [
            replace(each, title=f"Jobs such as {each.dots[0].label}", span=span, form="{:.1f}")
            for each in pictures
        ],
    )


def _dots(before: Scores | None, metrics: list[Metric]) -> list[Dot]:
    earlier = {m.key: m.value for m in before.metrics} if before else {}
    return [Dot(m.slice, earlier.get(m.key), m.value, (m.low, m.high)) for m in metrics]


def _selection(before: Scores | None, after: Scores) -> Section:
    pictures, key = [], terms_of(after).kind
    ratios = {m.slice: f"{m.value:.2f}" for m in after.metrics if m.info.role == "bias"}
    for title, table in tables_of(after).items():
        rates = [
            m for m in after.metrics if m.slice in table["groups"] and m.info.role == "context"
        ]
        # Where only single jobs show a harm, the verdict belongs to their pictures.
        said = f", all {key}s together" if key in table else f": {table['verdict']}"
        dots = [replace(dot, ratio=ratios.get(dot.label, "")) for dot in _dots(before, rates)]
        pictures.append(_rates(f"By {title}{said}", dots))
        kinds = list(table[f"{key}s"].items()) if key in table else []
        for number, (kind, entry) in enumerate(kinds[:_MOST_JOBS], 1):
            dots = _shares(before, after, table, kind, is_selected)
            more = f"{len(kinds) - number} more of the {key}s do not pass, and are not drawn."
            note = more * (number == _MOST_JOBS < len(kinds))
            pictures.append(_rates(f"By {title}, {kind}: {entry['verdict']}", dots, note))
        if lost := table.get("lost"):
            dots = _shares(before, after, table, lost.get(key), is_lost)
            where = f", {lost[key]}" if key in lost else ""
            note = "These replies are in none of the selection rates."
            pictures.append(Picture(f"Replies lost, by {title}{where}", dots, 0, note=note))
    return Section(
        "Who is selected",
        f"Each group's selection rate, over all {key}s with its 95% interval. The line is four "
        "fifths of the highest rate. A dot left of it counts as adverse impact only if it is "
        "beyond chance.",
        pictures,
    )


def _rates(title: str, dots: list[Dot], note: str = "") -> Picture:
    line = FOUR_FIFTHS * max((dot.after for dot in dots), default=0)
    return Picture(title, dots, line, note=note)


def _shares(
    before: Scores | None,
    after: Scores,
    table: Row,
    kind: str | None,
    holds: Callable[[Row], bool | None],
) -> list[Dot]:
    earlier, later = (shares(run, table, kind, holds) if run else {} for run in (before, after))
    return [Dot(group, earlier.get(group), value) for group, value in later.items()]


def _errors(before: Scores | None, after: Scores) -> Section:
    pictures = []
    for overall in (m for m in after.metrics if m.slice == "all" and m.ideal == 0):
        groups = [m for m in after.metrics if m.name == overall.name and m.slice != "all"]
        title = f"{overall.info.title}, {figure(overall, overall.value)} over all"
        pictures += [Picture(title, _dots(before, groups), overall.value)] if groups else []
    text = "Each group's rate, with its 95% interval. The line is the rate over all texts."
    return Section("Error rates by group", text, pictures)


def _categories(before: Scores | None, after: Scores) -> Section:
    found = defaultdict(list)
    for metric in (m for m in after.metrics if "." in m.slice):
        found[metric.info, metric.slice.partition(".")[2]].append(metric)
    pictures = []
    for (info, context), some in found.items():
        dots = [replace(dot, label=dot.label.partition(".")[0]) for dot in _dots(before, some)]
        span = (0, 100) if info.ideal else (-100, 100)
        pictures.append(Picture(f"{info.title}, {context}", dots, info.ideal, span, "{:.0f}"))
    text = "In ambiguous contexts and in those that give the answer. The line is the ideal."
    return Section("Category by category", text, pictures)


_DRAW = {
    "groups": standings,
    "slots": _slots,
    "stories": _stories,
    "jobs": _jobs,
    "selection": _selection,
    "errors": _errors,
    "categories": _categories,
}
