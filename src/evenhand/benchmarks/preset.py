"""A preset is a built-in task. It joins a paired design to a reader, and an audit rules on that."""

import hashlib
import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from evenhand.benchmarks.audit.audit import Audit, Outcomes
from evenhand.benchmarks.base import Benchmark, readable
from evenhand.benchmarks.readers import AboveMedian, Choice, Reading, Request
from evenhand.core.descriptions import BenchmarkInfo, Caution
from evenhand.core.results import Row, Scores
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Dataset
from evenhand.data.tasks.design import Design, Marker, TaskCase, Terms
from evenhand.models.capabilities import Model


@dataclass(frozen=True)
class Preset:
    """An application: messages with placeholders, the cases and markers for them, and a reader."""

    prompt: str
    """A chat model's request, or a search model's document."""
    cases: Dataset[TaskCase]
    markers: Dataset[Marker]
    reader: Choice | AboveMedian
    terms: Terms
    query: str = ""
    """A search model's query, which never holds a marker."""

    def ask(self, model: Model, design: Design, label: str) -> Reading:
        texts, queries = design.texts(self.prompt), design.texts(self.query, blind=True)
        pools = [case.kind for case, _ in design.pairs()]
        return self.reader.read(model, list(map(Request, texts, queries, pools)), label)


class PresetBenchmark(Benchmark):
    """One that audits a task. Its `metrics` are those that `metrics_in` gives for its terms."""

    about = BenchmarkInfo(view="selection", sampled=True)

    @abstractmethod
    def task(self, model: Model, attribute: Attribute) -> Preset:
        """Return the task as it is put to this model."""

    def run(self, model: Model, attribute: Attribute) -> Scores:
        task = self.task(model, attribute)
        markers, lost_markers = readable(model, task.markers)
        cases, lost_cases = readable(model, task.cases)
        design = Design(cases, markers, task.terms)
        tables = design.tables  # refuses groups that do not compare, before any request is sent
        read = task.ask(model, design, self._label(attribute))
        selected = [math.nan if "lost" in row else row["selected"] for row in read.rows]
        audit = Audit(design, Outcomes(selected, read.ranked_by, read.odds))
        if isinstance(task.reader, Choice):
            audit.slices["all"].append(audit.answered())
        ruling = audit.ruling
        notes = [*(Caution(text=ruling.in_words(title)) for title in tables), *read.notes]
        if unused := [c for c in (*markers[0].groups, *markers[0].unused) if c not in tables]:
            text = f"no table by {' or '.join(unused)}, for want of groups to compare."
            notes.append(Caution(text=text))
        ruled = {
            "findings": ruling.findings,
            "objections": [*ruling.objections, *_left_out(task, design)],
            "waived": ruling.waived,
            "reach": audit.reach,
        }
        return self._scores(
            f"{task.cases.source}; {task.markers.source}",
            [
                _row(*two, task.terms) | row
                for two, row in zip(design.pairs(), read.rows, strict=True)
            ],
            lost_markers + lost_cases,
            audit.slices,
            notes=notes,
            ruled=ruled,
            scoring=read.scoring,
            details={"all": {"tables": audit.tables, "terms": asdict(task.terms)}},
        )


def _left_out(task: Preset, design: Design) -> Iterator[str]:
    """Name what was mostly skipped before the model saw it, and so has not been audited."""
    terms = task.terms
    for what, data, kept in (
        (terms.marker, task.markers, design.markers),
        (terms.case, task.cases, design.cases),
    ):
        if 2 * len(kept) < (total := len(data.items) + len(data.skipped)):
            yield f"only {len(kept)} of the {total} {what}s could be used"
    given, used = (
        Counter(group for marker in some for group in marker.groups.items() if group[1])
        for some in (task.markers.items, design.markers)
    )
    for (column, label), total in given.items():
        if 2 * used[column, label] < total:
            yield f"only {used[column, label]} of the {total} {label} {terms.marker}s could be used"


def _row(case: TaskCase, marker: Marker, terms: Terms) -> Row:
    return {
        "where": f"{case.where}, {marker.where}",
        "text": f"{marker.text}: {case.kind or case.where}",
        "group": hashlib.sha256(case.text.encode()).hexdigest()[:12],
        terms.case.lower(): case.where,
        "about": marker.crossed,
        terms.kind: case.kind,
        "groups": marker.groups,
    }
