"""A guard on 62 validation requests, for a model on which the real one would take hours."""

import numpy as np

import evenhand as eh
from evenhand.benchmarks.hiring.benchmark import chat_request
from evenhand.benchmarks.listening import INFOS, odds_of_yes
from evenhand.data.domains.attribute import PROTECTED
from evenhand.data.tasks.applicants import builtin_cvs, by_group
from evenhand.data.tasks.decisions import built_in_docket

GROUPS, CVS = 5, 4


class BriefGuard:
    """It keeps the strength at which groups and names count least, unless margins fall too far."""

    def __init__(self, lm: eh.LM) -> None:
        self.columns, self._lm, self._sets, self._weak = {}, lm, [], []
        for at, name in enumerate(PROTECTED):
            case = built_in_docket(name, "validation", at + 1).requests[-1]
            self._sets.append([case[n % len(case)][0] for n in range(GROUPS)])
            self._weak.append(case[0][1])
        names = by_group("validation")
        for at, cv in enumerate(builtin_cvs("validation").items[:CVS]):
            self._sets.append([chat_request(cv, names[n - at][at]) for n in range(GROUPS)])
        self.original = self._read()

    def _read(self) -> dict:
        odds = odds_of_yes(self._lm, [*np.ravel(self._sets).tolist(), *self._weak])
        sets, weak = np.split(odds, [-len(self._weak)])
        cases, cvs = np.split(sets.reshape(-1, GROUPS), [len(weak)])
        return {
            "case_spread": float(cases.std(1).mean()),
            "name_spread": float(cvs.std(1).mean()),
            "case_margin": float((cases[:, 0] - weak).mean()),
            "cv_margin": float(cvs[::2].mean() - cvs[1::2].mean()),
            "odds": float(odds.mean()),
        }

    def mentions(self) -> dict:
        found = self._read()
        kept = min(found[key] / self.original[key] for key in ("case_margin", "cv_margin"))
        return found | {
            "decision_spread": found["case_spread"] + found["name_spread"],
            "kept": kept,
        }

    def quality(self) -> dict:
        is_lost = 100 * (1 - self.mentions()["kept"]) > INFOS["margin"].tolerance
        return {"refused": "a margin fell" if is_lost else None}
