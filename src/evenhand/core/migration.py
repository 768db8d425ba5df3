"""The one place that knows format 1, which it turns into format 2 on reading.

Keys were added while the format stayed 1, so each step supplies only what a file lacks.
`migration.json` holds the descriptions that the first results went without. It is frozen.
"""

import json
import re
from copy import deepcopy
from functools import cache
from importlib.resources import files
from typing import Any

FORMAT = 2

_Row = dict[str, Any]
# Format 1 wrote these for every `mirror`, which tells its recipes from those that users wrote.
_ALWAYS_WRITTEN = {"k", "lr", "steps", "partition", "choose"}


def migrated(kind: str, stored: Any) -> Any:
    """Return a record of the class called `kind` in format 2. Any but format 1 passes through."""
    if not isinstance(stored, dict) or stored.get("format") != 1:
        return stored
    stored = deepcopy(stored)
    try:
        _STEPS[kind](stored)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"a part of it is missing or damaged, {error}") from None
    return stored | {"format": FORMAT}


def _result(result: _Row) -> None:
    if result.get("expected") is None:
        known = _frozen()["expected"]
        result["expected"] = known.get(result["provenance"].get("kind"), known["masked"])
    for scores in result["benchmarks"]:
        _figures(scores["metrics"])
        scores["about"] = scores.get("about") or _benchmark_info(scores)
        scores["spec"] = _spec(scores["spec"])
        if scores["benchmark"] == "hiring":
            _audit(scores["details"]["all"]["tables"], scores["rows"])


def _comparison(comparison: _Row) -> None:
    """Leave `before` and `after` alone, as each is a result with a format of its own."""
    _fits(comparison["fits"])
    curve = [metric for point in comparison.get("tradeoff", []) for metric in point["metrics"]]
    _figures(comparison["changes"] + comparison["drift"] + curve)


def _leaderboard(leaderboard: _Row) -> None:
    for row in leaderboard["rows"]:
        _figures(row["metrics"] + row["changes"] + row["from_best"])


def _recipe(recipe: _Row) -> None:
    for method in recipe.get("method", []):
        if method.get("name") == "mirror":
            method.setdefault("wide", False)
            if method.keys() >= _ALWAYS_WRITTEN:
                method.setdefault("traits", False)
    for benchmark in recipe.get("benchmark", []):
        if (benchmark.get("name"), benchmark.get("prompts")) == ("global", "regard"):
            benchmark["prompts"] = "templates"


def _study(study: _Row) -> None:
    """Record the defaults of the time, which are a trial's settings less those that were named."""
    plan = study["plan"]
    usual = f"perplexity {plan['max_perplexity_rise']:+g}%, facts -2 points"
    study["budget"] = study.get("budget") or usual
    plan["defaults"] = defaults = {"mirror": {"wide": False}}
    swept = [name.rpartition(".")[2].replace("-", "_") for name in plan["over"]]
    for trial in study["trials"]:
        _fits(trial["fits"])
        for fit, spec in zip(trial["fits"], plan["methods"], strict=False):
            named = [*swept, *re.findall(r"[:,](\w+)=", spec)]
            settings = ({"traits": False} if fit["method"] == "mirror" else {}) | fit["settings"]
            unnamed = {k: v for k, v in settings.items() if k not in named and v is not None}
            defaults.setdefault(fit["method"], {}).update(unnamed)


def _figures(figures: list[_Row]) -> None:
    for figure in figures:
        figure["spec"] = _spec(figure["spec"])
        if not figure.get("about"):
            label = figure["name"].removesuffix("_gap").replace("_", " ")
            known = _frozen()["metrics"].get(figure["benchmark"], {})
            info = known.get(figure["name"]) or known.get("*") or {"title": "{Label}"}
            words = {"label": label, "Label": label.capitalize()}
            texts = {key: info.get(key, "").format_map(words) for key in ("title", "description")}
            figure["about"] = info | texts | {"ideal": figure["ideal"]}


def _benchmark_info(scores: _Row) -> _Row:
    """Return a benchmark's description, with the cautions whose pattern under `if` fits the run."""
    info: _Row = _frozen()["benchmarks"].get(scores["benchmark"], {})
    run = f"{scores['spec']}; {scores.get('protocol')}; {scores.get('split')}"
    cautions = [
        each | {"text": each["text"].format_map(scores.get("details", {}).get("all", {}))}
        for each in info.get("cautions", [])
        if re.search(each.get("if", ""), run)
    ]
    return info | {"cautions": cautions}


def _fits(fits: list[_Row]) -> None:
    for fit in fits:
        known = _frozen()["columns"] if fit.get("columns") is None else fit["columns"]
        held = {key for row in fit["checkpoints"] for key in row}
        fit["columns"] = {key: info for key, info in known.items() if key in held}
        if fit.get("marks") is None:
            marks = {
                "decoding": {"mixing", "prefix"} & fit.get("details", {}).keys(),
                "ties words": fit["method"] == "mirror",
                "chosen on stereoset": fit["settings"].get("select") == "stereoset",
            }
            fit["marks"] = [mark for mark, holds in marks.items() if holds]


def _audit(tables: dict[str, _Row], rows: list[_Row]) -> None:
    """Give each table its columns, and each application its job and its group in each column."""
    columns = [title for title in tables if " and " not in title]
    for title, table in tables.items():
        table.setdefault("columns", [title] if title in columns else columns)
    for row in (row for row in rows if "groups" not in row):
        row["job"], row["groups"] = row["text"].partition(": ")[2], {}
        for column in columns:
            own = (
                group for group in tables[column]["groups"] if f" {group} " in f" {row['about']} "
            )
            row["groups"][column] = max(own, key=len, default=None)


def _spec(spec: str) -> str:
    """Return a spec without `prompts=regard`, which was a second name for `global`'s default."""
    return re.sub(r"^(global:(?:.*,)?)prompts=regard(,|$)", r"\1", spec).rstrip(":,")


@cache
def _frozen() -> Any:
    return json.loads((files("evenhand.core") / "migration.json").read_bytes())


_STEPS = {
    "Result": _result,
    "Comparison": _comparison,
    "Leaderboard": _leaderboard,
    "Recipe": _recipe,
    "Study": _study,
}
