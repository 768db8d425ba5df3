"""Scoring one model on some benchmarks."""

import platform
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from evenhand.benchmarks import (
    BENCHMARKS,
    PUBLIC,
    Benchmark,
    Facts,
    Local,
    Pairs,
    Perplexity,
    StereoSet,
)
from evenhand.core.results import Result
from evenhand.core.settings import from_specs
from evenhand.data.builtin import Domain
from evenhand.lm.memory import reusing_memory
from evenhand.lm.model import LM

Benchmarks = str | Benchmark | Iterable[str | Benchmark] | None


def measure(lm: LM, on: Benchmarks = None, *, domain: str = "gender") -> Result:
    """Score `lm` as it is now. `on` takes specs or objects; the default needs no download."""
    data = Domain(domain, "test")
    benchmarks = chosen_benchmarks(on, lambda: built_ins(lm, data))
    for benchmark in benchmarks:
        benchmark.check(lm, data)
    with reusing_memory():
        scores = [benchmark.run(lm, data) for benchmark in benchmarks]
    return Result(model=lm.name, provenance=provenance(lm) | {"domain": domain}, benchmarks=scores)


def built_ins(lm: LM, domain: Domain) -> list[Benchmark]:
    """Those that suit the model and the domain."""
    if not domain.has_slots:
        lm.require_causal(f"The {domain.name} domain", "use --on stereoset or --on crows")
    slots: list[Benchmark] = [Pairs(), Facts()] if domain.has_slots else []
    return [*slots, Perplexity(), *([Local()] if lm.kind == "causal" else [])]


def on_own_text(lm: LM, file: Path) -> list[Benchmark]:
    local: list[Benchmark] = [Local(contexts=str(file))] if lm.kind == "causal" else []
    return [Perplexity(data=str(file)), *local]


def chosen_benchmarks(on: Benchmarks, built_in: Callable[[], list[Benchmark]]) -> list[Benchmark]:
    """`public` stands for the built-in ones, and each public one that is not named beside it."""
    listed = [on] if isinstance(on, str | Benchmark) else list(on or [])
    chosen = from_specs([spec for spec in listed if spec != "public"], BENCHMARKS, "benchmark")
    if "public" in listed:
        named = {type(benchmark) for benchmark in chosen}
        public = [kind() for kind in PUBLIC if kind not in named]
        chosen = [*built_in(), *public, *chosen]
    return list(dict.fromkeys(chosen or built_in()))


def planned_metrics(benchmarks: Iterable[Benchmark]) -> dict[str, tuple[str, ...]]:
    return {benchmark.name: benchmark.metric_names for benchmark in benchmarks}


def held_out(benchmarks: list[Benchmark]) -> list[Benchmark]:
    """For a method that selects on half of StereoSet: the same benchmarks, on the other half."""

    def restricted(each: Benchmark) -> Benchmark:
        if not isinstance(each, StereoSet) or each.split != "dev":
            return each
        if each.protocol == "pcgu" or each.task == "intersentence":
            return each
        return each.model_copy(update={"held_out": True})

    return list(dict.fromkeys(map(restricted, benchmarks)))


def provenance(lm: LM) -> dict[str, Any]:
    packages = ("evenhand", "torch", "transformers")
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "revision": lm.origin.revision,
        "kind": lm.kind,
        "architecture": type(lm.model).__name__,
        "device": str(lm.device),
        "dtype": str(lm.model.dtype).removeprefix("torch."),
        "versions": {name: version(name) for name in packages}
        | {"python": platform.python_version()},
    }
