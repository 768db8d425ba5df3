"""This module renders the HTML reports and the model card."""

import re
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from evenhand.core.comparison import Comparison
from evenhand.core.leaderboard import Leaderboard
from evenhand.core.results import Result
from evenhand.core.study import Study
from evenhand.reporting import (
    application,
    cautions,
    contrast,
    costs,
    example,
    findings,
    gaps,
    glance,
    grid,
    naming,
    opening,
    pictures,
    rounding,
    rows,
    scatter,
    slices,
    summary,
    wording,
    worst,
)

# Every other kind writes text.
_TASKS = {
    "masked": "fill-mask",
    "classifier": "text-classification",
    "embedder": "sentence-similarity",
    "reranker": "text-ranking",
}
_SEARCH_TASKS = ("sentence-similarity", "text-ranking")
_LIBRARIES = {"decoding": "evenhand", "patch": "evenhand", "adapter": "peft", "gguf": "gguf"}

_TEMPLATES = Environment(
    loader=PackageLoader("evenhand.reporting"),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["md"] = wording.in_markdown
for _module in (
    application, cautions, contrast, costs, example, findings, gaps, glance, grid, naming, opening,
    pictures, rounding, rows, scatter, slices, summary, wording, worst,
):  # fmt: skip
    _TEMPLATES.globals[_module.__name__.rpartition(".")[2]] = _module


def report_page(evidence: Result | Comparison) -> str:
    """Return the report as one HTML page with no script and no outside resource.

    All text from results is escaped.
    """
    comparison = evidence if isinstance(evidence, Comparison) else None
    result = evidence.after if isinstance(evidence, Comparison) else evidence
    before = comparison and comparison.before
    earlier = {scores.spec: scores for scores in before.benchmarks} if before else {}
    scored = [(earlier.get(s.spec), s) for s in (result.benchmarks if result else [])]
    # The groups of the run with which the page opens are drawn first.
    first = [scores.spec for scores in gaps.by_weight(result)] if result else []
    drawn = sorted(scored, key=lambda both: [*first, both[1].spec].index(both[1].spec))
    return _TEMPLATES.get_template("report.html").render(
        evidence=evidence,
        comparison=comparison,
        result=result,
        scored=scored,
        drawn=drawn,
        names=_names(evidence),
    )


def _names(evidence: Result | Comparison) -> dict[str, str]:
    if isinstance(evidence, Result):
        return naming.run_names(evidence.benchmarks)
    later = evidence.after.benchmarks if evidence.after else []
    return naming.run_names(evidence.changes) | naming.run_names(later)


def leaderboard_page(leaderboard: Leaderboard, result: Result) -> str:
    """Return the leaderboard's HTML page. `result`, any of those compared, gives the cautions."""
    shared = {metric.spec for metric in leaderboard.rows[0].metrics}
    benchmarks = [scores for scores in result.benchmarks if scores.spec in shared]
    result = result.model_copy(update={"benchmarks": benchmarks})
    page = _TEMPLATES.get_template("leaderboard.html")
    return page.render(leaderboard=leaderboard, result=result)


def study_page(study: Study) -> str:
    return _TEMPLATES.get_template("study.html").render(study=study)


def model_card(
    evidence: Comparison,
    carried: dict[str, Any],
    *,
    has_own_code: bool = False,
    has_local_base: bool = False,
    is_multimodal: bool = False,
) -> str:
    """Return the README of a saved folder, from evidence that is fit to be published.

    `carried` is what it repeats of the original's card.
    """
    origin = evidence.provenance
    base, task = origin["base_model"], _TASKS.get(origin["kind"], "text-generation")
    decodes = any(fit.has("decoding") for fit in evidence.fits)
    form = "decoding" if decodes else origin.get("saved_as", "")
    opener = "sentence-transformers" if task in _SEARCH_TASKS else "transformers"
    metadata = {"library_name": _LIBRARIES.get(form, opener), "pipeline_tag": task, **carried}
    own_code = ", trust_remote_code=True" * has_own_code
    return _TEMPLATES.get_template("card.md").render(
        evidence=evidence,
        metadata=yaml.safe_dump(metadata | {"tags": ["evenhand", "debiased"]}, sort_keys=False),
        fence="`" * max([3, *(len(run) + 1 for run in re.findall("`+", evidence.model + base))]),
        base=base,
        names=_names(evidence),
        local_base=has_local_base,
        multimodal=is_multimodal,
        base_arguments=repr("./" * has_local_base + base) + own_code,
        folder=repr(f"./{evidence.model}"),
        arguments=repr(f"./{evidence.model}") + own_code,
        task=task,
        form=form,
        head="Seq2SeqLM" if origin["kind"] == "encoder-decoder" else "CausalLM",
        searches=task in _SEARCH_TASKS,
    )
