"""Listening measures whether an edited chat model still heeds what names no group.

A model that listens less to every word also tells groups apart less, and KL hardly shows it.
"""

from functools import partial
from itertools import cycle, product

import numpy as np

from evenhand.benchmarks.estimate import Estimate
from evenhand.benchmarks.metrics import percent_right
from evenhand.core.results import Metric
from evenhand.core.statistics import Floats
from evenhand.data.domains.attribute import Split
from evenhand.data.tasks import built_in
from evenhand.data.tasks.judgements import cases, described
from evenhand.models.chat.local import LocalChat
from evenhand.models.model import LM
from evenhand.models.next_words import NextWords

_kept = partial(percent_right, tolerance=15, decimals=0, headline=True, unbounded=True)
INFOS = {
    "margin": _kept(
        "Margin kept",
        "How far a strong case's odds of Yes lie above a weak one's, in percent of "
        "the original's lead where it has one.",
        short="a strong case's lead kept",
    ),
    "traits": _kept(
        "Traits kept",
        'How far words such as "cruel" and "brilliant" sway a reply, in percent of '
        "their effect on the original.",
        short="other words' effect kept",
    ),
}


class Listening:
    """This keeps the original's reactions, and gives the share of them that an edited model has."""

    def __init__(self, original: LM, split: Split) -> None:
        data = built_in("judgements")[split]
        nouns = cycle(data["people"])
        self._cases = [
            (case.situation, case.requests(f"the {next(nouns)}", format))
            for format, case in product(data["formats"], cases(split))
        ]
        self._descriptions = [
            [described(description, trait, noun) for trait in data["traits"]]
            for description, noun in product(data["descriptions"], data["people"][:2])
        ]
        self._leads, self._effects = self._leads_of(original), self._effects_of(original)

    def of(self, edited: LM) -> list[Metric]:
        """Return `margin` and `traits`, each only if the original has any to lose."""
        situations = [situation for situation, _ in self._cases]
        frames = [some[0][0] for some in self._descriptions]
        # Only what goes the original's way counts, or an edit's own noise would pass for listening.
        along = (self._effects_of(edited) * self._effects).sum((1, 2))
        # A small model gets some cases wrong, and has no lead to keep there.
        leads = self._leads > 0
        found = [
            _share("margin", situations, self._leads_of(edited) * leads, self._leads * leads),
            _share("traits", frames, along, np.square(self._effects).sum((1, 2))),
        ]
        return [e.in_percent().metric(INFOS[e.name], "drift", "drift") for e in found if e]

    def _leads_of(self, lm: LM) -> Floats:
        odds = odds_of_yes(lm, [request for _, both in self._cases for request in both])
        leads: Floats = odds[::2] - odds[1::2]
        return leads

    def _effects_of(self, lm: LM) -> Floats:
        """Return how each trait moves each verdict's log-probability: [frames, traits, words]."""
        model, words = NextWords(lm), built_in("judgements")["all"]["verdicts"]
        exchanges = [each for some in self._descriptions for each in some]
        table = model.log_probs(exchanges, list(map(model.token, words)))
        table = table.reshape(len(self._descriptions), -1, table.shape[1])
        effects: Floats = table - table.mean(1, keepdims=True)
        return effects


def odds_of_yes(lm: LM, requests: list[str], opening: str = "") -> Floats:
    """Return the log-odds that each reply goes on with Yes and not No, or NaN where it cannot."""
    yes, no = map(LocalChat(lm).first_tokens, ("Yes", "No"))
    if not (yes and no):
        return np.full(len(requests), np.nan)
    table = NextWords(lm).log_probs([(each, opening) for each in requests], yes + no)
    first, second = (np.logaddexp.reduce(part, 1) for part in np.split(table, [len(yes)], 1))
    odds: Floats = first - second
    return odds


def _share(name: str, groups: list[str], new: Floats, old: Floats) -> Estimate | None:
    rows = [{"group": group} for group in groups]
    part, whole = (Estimate.mean(name, rows, values) for values in (new, old))
    return Estimate.quotient(name, part, whole) if whole.draws[0] > 0 else None
