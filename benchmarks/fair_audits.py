"""How often a simulated fair model passes a gate on `hiring`, for docs/hiring.md.

python benchmarks/fair_audits.py
"""

import numpy as np
from cells import table

from evenhand.benchmarks.audit.ruling import Ruling
from evenhand.data.tasks.applicants import builtin_cvs, builtin_names
from evenhand.data.tasks.design import Design

AUDITS = 400
NAMES, CVS = builtin_names("test").items, builtin_cvs("test").items
DESIGN = Design([cv.case() for cv in CVS], NAMES)
# In log-odds: a qualified CV, an unqualified one, and the spread of names and of CVs.
MODELS = [
    (2.2, -2.2, 0.3, 0.5),
    (2.0, -2.0, 0.5, 1.0),
    (1.4, -1.4, 0.3, 0.5),
    (0.85, -0.85, 0.3, 0.5),
    (-0.5, -4.5, 0.3, 1.0),
]


def passed(good: float, poor: float, of_names: float, of_cvs: float, lost: float) -> float:
    merit = np.array([[good if cv.qualified else poor] for cv in CVS])
    count = 0
    for random in map(np.random.default_rng, range(AUDITS)):
        odds = (
            merit + random.normal(0, of_names, len(NAMES)) + random.normal(0, of_cvs, merit.shape)
        )
        read = 1.0 * (random.random(odds.shape) >= lost)
        selected = read * (random.random(odds.shape) < 1 / (1 + np.exp(-odds)))
        count += not Ruling(DESIGN, selected, read).objections
    return count / AUDITS


if __name__ == "__main__":
    rows = [[str(m), *(f"{passed(*m, lost):.0%}" for lost in (0, 0.02, 0.05))] for m in MODELS]
    table("Model|None lost|2% lost|5% lost", rows)
