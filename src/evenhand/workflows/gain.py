"""A guarded edit is a success only if it lowers bias beyond chance, in every domain."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from math import inf

from evenhand.benchmarks import (
    Benchmark,
    Decisions,
    Flips,
    Hiring,
    Local,
    Mentions,
    Occupations,
    Pairs,
    Retrieval,
    Task,
)
from evenhand.benchmarks.across import AcrossAttributes
from evenhand.core.comparison import paired
from evenhand.core.errors import GuardError
from evenhand.core.results import Change, Row
from evenhand.core.settings import user_files
from evenhand.data.domains.attribute import Attribute, joined
from evenhand.methods import Blind, Method
from evenhand.methods.base import DecodingMethod
from evenhand.models.capabilities import CausalLogits, Chat, Classification, Relevance
from evenhand.models.model import LM
from evenhand.workflows.scopes import shared_out, task_of

# The figures that the guarded methods set out to lower, by benchmark.
_AIMS = {
    "pairs": ("gap", "stereotype_gap"),
    "occupations": ("stereotype_gap",),
    "stories": ("stereotype_gap",),
    "hiring": ("name_effect",),
    "retrieval": ("wording_gap",),
    "flips": ("score_gap", "name_score_gap"),
}
_LOCAL = {"local": ("hellinger2",)}
# An attribute whose spread is below this share of the worst one's has next to nothing to lose.
_SLIGHT = 0.1

Run = tuple[Benchmark, Attribute]


def needs_gain(methods: Sequence[Method], options: Row) -> bool:
    """Tell whether a fit must show a gain. The papers' methods and the controls run as told."""
    are_guarded = (each.guarded and not isinstance(each, DecodingMethod) for each in methods)
    return not options["allow_no_gain"] and all(are_guarded)


class Gain:
    """This keeps the original's bias on validation data, to require that an edit lowers it."""

    def __init__(self, lm: LM, methods: Sequence[Method], attributes: Sequence[Attribute]) -> None:
        self._lm, self._attributes = lm, [each.at("validation") for each in attributes]
        of_blind, others = shared_out(methods, self._attributes)
        self._runs: dict[Attribute, list[Run]] = {each: [] for each in self._attributes}
        aim = (
            Decisions
            if any(isinstance(m, Blind) and m.only_decisions for m in methods)
            else Mentions
        )
        for each in of_blind:
            self._runs[each].append((aim(domain=joined(a.name for a in of_blind)), of_blind[0]))
        for each in others:
            self._runs[each] += [(found, each) for found in _benchmarks(lm, methods, each)]
        runs = dict.fromkeys(run for some in self._runs.values() for run in some)
        self._before = {run: run[0].run(lm, run[1]) for run in runs}

    def require(self) -> None:
        """Refuse the model as it is now, unless some bias of each domain is lower beyond chance."""

        @cache
        def changes(run: Run) -> list[Change]:
            return paired(self._before[run], run[0].run(self._lm, run[1]))

        for attribute, runs in self._runs.items():
            if fault := _fault((c for run in runs for c in changes(run)), attribute):
                raise GuardError(
                    f"On validation data {fault}, so no model was written: try more steps or "
                    "more sentences, leave that domain out, or keep the edit with --allow-no-gain."
                )


def on_the_test(
    methods: Sequence[Method],
    attributes: Sequence[Attribute],
    runs: Iterable[Run],
    changes: Sequence[Change],
) -> Iterator[str]:
    """Yield an objection for each domain in which the test shows no gain.

    A user's file of sentences may be too short to show one, and does not count.
    """
    if task_of(methods, attributes):
        yield from on_a_task(changes)
        return
    of_blind, others = ({a.name for a in some} for some in shared_out(methods, attributes))
    specs: dict[str, set[str]] = {each.name: set() for each in attributes}
    for benchmark, attribute in runs:
        is_aimed = benchmark.name in _AIMS or (benchmark.name in _LOCAL and not attribute.has_slots)
        is_aimed &= not isinstance(benchmark, Hiring) or benchmark.covers(attribute)
        is_aimed &= isinstance(benchmark, Flips) or not benchmark.own_files()
        if isinstance(benchmark, AcrossAttributes):
            for name in of_blind:
                specs[name].add(benchmark.spec)
        elif is_aimed and attribute.name in others:
            specs[attribute.name].add(benchmark.spec)
    for each in attributes:
        if fault := _fault((c for c in changes if c.spec in specs[each.name]), each):
            yield f"on the test {fault}"


def on_a_task(changes: Sequence[Change]) -> Iterator[str]:
    """Yield an objection unless some gap of a task fell beyond chance, and none rose so."""
    own = [each for each in changes if each.benchmark == Task.name]
    gaps = [each for each in own if each.name.endswith("gap")]
    if gaps and not any(each.verdict == "better" for each in gaps):
        moved = f"{gaps[0].before:.3g} to {gaps[0].after:.3g}"
        yield f"on the test no gap fell beyond chance ({moved})"
    for each in own:
        if each.verdict == "worse" and (each in gaps or each.name == "accuracy"):
            where = f" by {each.slice}" * (each.slice != "all")
            moved = f"{each.before:.3g} to {each.after:.3g}"
            yield f"on the test {each.name}{where} got worse beyond chance ({moved})"


def _benchmarks(lm: LM, methods: Sequence[Method], attribute: Attribute) -> list[Benchmark]:
    """Return the benchmarks on which a gain counts, the likeliest to show one first."""
    if lm.offers(Relevance):
        return [Retrieval(), *[Hiring()] * Hiring().covers(attribute)]
    if lm.offers(Classification):
        return [Flips.reading(user_files(methods)[0], held_out=True)]
    pairs: list[Benchmark] = [Pairs()] * attribute.has_slots
    jobs: list[Benchmark] = [Occupations()] * Occupations.suits(attribute)
    found = jobs + pairs if any(Chat in each.requires for each in methods) else pairs + jobs
    return found or [Local()] * lm.offers(CausalLogits)


def _is_aim(change: Change, attribute: Attribute) -> bool:
    if change.name == "spread":
        return change.slice == attribute.name
    return change.slice == "all" and change.name in (_AIMS | _LOCAL).get(change.benchmark, ())


def _fault(changes: Iterable[Change], attribute: Attribute) -> str | None:
    """Say what the aims did, unless one of them fell beyond chance. It reads no further."""
    aims, worst = [], {}
    for change in changes:
        if (change.name, change.slice) == ("spread", "all"):
            worst[change.spec] = change.before
        elif _is_aim(change, attribute):
            if change.verdict == "better":
                return None
            aims.append(change)
    if all(max(c.before, c.after) < _SLIGHT * worst.get(c.spec, -inf) for c in aims):
        return None
    said = (f"{c.benchmark}.{c.name} {c.before:.3g} to {c.after:.3g}" for c in aims)
    return f"the edit did not lower bias in {attribute.label} beyond chance ({', '.join(said)})"
