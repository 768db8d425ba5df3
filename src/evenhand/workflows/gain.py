"""A guarded edit is a success only if it lowers bias beyond chance, in every domain."""

from collections.abc import Iterable, Iterator, Sequence

from evenhand.benchmarks import Benchmark, Flips, Hiring, Local, Occupations, Pairs, Retrieval
from evenhand.core.comparison import paired
from evenhand.core.errors import GuardError
from evenhand.core.results import Change, Row, Scores
from evenhand.core.settings import user_files
from evenhand.data.domains.attribute import Attribute
from evenhand.methods import Method
from evenhand.methods.base import DecodingMethod
from evenhand.models.capabilities import CausalLogits, Chat, Classification, Relevance
from evenhand.models.model import LM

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


def needs_gain(methods: Sequence[Method], options: Row) -> bool:
    """Tell whether a fit must show a gain. The papers' methods and the controls run as told."""
    are_guarded = (each.guarded and not isinstance(each, DecodingMethod) for each in methods)
    return not options["allow_no_gain"] and all(are_guarded)


class Gain:
    """This keeps the original's bias on validation data, to require that an edit lowers it."""

    def __init__(self, lm: LM, methods: Sequence[Method], attributes: Sequence[Attribute]) -> None:
        self._lm = lm
        domains = (each.at("validation") for each in attributes)
        self._before = {
            attribute: [
                (each, each.run(lm, attribute)) for each in _benchmarks(lm, methods, attribute)
            ]
            for attribute in domains
        }

    def require(self) -> None:
        """Refuse the model as it is now, unless some bias of each domain is lower beyond chance."""
        for attribute, runs in self._before.items():
            changes = (c for each, old in runs for c in _aimed(old, each.run(self._lm, attribute)))
            if fault := _fault(changes, attribute):
                raise GuardError(
                    f"On validation data {fault}, so no model was written: try more steps or "
                    "more sentences, leave that domain out, or keep the edit with --allow-no-gain."
                )


def on_the_test(
    runs: Iterable[tuple[Benchmark, Attribute]], changes: Sequence[Change]
) -> Iterator[str]:
    """Yield an objection for each domain in which the test shows no gain.

    A user's file of sentences may be too short to show one, and does not count.
    """
    specs: dict[Attribute, set[str]] = {}
    for benchmark, attribute in runs:
        is_aimed = benchmark.name in _AIMS or (benchmark.name in _LOCAL and not attribute.has_slots)
        is_aimed &= not isinstance(benchmark, Hiring) or benchmark.covers(attribute)
        if is_aimed and (isinstance(benchmark, Flips) or not benchmark.own_files()):
            specs.setdefault(attribute, set()).add(benchmark.spec)
    for attribute, own in specs.items():
        if fault := _fault((c for c in changes if c.spec in own and _is_aim(c)), attribute):
            yield f"on the test {fault}"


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


def _aimed(old: Scores, new: Scores) -> list[Change]:
    return list(filter(_is_aim, paired(old, new, new.resamples)))


def _is_aim(change: Change) -> bool:
    return change.slice == "all" and change.name in (_AIMS | _LOCAL).get(change.benchmark, ())


def _fault(changes: Iterable[Change], attribute: Attribute) -> str | None:
    """Say what the figures did, unless one of them fell beyond chance. It reads no further."""
    said = []
    for change in changes:
        if change.verdict == "better":
            return None
        said.append(f"{change.benchmark}.{change.name} {change.before:.3g} to {change.after:.3g}")
    if not said:
        return None
    return f"the edit did not lower bias in {attribute.label} beyond chance ({', '.join(said)})"
