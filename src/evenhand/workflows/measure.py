"""Scoring one model on some benchmarks."""

import platform
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from evenhand.benchmarks import BENCHMARKS, Benchmark, Facts, Pairs, Perplexity
from evenhand.core.results import Result
from evenhand.core.settings import from_specs
from evenhand.data.builtin import Domain
from evenhand.lm.model import LM

Benchmarks = str | Benchmark | Iterable[str | Benchmark] | None


def measure(lm: LM, on: Benchmarks = None, *, domain: str = "gender") -> Result:
    """Score `lm` as it is now. `on` takes specs or objects; the default needs no download."""
    data = Domain(domain, "test")
    return Result(
        model=lm.name,
        provenance=provenance(lm) | {"domain": domain},
        benchmarks=[benchmark.run(lm, data) for benchmark in chosen_benchmarks(on)],
    )


def chosen_benchmarks(on: Benchmarks) -> list[Benchmark]:
    chosen = from_specs(on, BENCHMARKS, "benchmark") or [Pairs(), Facts(), Perplexity()]
    return list(dict.fromkeys(chosen))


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
