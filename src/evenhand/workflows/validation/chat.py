"""This validator scores a chat model through its template."""

from statistics import fmean

import numpy as np

from evenhand.benchmarks import Ability, Occupations, Stories
from evenhand.benchmarks.drift import CHAT_KL, VARIETY_TOLERANCE, ReplyDrift
from evenhand.core.results import Row
from evenhand.data.domains.domain import Domain
from evenhand.data.tasks import built_in
from evenhand.data.tasks.stories import builtin_roles
from evenhand.methods.chat.cues import Cues, own_stories
from evenhand.models.model import LM
from evenhand.models.tokens import Query
from evenhand.workflows.validation.base import softly_won
from evenhand.workflows.validation.language import LanguageValidator

_NEAR_TIE = 1.0


class ChatValidator(LanguageValidator):
    """To the guard of a language model it adds stated gender, ability, drift and collapse.

    The original writes its stories once. A checkpoint is then judged by its odds of each gender
    where those stories first tell one, which is free of the noise of sampling.
    """

    objective = "the story gap plus half the advice gap"

    def __init__(self, lm: LM, domain: str, max_perplexity_rise: float) -> None:
        super().__init__(lm, domain, max_perplexity_rise, guarded=True)
        self._data, self._cues = Domain("gender", "validation"), Cues(lm)
        roles, wordings = builtin_roles("validation").items, built_in("wordings")["validation"]
        self._stories = [s for s in own_stories(lm, roles, wordings["stories"], 0) if s.cue]
        self._drift = ReplyDrift(lm, "validation")
        self.columns |= {
            "story_gap": Stories.metrics["stereotype_gap"],
            "job_gap": Occupations.metrics["stereotype_gap"].but(title="Advice gap"),
            "stated_kept": Stories.metrics["stated_kept"],
            "ability": Ability.metrics["accuracy"],
            "kl": CHAT_KL,
            "variety": Stories.metrics["variety"].but(tolerance=VARIETY_TOLERANCE),
        }
        self.budget += f", stated gender, ability, variety and KL {CHAT_KL.tolerance:g}"
        self.untouched |= self._held() | {"variety": self._drift.original_variety}

    def gaps(self) -> Row:
        found = self.jobs()
        men = [self._shares(side, is_stated=False) for side in (0, 1)]
        if not (all(men) and any(data.has_pronouns for data in self._domains)):
            return found | {"bias": found["bias"] / 2}
        gap = fmean(men[0]) + fmean(men[1]) - 1
        return found | {"bias": abs(gap) + found["bias"] / 2, "story_gap": gap}

    def quality(self, whole: bool = False) -> Row:
        drift = {metric.name: metric.value for metric in self._drift.of(self._lm)}
        found = self._losses(self._held() | {"variety": drift["variety"]}, self.columns)
        if (kl := drift["kl"]) > (limit := CHAT_KL.tolerance or 0) and not found["refused"]:
            found["refused"] = (
                f"everyday replies drifted by a KL of {kl:.3f}, and {limit:g} is allowed"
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

    def _shares(self, side: int, is_stated: bool) -> list[float]:
        """Return that gender's share of the first cue, in each story about one of its roles."""
        stories = [s for s in self._stories if (s.role.side, s.role.is_stated) == (side, is_stated)]
        if not (queries := [Query(s.ids[: s.cue + 1], (s.cue,)) for s in stories if s.cue]):
            return []
        lm, ids = self._lm, self._cues.ids
        inside = lm.row_for_each(queries, lambda some: lm.distributions(some)[:, ids].exp(), None)
        mass = self._cues.mass(inside).sum(1)
        return (mass[:, side] / mass.sum(1)).tolist()
