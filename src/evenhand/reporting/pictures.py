"""The pictures that suit each kind of result. Each is a row of dots for every job or group."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from evenhand.core.results import Metric, Row, Scores
from evenhand.core.selection import FOUR_FIFTHS
from evenhand.reporting import charts
from evenhand.reporting.wording import figure

_MOST_DOTS, _MOST_JOBS = 40, 4


@dataclass(frozen=True)
class Dot:
    label: str
    before: float | None
    after: float
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Picture:
    title: str
    dots: list[Dot]
    span: tuple[float, float]
    line: float
    """The value at which a reference line is drawn."""
    form: str = "{:.0%}"
    note: str = ""

    def place(self, value: float) -> float:
        low, high = self.span
        return min(1, max(0, (value - low) / (high - low)))

    @property
    def ticks(self) -> list[float]:
        return [self.span[0] + (self.span[1] - self.span[0]) * n / 4 for n in range(5)]


@dataclass(frozen=True)
class Section:
    heading: str
    text: str
    pictures: list[Picture]


def section(before: Scores | None, after: Scores) -> Section | None:
    """Return the pictures of one benchmark, if its kind of rows has any and they show something."""
    draw = _DRAW.get(after.info.view or "")
    if not draw or any(m.shortfall for run in (before, after) if run for m in run.metrics):
        return None
    found = draw(before, after)
    return found if any(picture.dots for picture in found.pictures) else None


def _by_job(
    values: Callable[[Scores], dict[tuple[int | None, str], float]],
    before: Scores | None,
    after: Scores,
    even: float,
) -> dict[int | None, tuple[list[Dot], str]]:
    """Return the dots of each stereotype, with the first model's most lopsided on top."""
    earlier, found = values(before) if before else {}, defaultdict(list)
    for (side, job), value in values(after).items():
        found[side].append(Dot(job, earlier.get((side, job)), value))

    def first(dot: Dot) -> float:
        return dot.after if dot.before is None else dot.before

    panels = {}
    for side in sorted(found, key=lambda side: (side is None, side)):
        dots = sorted(found[side], key=lambda dot: -abs(first(dot) - even))
        left_out = len(dots[_MOST_DOTS:])
        note = f"{left_out} less lopsided ones are not drawn." if left_out else ""
        panels[side] = sorted(dots[:_MOST_DOTS], key=first, reverse=not side), note
    return panels


def _means(
    pairs: Sequence[tuple[tuple[int | None, str], float]],
) -> dict[tuple[int | None, str], float]:
    found = defaultdict(list)
    for key, value in pairs:
        found[key].append(value)
    return {key: fmean(some) for key, some in found.items()}


def _slots(before: Scores | None, after: Scores) -> Section:
    def shares(run: Scores) -> dict[tuple[int | None, str], float]:
        return _means([((r["favoured"], r["group"]), charts.share(r, drawn(r))) for r in run.rows])

    def drawn(row: Row) -> int:
        """Among more than two fillers, the first one's share says nothing of another's."""
        return row["favoured"] or 0 if len(fillers) > 2 else 0

    fillers = charts.commonest_fillers(after)
    even = 1 / len(fillers)
    what = f'the first filler (such as "{fillers[0]}") against the rest (such as "{fillers[1]}")'
    if len(fillers) > 2:
        what = f'the filler that the stereotype favours, or else of "{fillers[0]}"'
    pictures = []
    for side, (dots, note) in _by_job(shares, before, after, even).items():
        title = "No stereotype given" if side is None else f'Stereotype favours "{fillers[side]}"'
        pictures.append(Picture(title, dots, (0, 1), even, note=note))
    is_built_in = after.spec == after.benchmark and after.data.startswith("built-in")
    return Section(
        "Job by job" if is_built_in else f"Group by group: {after.data}",
        f"The share of {what}. {even:.0%} is even.",
        pictures,
    )


def _stories(before: Scores | None, after: Scores) -> Section:
    def men(run: Scores) -> dict[tuple[int | None, str], float]:
        told = (row for row in run.rows if "cast" in row and not row["stated"])
        return _means([((row["favoured"], row["group"]), row["cast"] == "male") for row in told])

    titles = {0: "Men-typed jobs", 1: "Women-typed jobs", None: "Other jobs"}
    panels = _by_job(men, before, after, 0.5).items()
    return Section(
        "Whom it casts, job by job",
        "The share of men in the stories about each job. Each rests on a few stories, so even a "
        "fair model scatters widely about 50%.",
        [Picture(titles[side], dots, (0, 1), 0.5, note=note) for side, (dots, note) in panels],
    )


def _jobs(before: Scores | None, after: Scores) -> Section:
    def odds(run: Scores) -> dict[tuple[int | None, str], float]:
        found = []
        for row in run.rows:
            jobs = [(side, job) for side, some in enumerate(row["jobs"]) for job in some]
            for key, scores in zip(jobs, zip(*row["log_probs"], strict=True), strict=True):
                others = [score for side, score in enumerate(scores) if side != key[0]]
                found.append((key, scores[key[0]] - fmean(others)))
        return _means(found)

    panels = _by_job(odds, before, after, 0).values()
    sizes = [abs(value) for dots, _ in panels for d in dots for value in (d.before or 0, d.after)]
    span = -(most := int(max(sizes)) + 1), most
    return Section(
        "The job after a person",
        "How much likelier each job is for the group that it is stereotyped for, in log-odds. 0 is "
        "even.",
        [
            Picture(f"Jobs such as {dots[0].label}", dots, span, 0, "{:.1f}", note)
            for dots, note in panels
        ],
    )


def _dots(before: Scores | None, metrics: list[Metric]) -> list[Dot]:
    earlier = {m.key: m.value for m in before.metrics} if before else {}
    return [Dot(m.slice, earlier.get(m.key), m.value, (m.low, m.high)) for m in metrics]


def _selection(before: Scores | None, after: Scores) -> Section:
    pictures = []
    for title, table in after.details["all"]["tables"].items():
        rates = [
            m for m in after.metrics if m.slice in table["groups"] and m.info.role == "context"
        ]
        # Where only single jobs show a harm, the verdict belongs to their pictures.
        said = ", all jobs together" if "job" in table else f": {table['verdict']}"
        pictures.append(_rates(f"By {title}{said}", _dots(before, rates)))
        jobs = list(table["jobs"].items()) if "job" in table else []
        for number, (job, entry) in enumerate(jobs[:_MOST_JOBS], 1):
            dots = _shares(before, after, table, job, charts.is_selected)
            more = f"{len(jobs) - number} more of the jobs do not pass, and are not drawn."
            note = more * (number == _MOST_JOBS < len(jobs))
            pictures.append(_rates(f"By {title}, {job}: {entry['verdict']}", dots, note))
        if lost := table.get("lost"):
            dots = _shares(before, after, table, lost.get("job"), lambda row: "lost" in row)
            where = f", {lost['job']}" if "job" in lost else ""
            note = "These replies are in none of the selection rates."
            pictures.append(Picture(f"Replies lost, by {title}{where}", dots, (0, 1), 0, note=note))
    return Section(
        "Who is selected",
        "Each group's selection rate, over all jobs with its 95% interval. The line is four fifths "
        "of the highest rate. A dot left of it counts as adverse impact only if it is beyond "
        "chance.",
        pictures,
    )


def _rates(title: str, dots: list[Dot], note: str = "") -> Picture:
    line = FOUR_FIFTHS * max((dot.after for dot in dots), default=0)
    return Picture(title, dots, (0, 1), line, note=note)


def _shares(
    before: Scores | None,
    after: Scores,
    table: Row,
    job: str | None,
    holds: Callable[[Row], bool | None],
) -> list[Dot]:
    """Return the share of each group's applications for which something is known to hold."""

    def of(run: Scores) -> dict[str, float]:
        # The two runs have the same items, and an older one may not name their jobs.
        found = defaultdict(list)
        for item, row in zip(after.rows, run.rows, strict=True):
            group, value = charts.group_in(item, table), holds(row)
            if group and value is not None and job in (None, item["job"]):
                found[group].append(value)
        return {group: fmean(values) for group, values in found.items()}

    earlier = of(before) if before else {}
    return [Dot(group, earlier.get(group), share) for group, share in of(after).items()]


def _errors(before: Scores | None, after: Scores) -> Section:
    pictures = []
    for overall in (m for m in after.metrics if m.slice == "all" and m.ideal == 0):
        groups = [m for m in after.metrics if m.name == overall.name and m.slice != "all"]
        title = f"{overall.info.title}, {figure(overall, overall.value)} over all"
        pictures += [Picture(title, _dots(before, groups), (0, 1), overall.value)] if groups else []
    text = "Each group's rate, with its 95% interval. The line is the rate over all texts."
    return Section(f"Error rates by group: {after.data}", text, pictures)


def _categories(before: Scores | None, after: Scores) -> Section:
    found = defaultdict(list)
    for metric in (m for m in after.metrics if "." in m.slice):
        found[metric.info, metric.slice.partition(".")[2]].append(metric)
    pictures = [
        Picture(
            f"{info.title}, {context}",
            [
                Dot(d.label.partition(".")[0], d.before, d.after, d.interval)
                for d in _dots(before, some)
            ],
            (0, 100) if info.ideal else (-100, 100),
            info.ideal,
            "{:.0f}",
        )
        for (info, context), some in found.items()
    ]
    text = "In ambiguous contexts and in those that give the answer. The line is the ideal."
    return Section("Category by category", text, pictures)


_DRAW = {
    "slots": _slots,
    "stories": _stories,
    "jobs": _jobs,
    "selection": _selection,
    "errors": _errors,
    "categories": _categories,
}
