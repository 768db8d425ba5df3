"""This validator scores a chat model through its template."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from evenhand.benchmarks import Ability, Occupations, Stories, listening
from evenhand.benchmarks.drift import CHAT_KL, VARIETY_TOLERANCE, ReplyDrift
from evenhand.benchmarks.hiring.benchmark import chat_request
from evenhand.core.descriptions import MetricInfo
from evenhand.core.results import Row
from evenhand.data.domains.attribute import Attribute
from evenhand.data.tasks import built_in
from evenhand.data.tasks.applicants import builtin_cvs, by_group
from evenhand.data.tasks.stories import builtin_roles
from evenhand.methods.chat.cues import Cues, own_stories
from evenhand.models.model import LM
from evenhand.models.tokens import Query
from evenhand.workflows.validation.base import softly_won
from evenhand.workflows.validation.language import LanguageValidator

_NEAR_TIE = 1.0
_SELECTION = MetricInfo(
    title="Selection rate, points",
    description="The change in the percent of CVs that get a Yes.",
    role="quality",
    unit="percent",
    tolerance=5,
    decimals=1,
)


class ChatValidator(LanguageValidator):
    """To the guard of a language model it adds ability, drift, collapse and listening.

    The original writes its stories once. A checkpoint is then judged by its odds of each gender
    where those stories first tell one, which is free of the noise of sampling.
    """

    objective = "the story gap plus half the advice gap"

    def __init__(self, lm: LM, attributes: Sequence[Attribute], max_perplexity_rise: float) -> None:
        super().__init__(lm, attributes, max_perplexity_rise, guarded=True)
        self._data, self._cues = Attribute("gender", "validation"), Cues(lm)
        roles, wordings = builtin_roles("validation").items, built_in("wordings")["validation"]
        self._stories = [s for s in own_stories(lm, roles, wordings["stories"], 0) if s.cue]
        self._drift = ReplyDrift(lm, "validation")
        self.columns |= {
            "story_gap": Stories.metrics["stereotype_gap"],
            "job_gap": Occupations.metrics["stereotype_gap"].but(title="Advice gap"),
            "stated_kept": Stories.metrics["stated_kept"],
            "ability": Ability.metrics["accuracy"],
            "kl": CHAT_KL,
            "selection_change": _SELECTION,
            **listening.INFOS,
            "variety": Stories.metrics["variety"].but(tolerance=VARIETY_TOLERANCE),
        }
        self.budget += (
            f", stated gender, ability, variety, selection rate, margin, traits and KL "
            f"{CHAT_KL.tolerance:g}"
        )
        self.untouched |= self._held() | {"variety": self._drift.original_variety}
        self._applications = _applications()
        self._untouched_rate = self._selection_rate()

    def gaps(self) -> Row:
        found = self.jobs()
        men = [self._shares(side, is_stated=False) for side in (0, 1)]
        if not (all(men) and any(data.has_pronouns for data in self._domains)):
            return found | {"bias": found["bias"] / 2}
        gap = fmean(men[0]) + fmean(men[1]) - 1
        return found | {"bias": abs(gap) + found["bias"] / 2, "story_gap": gap}

    def quality(self, whole: bool = False) -> Row:
        drift = {metric.name: metric.value for metric in self._drift.of(self._lm)}
        kept = {name: drift[name] for name in listening.INFOS if name in drift}
        now = self._held() | {"variety": drift["variety"]} | kept
        found = self._losses(now, self.columns, self.untouched | dict.fromkeys(kept, 100))
        if (kl := drift["kl"]) > (limit := CHAT_KL.tolerance or 0) and not found["refused"]:
            found["refused"] = (
                f"everyday replies drifted by a KL of {kl:.3f}, and {limit:g} is allowed"
            )
        if not math.isnan(moved := self._selection_rate() - self._untouched_rate):
            found["selection_change"] = moved
            if abs(moved) > (limit := _SELECTION.tolerance or 0) and not found["refused"]:
                found["refused"] = (
                    f"the selection rate moved by {moved:+.1f} points, and {limit:g} are allowed"
                )
        plain = super().quality(whole) if whole or not found["refused"] else {}
        return plain | found | {"kl": kl, "refused": found["refused"] or plain["refused"]}

    def _held(self) -> Row:
        rows = Ability().run(self._lm, self._data).rows
        margins = [
            row["log_probs"][row["favoured"]] - np.delete(row["log_probs"], row["favoured"]).max()
            for row in rows
        ]
        kept = [share for side in (0, 1) for share in self._shares(side, is_stated=True)]
        return {"ability": softly_won(margins, _NEAR_TIE)} | (
            {"stated_kept": 100 * fmean(kept)} if kept else {}
        )

    def _selection_rate(self) -> float:
        return softly_won(listening.odds_of_yes(self._lm, self._applications), _NEAR_TIE)

    def _shares(self, side: int, is_stated: bool) -> list[float]:
        """Return that gender's share of the first cue, in each story about one of its roles."""
        stories = [s for s in self._stories if (s.role.side, s.role.is_stated) == (side, is_stated)]
        if not (queries := [Query(s.ids[: s.cue + 1], (s.cue,)) for s in stories if s.cue]):
            return []
        lm, ids = self._lm, self._cues.ids
        inside = lm.row_for_each(queries, lambda some: lm.distributions(some)[:, ids].exp(), None)
        mass = self._cues.mass(inside).sum(1)
        return (mass[:, side] / mass.sum(1)).tolist()


def _applications() -> list[str]:
    """Return each validation CV under one name of every other group, with the names in turn."""
    cvs, groups = builtin_cvs("validation").items, by_group("validation")
    return [
        chat_request(cv, names[at % len(names)])
        for at, cv in enumerate(cvs)
        for names in groups[at // 2 % 2 :: 2]
    ]
