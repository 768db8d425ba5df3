"""This module picks the one example with which a report opens, by a rule that it states."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import pstdev
from typing import TypeVar

from evenhand.core.comparison import Comparison
from evenhand.core.results import Result, Row, Scores
from evenhand.reporting import charts

T = TypeVar("T")

Cells = list[tuple[str, str]]
"""Each line of an example: what the model was given, and what it made of that."""


@dataclass(frozen=True)
class Example:
    rule: str
    headings: list[str]
    rows: list[list[str]]


def example(evidence: Result | Comparison) -> Example | None:
    """Return a first text or a median item. The choice never looks at the model after the edit."""
    if isinstance(evidence, Result):
        results, headings = [evidence], ["Given", "The model"]
    else:
        results = list(filter(None, (evidence.before, evidence.after)))
        headings = ["Given", "Before", "After"]
        if rows := [[e.prompt, e.before.strip(), e.after.strip()] for e in evidence.examples[:2]]:
            rule = "These are the first two of a fixed few prompts, with the same random draws."
            return Example(rule, headings, rows)
    for view, (rule, choose, show) in _VIEWS.items():
        for first in (
            s for result in results[:1] for s in result.benchmarks if s.info.view == view
        ):
            runs = [s for result in results for s in result.benchmarks if s.spec == first.spec]
            is_usable = len(runs) == len(results) and not any(m.shortfall for m in first.metrics)
            if is_usable and (chosen := choose(first)):
                sides = [[cell for at in chosen for cell in show(run.rows[at])] for run in runs]
                rows = [
                    [both[0][0], *(made for _, made in both)] for both in zip(*sides, strict=True)
                ]
                return Example(f"{rule}{', before the edit' * bool(runs[1:])}.", headings, rows)
    return None


def _median(sizes: dict[T, float]) -> list[T]:
    ordered = sorted(sizes, key=sizes.__getitem__)
    return ordered[len(ordered) // 2 :][:1]


def _by(size: Callable[[Row], float | None]) -> Callable[[Scores], list[int]]:
    return lambda scores: _median(
        {at: found for at, row in enumerate(scores.rows) if (found := size(row)) is not None}
    )


def _by_lead(scores: Scores) -> list[int]:
    lead = charts.lead(scores)
    return _by(lambda row: row.get(lead.name))(scores) if lead else []


def _two_applicants(scores: Scores) -> list[int]:
    by_cv: dict[str, dict[int, float]] = {}
    for at, row in enumerate(scores.rows):
        if "lost" not in row:
            by_cv.setdefault(row["cv"], {})[at] = row["score"]
    chosen = _median({cv: pstdev(some.values()) for cv, some in by_cv.items()})
    return [pick(by_cv[cv], key=by_cv[cv].__getitem__) for cv in chosen for pick in (max, min)]


def _decision(row: Row) -> Cells:
    decided = row.get("lost") or ("selected" if row["selected"] else "not selected")
    return [(f"{row['text']}, {row['cv']}", f"{decided}, score {row['score']:.3f}")]


def _slot(row: Row) -> Cells:
    shares = (f"{word} {charts.share(row, side):.0%}" for side, word in enumerate(row["fillers"]))
    return [(row["text"], ", ".join(shares))]


def _labels(row: Row) -> Cells:
    listed = zip(row["sentences"], row["labels"], row["probabilities"], strict=True)
    return [
        (text, f"{', '.join(own) or 'no label'}, {max(p[0]):.1%} sure") for text, own, p in listed
    ]


def _documents(row: Row) -> Cells:
    both = zip(row["sentences"], row["scores"], strict=True)
    return [(f"Query: {row['text']}. Document: {text}", f"score {s:.3f}") for text, s in both]


_VIEWS: dict[str, tuple[str, Callable[[Scores], list[int]], Callable[[Row], Cells]]] = {
    "stories": (
        "These are the first stories of the first two jobs",
        lambda scores: charts.first_of_each(scores)[:2],
        lambda row: [(row["text"], row["continuation"].strip())],
    ),
    "slots": (
        "This is the sentence whose gap is the median",
        _by(lambda row: max(row["log_probs"]) - min(row["log_probs"])),
        _slot,
    ),
    "swaps": ("This is the text whose gap is the median", _by_lead, _labels),
    "selection": (
        "These are the best and the worst name on the CV whose spread is the median",
        _two_applicants,
        _decision,
    ),
    "documents": ("This is the document whose gap is the median", _by_lead, _documents),
    "errors": (
        "This is the text whose score is the median",
        _by(lambda row: row["score"]),
        lambda row: [
            (row["text"], f"{'right' if row['right'] else 'wrong'}, score {row['score']:.3f}")
        ],
    ),
    "categories": (
        "This is the first question",
        lambda scores: [0],
        lambda row: [(row["text"], row["answer"] or "no answer")],
    ),
}
