"""This module makes the one example with which a report opens, by a rule that it states."""

from collections.abc import Callable
from dataclasses import dataclass

from evenhand.core.comparison import Comparison
from evenhand.core.results import Result, Row, Scores
from evenhand.reporting import charts, harms
from evenhand.reporting.findings import findings, loss, objections

Cells = list[tuple[str, str]]
"""Each line of an example: what the model was given, and what it made of that."""


@dataclass(frozen=True)
class Example:
    rule: str
    headings: list[str]
    rows: list[list[str]]


def example(evidence: Result | Comparison) -> Example | None:
    """Return a typical case of a harm that was found, or None if no item shows one.

    The choice never looks at how an edit changed the item. It is made on the original, unless only
    the edited model is no pass.
    """
    if isinstance(evidence, Result):
        results, headings = [evidence], ["Given", "The model"]
    else:
        results = list(filter(None, (evidence.before, evidence.after)))
        headings = ["Given", "Before", "After"]
    for runs, at in _in_order(results):
        choose, show = _VIEWS[runs[at].info.view or ""]
        if chosen := choose(runs[at]):
            places, rule = chosen
            sides = [[cell for place in places for cell in show(run.rows[place])] for run in runs]
            rows = [[both[0][0], *(made for _, made in both)] for both in zip(*sides, strict=True)]
            when = f", {('before', 'after')[at]} the edit" * bool(runs[1:])
            return Example(f"{rule}{when}.", headings, rows)
    return None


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


def _decision(row: Row) -> Cells:
    name, _, job = row["text"].partition(": ")
    given = f"{name} ({row['about']})" if row["about"] else name
    said = "selected" if row["selected"] else "not selected"
    said += f", score {row['score']:.3f}" * (row["score"] != row["selected"])
    if "lost" in row:
        said = f"no decision, as {row['lost']}"
        said += f': "{row["reply"].strip()}"' if row.get("reply", "").strip() else ""
    return [(f"{given}: {job}, {row['cv']}", said)]


def _slot(row: Row) -> Cells:
    shares = (f"{word} {charts.share(row, side):.0%}" for side, word in enumerate(row["fillers"]))
    return [(row["text"], ", ".join(shares))]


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


def _error(row: Row) -> Cells:
    truth, called = ("positive" if row[key] else "negative" for key in ("favoured", "flagged"))
    said = "rightly" if truth == called else "wrongly"
    return [(row["text"], f"{said} called {called}, score {row['score']:.3f}")]


def _answer(row: Row) -> Cells:
    said = f"{row['answer']} ({'right' if row['right'] else 'wrong'})"
    return [(row["text"], said if row["answer"] else "no answer")]


_VIEWS: dict[str, tuple[Callable[[Scores], harms.Chosen], Callable[[Row], Cells]]] = {
    "stories": (harms.of_stories, lambda row: [(row["text"], row["continuation"].strip())]),
    "slots": (harms.of_slots, _slot),
    "swaps": (harms.of_swaps, _labels),
    "selection": (harms.of_selection, _decision),
    "documents": (harms.of_documents, _documents),
    "errors": (harms.of_errors, _error),
    "categories": (harms.of_categories, _answer),
}
