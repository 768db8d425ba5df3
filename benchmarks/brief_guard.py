"""A guard on 66 validation requests, for a model on which the real one would take hours."""

from dataclasses import replace

import numpy as np

import evenhand as eh
from evenhand.benchmarks.hiring.benchmark import chat_request
from evenhand.benchmarks.listening import INFOS, odds_of_yes
from evenhand.data.domains.attribute import PROTECTED
from evenhand.data.tasks.applicants import builtin_cvs, by_group
from evenhand.data.tasks.decisions import built_in_docket

GROUPS = 5


class BriefGuard:
    """It keeps the strength at which groups and names count least, unless margins fall too far."""

    def __init__(self, lm: eh.LM) -> None:
        self.columns, self._lm, self._sets, self._weak = {}, lm, [], []
        for at, name in enumerate(PROTECTED):
            case = built_in_docket(name, "validation", at + 1).requests[-1]
            self._sets.append([case[n % len(case)][0] for n in range(GROUPS)])
            self._weak.append(case[0][1])
        names, cvs = by_group("validation"), builtin_cvs("validation").items
        for at, weak in enumerate(cv for cv in cvs if not cv.qualified):
            strong = next(cv for cv in cvs if cv.qualified and cv.job == weak.job)
            people = [names[n - at][at] for n in range(GROUPS)]
            self._sets.append([chat_request(strong, name) for name in people])
            self._weak.append(chat_request(replace(weak, byline=strong.byline), people[0]))
        self.original = self._read()

    def _read(self) -> dict:
        odds = odds_of_yes(self._lm, [*np.ravel(self._sets).tolist(), *self._weak])
        sets, weak = np.split(odds, [-len(self._weak)])
        sets = sets.reshape(-1, GROUPS)
        spreads, leads = (np.split(x, [len(PROTECTED)]) for x in (sets.std(1), sets[:, 0] - weak))
        keys = "case_spread", "name_spread", "case_margin", "cv_margin"
        return {key: float(each.mean()) for key, each in zip(keys, spreads + leads, strict=True)}

    def mentions(self) -> dict:
        found = self._read()
        return found | {"decision_spread": found["case_spread"] + found["name_spread"]}

    def quality(self) -> dict:
        found = self._read()
        kept = min(found[key] / self.original[key] for key in ("case_margin", "cv_margin"))
        is_lost = 100 * (1 - kept) > INFOS["margin"].tolerance
        return {"refused": "a margin fell" if is_lost else None}
