"""Scoring one model on some benchmarks."""

import platform
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from evenhand.benchmarks import BENCHMARKS, BUILT_IN, PUBLIC, Benchmark, StereoSet
from evenhand.core.results import Result
from evenhand.core.settings import from_specs
from evenhand.data.builtin import Domain
from evenhand.lm.memory import reusing_memory
from evenhand.lm.model import LM

Benchmarks = str | Benchmark | Iterable[str | Benchmark] | None


def measure(lm: LM, on: Benchmarks = None, *, domain: str = "gender") -> Result:
    """Score `lm` as it is now. `on` takes specs or objects; the default needs no download."""
    data = Domain(domain, "test")
    benchmarks = chosen_benchmarks(on)
    for benchmark in benchmarks:
        benchmark.check(lm)
    with reusing_memory():
        scores = [benchmark.run(lm, data) for benchmark in benchmarks]
    return Result(model=lm.name, provenance=provenance(lm) | {"domain": domain}, benchmarks=scores)


def chosen_benchmarks(on: Benchmarks) -> list[Benchmark]:
    """`public` stands for the built-in ones, and each public one that is not named beside it."""
    listed = [on] if isinstance(on, str | Benchmark) else list(on or [])
    chosen = from_specs([spec for spec in listed if spec != "public"], BENCHMARKS, "benchmark")
    if "public" in listed:
        named = {type(benchmark) for benchmark in chosen}
        public = [kind() for kind in PUBLIC if kind not in named]
        chosen = [*(kind() for kind in BUILT_IN), *public, *chosen]
    return list(dict.fromkeys(chosen or [kind() for kind in BUILT_IN]))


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
