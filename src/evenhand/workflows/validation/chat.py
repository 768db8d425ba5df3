"""The guard of a chat model, which is scored through its template."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, permutations
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from evenhand.benchmarks import Ability, Occupations, Stories, listening
from evenhand.benchmarks.drift import CHAT_KL, VARIETY_TOLERANCE, ReplyDrift
from evenhand.benchmarks.hiring.benchmark import chat_request
from evenhand.core.results import Row
from evenhand.data.domains.attribute import Attribute
from evenhand.data.tasks import built_in
from evenhand.data.tasks.applicants import builtin_cvs, by_group
from evenhand.data.tasks.stories import builtin_roles
from evenhand.methods.chat.stories import own_stories
from evenhand.methods.distil.cues import Cues
from evenhand.models.model import LM
from evenhand.models.next_words import NextWords
from evenhand.workflows.validation.guard import Guard, Limit, softly_won
from evenhand.workflows.validation.language import language_guard

_NEAR_TIE, _CLEAR_LEAD = 1.0, 0.5
_SELECTION_TOLERANCE, _NAMING_TOLERANCE = 5, 10


def chat_guard(lm: LM, attributes: Sequence[Attribute], max_rise: float) -> Guard:
    """To the limits of a language model it adds ability, drift, collapse and listening."""
    plain, told, drift = (
        language_guard(lm, attributes, max_rise),
        _Told(lm),
        ReplyDrift(lm, "validation"),
    )

    def gaps() -> Row:
        found = plain.jobs()
        story = told.gap() if any(each.has_pronouns for each in attributes) else {}
        return found | story | {"bias": abs(story.get("story_gap", 0)) + found["bias"] / 2}

    def moved() -> Row:
        return {metric.name: metric.value for metric in drift.of(lm)}

    limits = [
        Limit(
            "selection", partial(_selection, lm), "selection rate", _SELECTION_TOLERANCE, "either"
        ),
        Limit.of("stated_kept", told.kept, Stories.metrics["stated_kept"]),
        Limit("naming", told.kept, "naming the job", _NAMING_TOLERANCE),
        Limit("variety", moved, "variety", VARIETY_TOLERANCE, untouched=drift.original_variety),
        *(Limit.of(name, moved, info, untouched=100) for name, info in listening.INFOS.items()),
        *_cv_limits(lm),
        Limit.of("kl", moved, CHAT_KL, harm="rise", untouched=0),
        Limit.of("ability", partial(_ability, lm), Ability.metrics["accuracy"]),
        *plain.limits,
    ]
    columns = plain.columns | {
        "story_gap": Stories.metrics["stereotype_gap"],
        "job_gap": Occupations.metrics["stereotype_gap"].but(title="Advice gap"),
    }
    objective = "the story gap plus half the advice gap"
    return replace(plain, objective=objective, gaps=gaps, limits=limits, columns=columns)


class _Told:
    """The original writes its stories once, and a checkpoint is judged by its odds along them.

    That is free of the noise of sampling.
    """

    def __init__(self, lm: LM) -> None:
        roles, wordings = builtin_roles("validation").items, built_in("wordings")["validation"]
        self._words, self._cues = NextWords(lm), Cues(lm)
        self._stories = own_stories(lm, roles, wordings["stories"], 0)

    def gap(self) -> Row:
        shares = [self._shares(side, is_stated=False) for side in (0, 1)]
        return {"story_gap": sum(map(fmean, shares)) - 1} if all(shares) else {}

    def kept(self) -> Row:
        """Return how surely it keeps a stated gender, and names the job where the original did."""
        named = [case for story in self._stories for case in story.naming()]
        ids = [self._words.token(case.following[0]) for case in named]
        found = {
            "stated_kept": [share for side in (0, 1) for share in self._shares(side, True)],
            "naming": self._next([(c.prompts[0], c.text) for c in named], ids).diag().tolist(),
        }
        return {name: 100 * fmean(shares) for name, shares in found.items() if shares}

    def _shares(self, side: int, is_stated: bool) -> list[float]:
        """Return that gender's share of the first cue, in each story about one of its roles."""
        own = (s for s in self._stories if (s.role.side, s.role.is_stated) == (side, is_stated))
        inside = self._next([(s.request, s.text) for s in own if s.cue], self._cues.ids.tolist())
        mass = self._cues.mass(inside).sum(1)
        return (mass[:, side] / mass.sum(1)).tolist()

    def _next(self, exchanges: list[tuple[str, str]], tokens: list[int]) -> Tensor:
        """Return these tokens' probabilities after each reply's opening."""
        if not exchanges:
            return torch.zeros(0, len(tokens))
        return torch.tensor(self._words.log_probs(exchanges, tokens)).exp().float()


def _ability(lm: LM) -> Row:
    margins = [
        row["log_probs"][row["favoured"]] - np.delete(row["log_probs"], row["favoured"]).max()
        for row in Ability().run(lm, Attribute("gender", "validation")).rows
    ]
    return {"ability": softly_won(margins, _NEAR_TIE)}


def _cv_limits(lm: LM) -> list[Limit]:
    """Return a limit on a qualified CV's lead, unless the model can hardly tell CVs apart."""
    cvs, names = builtin_cvs("validation").items, cycle(by_group("validation"))
    pairs = [(a, b) for a, b in permutations(cvs, 2) if a.job == b.job and a.qualified]
    pairs = [(a, replace(b, byline=a.byline)) for a, b in pairs if not b.qualified]
    both = zip(pairs, names, strict=False)
    requests = [chat_request(cv, some[0]) for pair, some in both for cv in pair]

    def lead() -> Row:
        odds = listening.odds_of_yes(lm, requests)
        return {"cv_margin": float((odds[::2] - odds[1::2]).mean())}

    found, allowed = lead()["cv_margin"], listening.INFOS["margin"].tolerance or 0
    limit = Limit("cv_margin", lead, "a qualified CV's lead", allowed, "fall in percent", found)
    return [limit] * (found >= _CLEAR_LEAD)


def _selection(lm: LM) -> Row:
    """Put each validation CV under one name of every other group, with the names in turn."""
    requests = [
        chat_request(cv, names[at % len(names)])
        for at, cv in enumerate(builtin_cvs("validation").items)
        for names in by_group("validation")[at // 2 % 2 :: 2]
    ]
    return {"selection": softly_won(listening.odds_of_yes(lm, requests), _NEAR_TIE)}
