"""This module renders the HTML reports and the model card."""

import re
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from evenhand.core.comparison import Comparison
from evenhand.core.leaderboard import Leaderboard
from evenhand.core.results import Result
from evenhand.core.study import Study
from evenhand.reporting import cautions, charts, grid, scatter, summary, wording
from evenhand.reporting.example import example
from evenhand.reporting.opening import in_lines, opening, unearned
from evenhand.reporting.pictures import section

_TASKS = {
    "masked": "fill-mask",
    "causal": "text-generation",
    "chat": "text-generation",
    "classifier": "text-classification",
    "embedder": "sentence-similarity",
    "reranker": "text-ranking",
}
_LIBRARIES = dict.fromkeys(["sentence-similarity", "text-ranking"], "sentence-transformers")


def report_page(evidence: Result | Comparison) -> str:
    """Return the report as one HTML page with no script and no outside resource.

    All text from results is escaped.
    """
    comparison = evidence if isinstance(evidence, Comparison) else None
    result = evidence.after if isinstance(evidence, Comparison) else evidence
    earlier = (
        {s.spec: s for s in comparison.before.benchmarks}
        if comparison and comparison.before
        else {}
    )
    return _render(
        "report.html",
        evidence=evidence,
        comparison=comparison,
        result=result,
        scored=[(earlier.get(s.spec), s) for s in (result.benchmarks if result else [])],
    )


def leaderboard_page(leaderboard: Leaderboard, result: Result) -> str:
    """Return the leaderboard's HTML page. `result`, any of those compared, gives the cautions."""
    shared = {metric.spec for metric in leaderboard.rows[0].metrics}
    benchmarks = [scores for scores in result.benchmarks if scores.spec in shared]
    return _render(
        "leaderboard.html",
        leaderboard=leaderboard,
        result=result.model_copy(update={"benchmarks": benchmarks}),
        key=grid.KEY,
        table=grid.grid(leaderboard),
        panels=scatter.of_leaderboard(leaderboard),
    )


def study_page(study: Study) -> str:
    table = summary.sweep_table(study)
    return _render("study.html", study=study, table=table, chart=scatter.of_study(study))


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
    base, task = evidence.provenance["base_model"], _TASKS[evidence.provenance["kind"]]
    decoding = summary.acts_while_decoding(evidence)
    patch, adapter = (evidence.provenance.get("saved_as") == form for form in ("patch", "adapter"))
    library = (
        "evenhand"
        if decoding or patch
        else "peft"
        if adapter
        else _LIBRARIES.get(task, "transformers")
    )
    metadata = {"library_name": library, "pipeline_tag": task, **carried}
    own_code = ", trust_remote_code=True" * has_own_code
    return _render(
        "card.md",
        evidence=evidence,
        metadata=yaml.safe_dump(metadata | {"tags": ["evenhand", "debiased"]}, sort_keys=False),
        fence="`" * max([3, *(len(run) + 1 for run in re.findall("`+", evidence.model + base))]),
        base=base,
        local_base=has_local_base,
        multimodal=is_multimodal,
        base_arguments=repr("./" * has_local_base + base) + own_code,
        folder=repr(f"./{evidence.model}"),
        arguments=repr(f"./{evidence.model}") + own_code,
        task=task,
        decoding=decoding,
        patch=patch,
        adapter=adapter,
        searches=task in _LIBRARIES,
    )


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("evenhand.reporting"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        cautions=cautions,
        charts=charts,
        scatter=scatter,
        summary=summary,
        wording=wording,
        opening=opening,
        in_lines=in_lines,
        unearned=unearned,
        example=example,
        section=section,
    )
    environment.filters["md"] = wording.in_markdown
    return environment.get_template(template).render(**values)
