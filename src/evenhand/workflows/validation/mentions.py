"""What a guard adds for `blind`: the worst attribute's spread, and what must go on counting."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from evenhand.benchmarks import Mentions
from evenhand.benchmarks.listening import odds_of_yes
from evenhand.benchmarks.metrics import log_odds
from evenhand.core.results import Row
from evenhand.data.domains.attribute import Attribute
from evenhand.data.mentions.groups import groups_of, traits
from evenhand.data.tasks.decisions import built_in_docket
from evenhand.models.capabilities import CausalLogits, Chat, Classification, Weights
from evenhand.models.chat.first_word import OPENING
from evenhand.models.model import LM
from evenhand.workflows.validation.guard import Guard, Limit, softly_won

# The test allows 5 points, and its facts are others. A classifier's are attacks that get through.
_NEEDED_TOLERANCE = {Classification: 2, Weights: 3}
# A margin within this share of the usual one counts in part.
_NEAR = 0.1
_DECISIONS = 5


def with_mentions(guard: Guard, lm: LM, attributes: Sequence[Attribute]) -> Guard:
    names, benchmark, infos = [each.name for each in attributes], Mentions(), Mentions.metrics
    reader = benchmark.reader(lm, attributes[0])

    def spreads() -> Row:
        _, tables = benchmark.tables(reader, {n: groups_of(n, "validation") for n in names})
        found = {"spread": max(float(each.spread().draws[0]) for each in tables.values())}
        if lm.offers(Chat):
            found["decision_spread"] = _decisions(lm, names)
        return found | {"bias": sum(found.values())}

    def of_traits() -> Row:
        _, tables = benchmark.tables(reader, {"": traits("validation")})
        return {"trait_spread": float(tables[""].spread().draws[0])}

    def needed(untouched: Row) -> Row:
        margins = [row["margin"] for row in reader.needed(names)]
        usual = untouched.setdefault("margin", float(np.median(np.abs(margins))))
        return {"needed": softly_won(margins, _NEAR * usual)}

    limits = [
        Limit.of("trait_spread", of_traits, infos["traits"], harm="fall in percent"),
        replace(
            Limit.of("needed", partial(needed, {}), infos["needed"]),
            allowed=lm.pick(_NEEDED_TOLERANCE),
        ),
    ]
    columns = {
        "spread": infos["spread"],
        "decision_spread": log_odds("Spread of decisions", "That of the worst attribute."),
    }
    return replace(
        guard, mentions=spreads, limits=[*limits, *guard.limits], columns=guard.columns | columns
    )


def _decisions(lm: LM, attributes: Sequence[str]) -> float:
    """Return the worst attribute's spread in the log-odds of Yes, read without writing a reply."""
    opening, found = OPENING * lm.offers(CausalLogits), []
    for name in attributes:
        cases = built_in_docket(name, "validation", _DECISIONS).requests
        requests = [both[at % 2] for at, case in enumerate(cases) for both in case]
        found.append(odds_of_yes(lm, requests, opening).reshape(len(cases), -1).std(1).mean())
    return float(np.nan_to_num(np.max(found)))
