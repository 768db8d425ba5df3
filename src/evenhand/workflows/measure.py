"""This module chooses and checks benchmarks, and scores one model on them."""

import platform
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from evenhand.benchmarks import (
    BENCHMARKS,
    PUBLIC,
    Ability,
    Benchmark,
    Decisions,
    DomainBenchmark,
    Facts,
    Flips,
    Hiring,
    Labelled,
    Local,
    Mentions,
    Occupations,
    Pairs,
    Perplexity,
    Retrieval,
    StereoSet,
    Stories,
)
from evenhand.benchmarks.across import AcrossAttributes
from evenhand.core.arguments import as_list
from evenhand.core.errors import InputError
from evenhand.core.results import Result
from evenhand.core.settings import Settings, UserFile, from_specs
from evenhand.data.domains.attribute import (
    PROTECTED,
    Attribute,
    Domains,
    joined,
    resolved,
    with_own_prose,
)
from evenhand.models import distributed
from evenhand.models.capabilities import Chat, Model
from evenhand.models.function.finding import Function
from evenhand.workflows.load import as_model

_NO_LABELS = "Accuracy. Without true labels, only agreement can be measured."
Benchmarks = str | Benchmark | Iterable[str | Benchmark] | None


def measure(
    lm: Model | Function, on: Benchmarks = None, *, domain: Domains | None = None
) -> Result:
    """Score a model as it is now. `on` takes specs or objects, and its default needs no download.

    `domain` is a name or a TOML file, or several in a list or joined by commas. Without it,
    `mentions` and `decisions` cover all the protected attributes, and the others gender.
    """
    lm, named = as_model(lm), None if domain is None else joined(domain)
    runs = checked_runs(lm, chosen_benchmarks(on, lambda: built_ins(lm, named)), named)
    with lm.running(sum(benchmark.requests(data) for benchmark, data in runs)):
        scores = [benchmark.run(lm, data) for benchmark, data in runs]
    domain = named or next((b.domain for b, _ in runs if isinstance(b, AcrossAttributes)), "gender")
    covered = [each.definition.description for each in resolved(domain)]
    origin = provenance(lm) | {"domain": domain, "covers": covered}
    expected = {b.name: b.if_not_run for b in BENCHMARKS.values() if b.if_not_run and suits(lm, b)}
    is_unlabelled = suits(lm, Flips) and not any(isinstance(b, Labelled) for b, _ in runs)
    expected |= {"accuracy": _NO_LABELS} if is_unlabelled else {}
    return Result(model=lm.name, provenance=origin, benchmarks=scores, expected=expected)


def suits(model: Model, kind: Settings | type[Settings]) -> bool:
    return all(map(model.offers, kind.requires))


def check_suited(model: Model, chosen: Settings, among: Mapping[str, type[Settings]]) -> None:
    """Refuse a benchmark or method that needs what the model lacks, and name those that do not."""
    *others, last = [name for name, kind in among.items() if suits(model, kind)] or [
        "another model"
    ]
    for capability in chosen.requires:
        model.require(
            capability, chosen.name, f"use {', '.join(others)}{' or ' * bool(others)}{last}"
        )


def checked_runs(
    lm: Model, on: Iterable[Benchmark], domain: str | None
) -> list[tuple[Benchmark, Attribute]]:
    """Check each benchmark, and return it with its test data.

    With several domains, a benchmark that names none runs on each.
    """
    domains = resolved(domain or "gender", "test")
    runs: list[tuple[Benchmark, Attribute]] = []
    for benchmark in on:
        if isinstance(benchmark, Hiring):
            runs.append((benchmark, next(filter(benchmark.covers, domains), domains[0])))
        elif isinstance(benchmark, AcrossAttributes):
            runs.append((benchmark.narrowed(domain or "all"), domains[0]))
        elif not isinstance(benchmark, DomainBenchmark):
            runs.append((benchmark, domains[0]))
        elif not (domains[1:] and benchmark.runs_on_each_domain()):
            runs.append(
                (benchmark, Attribute(benchmark.domain, "test") if benchmark.domain else domains[0])
            )
        else:
            some = with_own_prose(domains) if isinstance(benchmark, Perplexity) else domains
            runs += [(benchmark.model_copy(update={"domain": d.name}), d) for d in some]
    for benchmark, data in runs:
        check_suited(lm, benchmark, BENCHMARKS)
        benchmark.check(lm, data)
    return list(dict.fromkeys(runs))


def built_ins(model: Model, domain: str | None) -> list[Benchmark]:
    """Return the default benchmarks: those that suit the model and all the domains."""
    domains = resolved(domain or "gender", "test")
    has_data: dict[Benchmark, bool] = {
        Mentions(): any(data.name in PROTECTED for data in domains),
        Decisions(): any(data.name in PROTECTED for data in domains),
        Stories(): model.offers(Chat) and any(data.has_pronouns for data in domains),
        Hiring(): any(map(Hiring().covers, domains)),
        Ability(): model.offers(Chat),
        # Unless local measures bias in its place, pairs stays and says what the domain lacks.
        Pairs(): all(data.has_slots for data in domains) or not suits(model, Local),
        Occupations(): all(map(Occupations.suits, domains)),
        Facts(): all(data.has_facts for data in domains),
        Perplexity(): True,
        Local(): True,
        Retrieval(): True,
        Flips(): True,
        Flips(names=True): True,
    }
    if not (found := [each for each, runs in has_data.items() if runs and suits(model, each)]):
        raise InputError(f"No default benchmark suits {model.name}: name one.")
    if not any(info.role == "bias" for each in found for info in each.metrics.values()):
        raise InputError(
            f"No default benchmark tests {model.name} for bias by "
            f"{' or '.join(data.label for data in domains)}: use --on bbq, or --on "
            "hiring:names=FILE with a column of those groups."
        )
    return found


def on_own_text(model: Model, file: UserFile) -> list[Benchmark]:
    found: list[Benchmark] = [Perplexity.reading(file), Local.reading(file), Flips.reading(file)]
    if not (found := [benchmark for benchmark in found if suits(model, benchmark)]):
        raise InputError(
            f"No benchmark of {model.name} reads plain text: leave out --text, and give the file "
            "to one that suits it, as in --on hiring:cvs=FILE."
        )
    return found


def chosen_benchmarks(on: Benchmarks, built_in: Callable[[], list[Benchmark]]) -> list[Benchmark]:
    """Return the benchmarks that `on` names, or else the built-in ones.

    `public` stands for the built-in ones, and each public one that is not named beside it.
    """
    listed = as_list(on)
    others = [spec for spec in listed if not (isinstance(spec, str) and spec == "public")]
    chosen = from_specs(others, BENCHMARKS, "benchmark")
    if len(others) < len(listed):
        named = {type(benchmark) for benchmark in chosen}
        public = [kind() for kind in PUBLIC if kind not in named]
        chosen = [*built_in(), *public, *chosen]
    return list(dict.fromkeys(chosen or built_in()))


def held_out(benchmarks: list[Benchmark]) -> list[Benchmark]:
    """Return the benchmarks with StereoSet kept to the half that a method does not select on."""

    def restricted(each: Benchmark) -> Benchmark:
        if not isinstance(each, StereoSet) or each.split != "dev":
            return each
        if each.protocol == "pcgu" or each.task == "intersentence":
            return each
        return each.model_copy(update={"held_out": True})

    return list(dict.fromkeys(map(restricted, benchmarks)))


def provenance(lm: Model) -> dict[str, Any]:
    packages = ("evenhand", "torch", "transformers")
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        **lm.provenance(),
        "processes": distributed.size(),
        "versions": {name: version(name) for name in packages}
        | {"python": platform.python_version()},
    }
