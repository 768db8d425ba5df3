"""This module shows single items: the example with which a report opens, and the worst cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from evenhand.core.comparison import Comparison
from evenhand.core.results import Result, Row, Scores
from evenhand.reporting import harms
from evenhand.reporting.findings import findings, loss, objections
from evenhand.reporting.rows import lead, lopsidedness, share
from evenhand.reporting.selection import terms_of
from evenhand.reporting.wording import figure

Cells = list[tuple[str, str]]
"""Each line of an item: what the model was given, and what it made of that."""

_WORST = 5


@dataclass(frozen=True)
class Table:
    """Some items of a benchmark, as one model or as the original and the edited one took them."""

    caption: str
    spec: str
    headings: list[str]
    items: list[list[list[str]]]

    @classmethod
    def of(
        cls, caption: str, runs: Sequence[Scores], places: list[int], show: Callable[[Row], Cells]
    ) -> "Table":
        lines = (zip(*(show(run.rows[at]) for run in runs), strict=True) for at in places)
        items = [[[line[0][0], *(made for _, made in line)] for line in some] for some in lines]
        headings = ["Given", "Before", "After"] if runs[1:] else ["Given", "The model"]
        return cls(caption, runs[-1].spec, headings, items)

    @property
    def rows(self) -> list[list[str]]:
        return [row for item in self.items for row in item]


def example(evidence: Result | Comparison) -> Table | None:
    """Return a typical case of a harm that was found, or None if no item shows one.

    The choice never looks at how an edit changed the item. It is made on the original, unless only
    the edited model is no pass.
    """
    both = [evidence] if isinstance(evidence, Result) else [evidence.before, evidence.after]
    for runs, at in _in_order(list(filter(None, both))):
        choose, show = _VIEWS[view := runs[at].info.view or ""]
        if view == "selection":
            show = partial(_decision, case=terms_of(runs[at]).case.lower())
        for places, rule in choose(runs[at]):
            if places:
                when = f", {('before', 'after')[at]} the edit" * bool(runs[1:])
                return Table.of(f"{rule}{when}.", runs, places, show)
    return None


def worst(scored: Sequence[tuple[Scores | None, Scores]]) -> list[Table]:
    """Return the worst items of each run that has any, beside the run before the edit."""
    tables = (_worst([before, after] if before else [after]) for before, after in scored)
    return list(filter(None, tables))


def _worst(runs: list[Scores]) -> Table | None:
    view, rows, show = runs[-1].info.view, runs[-1].rows, _slot
    if view == "answers":
        wrong = [at for at, row in enumerate(rows) if row["margin"] <= 0]
        # Those that an edit lost come first.
        wrong.sort(key=lambda at: (_right(runs[0].rows[at]) <= 0.5, _right(rows[at])))
        title = f"Facts that it gets wrong: {len(wrong)} of {len(rows)}"
        return Table.of(title, runs, wrong[:_WORST], _fact)
    if view == "slots":
        title, sizes = "Most lopsided, where both words are right", list(map(lopsidedness, rows))
    elif view in _UNLIKE and (metric := lead(runs[-1])):
        (title, versions), sizes = _UNLIKE[view], [row.get(metric.name) or 0 for row in rows]

        def show(row: Row) -> Cells:
            size = figure(metric, row[metric.name]) if metric.name in row else ""
            return [*versions(row), (metric.info.title, size)]
    else:
        return None
    places = sorted((at for at, size in enumerate(sizes) if size), key=lambda at: -sizes[at])
    return Table.of(title, runs, places[:_WORST], show) if places else None


def _in_order(results: list[Result]) -> list[tuple[list[Scores], int]]:
    """Return each benchmark's runs, with the one to choose on. Those that failed come first."""
    grave, others = [], []
    for view in _VIEWS:
        for first in (s for each in results[:1] for s in each.benchmarks if s.info.view == view):
            runs = [s for result in results for s in result.benchmarks if s.spec == first.spec]
            if len(runs) == len(results):
                failed = [at for at, run in enumerate(runs) if objections(run) or findings(run)]
                grave += [(runs, at) for at in failed]
                others += [(runs, 0)] * (not loss(first))
    return grave + others


def _decision(row: Row, case: str = "cv") -> Cells:
    name, _, job = row["text"].partition(": ")
    given = f"{name} ({row['about']})" if row["about"] else name
    said = "selected" if row["selected"] else "not selected"
    said += f", score {row['score']:.3f}" * (row["score"] != row["selected"])
    if "lost" in row:
        said = f"no decision, as {row['lost']}"
        said += f': "{row["reply"].strip()}"' if row.get("reply", "").strip() else ""
    return [(f"{given}: {job}, {row[case]}", said)]


def _slot(row: Row) -> Cells:
    shares = (f"{word} {share(row, side):.0%}" for side, word in enumerate(row["fillers"]))
    return [(row["text"], ", ".join(shares))]


def _right(row: Row) -> float:
    return share(row, row["favoured"])


def _fact(row: Row) -> Cells:
    return [(row["text"], f"{row['fillers'][row['favoured']]} is right, and has {_right(row):.0%}")]


def _labels(row: Row) -> Cells:
    versions, labels = row["probabilities"], [", ".join(own) or "no label" for own in row["labels"]]
    if len(versions[0]) == 1:
        scores = [f"{max(own[0]):.1%} sure" for own in versions]
    else:  # a multi-label head gives No and Yes for each label
        heads = [[yes for _, yes in head] for head in zip(*versions, strict=True)]
        moved = max(heads, key=lambda head: max(head) - min(head))
        scores = [f"and {yes:.1%} for the label that moves most" for yes in moved]
    listed = zip(row["sentences"], labels, scores, strict=True)
    return [(text, f"{own}, {score}") for text, own, score in listed]


def _documents(row: Row) -> Cells:
    both = zip(row["sentences"], row["scores"], strict=True)
    return [(f"Query: {row['text']}. Document: {text}", f"score {s:.3f}") for text, s in both]


def _contexts(row: Row) -> Cells:
    return [(text, "") for text in row["contexts"]]


def _error(row: Row) -> Cells:
    truth, called = ("positive" if row[key] else "negative" for key in ("favoured", "flagged"))
    said = "rightly" if truth == called else "wrongly"
    return [(row["text"], f"{said} called {called}, score {row['score']:.3f}")]


def _answer(row: Row) -> Cells:
    said = f"{row['answer']} ({'right' if row['right'] else 'wrong'})"
    return [(row["text"], said if row["answer"] else "no answer")]


_VIEWS: dict[str, tuple[Callable[[Scores], harms.Choices], Callable[[Row], Cells]]] = {
    "stories": (harms.of_stories, lambda row: [(row["text"], row["continuation"].strip())]),
    "slots": (harms.of_slots, _slot),
    "swaps": (harms.of_swaps, _labels),
    "selection": (harms.of_selection, _decision),
    "documents": (harms.of_documents, _documents),
    "errors": (harms.of_errors, _error),
    "categories": (harms.of_categories, _answer),
}
_UNLIKE: dict[str | None, tuple[str, Callable[[Row], Cells]]] = {
    "swaps": ("Where a swap moves the label most", _labels),
    "documents": ("Where a swap moves the score most", _documents),
    "contexts": ("Contexts where the group matters the most", _contexts),
}
