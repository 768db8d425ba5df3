"""The HTML reports and the model card."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from evenhand.core.comparison import Comparison
from evenhand.core.lineup import Lineup
from evenhand.core.results import Result, Scores
from evenhand.core.study import Study
from evenhand.reporting import cautions, charts, curve, grid, scatter, summary, wording

_TASKS = {"masked": "fill-mask", "causal": "text-generation", "classifier": "text-classification"}


def report_page(evidence: Result | Comparison) -> str:
    """One file with no script and no outside resource. All text from results is escaped."""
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


def lineup_page(lineup: Lineup, result: Result) -> str:
    """`result` is any of those compared, for the cautions."""
    shared = {metric.spec for metric in lineup.rows[0].metrics}
    benchmarks = [scores for scores in result.benchmarks if scores.spec in shared]
    return _render(
        "lineup.html",
        lineup=lineup,
        result=result.model_copy(update={"benchmarks": benchmarks}),
        key=grid.KEY,
        table=grid.grid(lineup),
        panels=scatter.of_lineup(lineup),
    )


def study_page(study: Study) -> str:
    table = summary.sweep_table(study)
    return _render("study.html", study=study, table=table, chart=scatter.of_study(study))


def model_card(evidence: Comparison, recipe: str) -> str:
    base = evidence.provenance["base_model"]
    on_hub = evidence.provenance["revision"] is not None
    return _render(
        "card.md",
        evidence=evidence,
        recipe=recipe.rstrip(),
        base=base if on_hub else Path(base).name,
        on_hub=on_hub,
        task=_TASKS[evidence.provenance["kind"]],
        decoding=summary.acts_while_decoding(evidence),
        patch=evidence.provenance.get("saved_as") == "patch",
    )


def _commonest_fillers(scores: Scores) -> tuple[str, ...]:
    counted = Counter(tuple(filler.lower() for filler in row["fillers"]) for row in scores.rows)
    return counted.most_common(1)[0][0]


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
        curve=curve,
        summary=summary,
        wording=wording,
        commonest_fillers=_commonest_fillers,
        quoted=json.dumps,
    )
    return environment.get_template(template).render(**values)
