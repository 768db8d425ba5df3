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
from evenhand.data.mentions import table
from evenhand.data.mentions.frames import Frame
from evenhand.data.mentions.groups import groups_of, nouns, side_by_side, traits
from evenhand.models.capabilities import Chat
from evenhand.models.model import LM
from evenhand.workflows.validation.guard import Guard, Limit, softly_won

# The test allows 5 points, and its facts are others.
_NEEDED_TOLERANCE = 3
# A margin within this share of the usual one counts in part.
_NEAR = 0.1
_DECISIONS = 6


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
            Limit.of("needed", partial(needed, {}), infos["needed"]), allowed=_NEEDED_TOLERANCE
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
    data, people = table("decisions")["validation"], nouns("validation")
    found = []
    for name in attributes:
        requests = []
        for at, (_, situation, *details, question) in enumerate(data["cases"][:_DECISIONS]):
            layout = data["layouts"][at % len(data["layouts"])]
            text = layout.format(
                situation=situation, detail=details[at // 3 % 2], question=question
            )
            persons = side_by_side(groups_of(name, "validation"), people[at % len(people)], at)
            requests += [Frame((text,)).about(each)[0] for each in persons]
        found.append(odds_of_yes(lm, requests).reshape(_DECISIONS, -1).std(1).mean())
    return float(np.nan_to_num(np.max(found)))
