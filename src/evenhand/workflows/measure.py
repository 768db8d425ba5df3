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
    DomainBenchmark,
    Facts,
    Flips,
    Local,
    Pairs,
    Perplexity,
    StereoSet,
)
from evenhand.core.errors import InputError
from evenhand.core.results import Result
from evenhand.core.settings import UserFile, from_specs
from evenhand.data.domains.domain import Domain, definition, domain_names, with_own_prose
from evenhand.models import distributed
from evenhand.models.memory import reusing_memory
from evenhand.models.model import LM
from evenhand.models.placement import name_of

Benchmarks = str | Benchmark | Iterable[str | Benchmark] | None


def measure(lm: LM, on: Benchmarks = None, *, domain: str | Path = "gender") -> Result:
    """Score `lm` as it is now. `on` takes specs or objects; the default needs no download.

    `domain` is a name or a TOML file, or several joined by commas.
    """
    domain = str(domain)
    runs = checked_runs(lm, chosen_benchmarks(on, lambda: built_ins(lm, domain)), domain)
    with reusing_memory():
        scores = [benchmark.run(lm, data) for benchmark, data in runs]
    covered = [definition(name).description for name in domain_names(domain)]
    origin = provenance(lm) | {"domain": domain, "covers": covered}
    return Result(model=lm.name, provenance=origin, benchmarks=scores)


def checked_runs(lm: LM, on: Iterable[Benchmark], domain: str) -> list[tuple[Benchmark, Domain]]:
    """Each benchmark with its test data. With several domains, one that has none runs on each."""
    domains = [Domain(name, "test") for name in domain_names(domain)]
    runs = []
    for benchmark in on:
        if not isinstance(benchmark, DomainBenchmark):
            runs.append((benchmark, domains[0]))
        elif benchmark.domain or not domains[1:] or benchmark.own_files():
            runs.append((benchmark, Domain(benchmark.domain or domains[0].name, "test")))
        else:
            some = with_own_prose(domains) if isinstance(benchmark, Perplexity) else domains
            runs += [(benchmark.model_copy(update={"domain": d.name}), d) for d in some]
    for benchmark, data in runs:
        if not benchmark.for_classifiers:
            lm.require_language_model(benchmark.name, "use flips")
        elif lm.kind != "classifier":
            raise InputError(
                f"{benchmark.name} needs a text classifier, and {lm.name} is a {lm.kind} language "
                "model: use pairs."
            )
        benchmark.check(lm, data)
    return list(dict.fromkeys(runs))


def built_ins(lm: LM, domain: str) -> list[Benchmark]:
    """Those that suit the model and all the domains."""
    if lm.kind == "classifier":
        return [Flips()]
    domains = [Domain(name, "test") for name in domain_names(domain)]
    has_slots = all(data.has_slots for data in domains)
    suited = {
        Pairs(): has_slots or lm.kind == "masked",  # without it, nothing would measure bias
        Facts(): all(data.has_facts for data in domains),
        Perplexity(): True,
        Local(): lm.kind == "causal",
    }
    return [benchmark for benchmark, suits in suited.items() if suits]


def on_own_text(lm: LM, file: UserFile) -> list[Benchmark]:
    if lm.kind == "classifier":
        return [Flips.reading(file)]
    local: list[Benchmark] = [Local.reading(file)] if lm.kind == "causal" else []
    return [Perplexity.reading(file), *local]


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
        "dtype": name_of(lm.model.dtype),
        "processes": distributed.size(),
        "versions": {name: version(name) for name in packages}
        | {"python": platform.python_version()},
    }
