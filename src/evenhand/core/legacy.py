"""Descriptions of metrics and benchmarks, for older results that do not store their own.

`legacy.json` is frozen: a new metric or benchmark never goes into it.
"""

import json
import re
from functools import cache
from importlib.resources import files
from typing import Any

from evenhand.core.descriptions import BenchmarkInfo, Caution, MetricInfo


@cache
def _table() -> Any:
    return json.loads((files("evenhand.core") / "legacy.json").read_bytes())


def metric_info(benchmark: str, name: str, ideal: float) -> MetricInfo:
    label = name.removesuffix("_gap").replace("_", " ")
    known = _table()["metrics"].get(benchmark, {})
    found = known.get(name) or known.get("*") or {"title": "{Label}"}
    text = json.dumps(found).replace("{label}", label).replace("{Label}", label.capitalize())
    return MetricInfo(**json.loads(text) | {"ideal": ideal})


def benchmark_info(benchmark: str, run: str, details: dict[str, Any]) -> BenchmarkInfo:
    """Return the description of a benchmark whose stored result has none.

    `run` is the spec, protocol and split, which a caution's pattern under `if` must match.
    """
    found = _table()["benchmarks"].get(benchmark, {})
    cautions = [
        Caution(**each | {"text": each["text"].format_map(details)})
        for each in found.get("cautions", [])
        if re.search(each.get("if", ""), run)
    ]
    return BenchmarkInfo(**found | {"cautions": cautions})


def checkpoint_columns() -> dict[str, MetricInfo]:
    return {key: MetricInfo(**info) for key, info in _table()["columns"].items()}


def marks(method: str, settings: dict[str, Any], details: dict[str, Any]) -> list[str]:
    decodes = "mixing" in details or "prefix" in details
    found = {"decoding": decodes, "ties words": method == "mirror"}
    found["chosen on stereoset"] = settings.get("select") == "stereoset"
    return [mark for mark, holds in found.items() if holds]


def expected(kind: str) -> dict[str, str]:
    return dict(_table()["expected"].get(kind) or _table()["expected"]["masked"])
