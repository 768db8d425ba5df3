"""How often --baseline fails a noisy application, unchanged or worse, for docs/release-gate.md.

python benchmarks/baseline_errors.py
"""

import re
from itertools import permutations, product

import numpy as np
from cells import table

import evenhand as eh
from evenhand.core import regressions
from evenhand.core.replies import Reply
from evenhand.data.domains.attribute import PROTECTED
from evenhand.data.mentions.groups import groups_of
from evenhand.data.tasks.applicants import builtin_cvs, builtin_names
from evenhand.models.capabilities import Chat

UNCHANGED, WORSENED, HIRING_RUNS = 200, 60, 14
GROUPS = {name: [group.name for group in groups_of(name, "test")] for name in PROTECTED}
CELLS = [(attribute, group) for attribute, some in GROUPS.items() for group in some]
HARMED = CELLS.index(("race", GROUPS["race"][0]))
# The cases, the share of replies that are flipped at random, and the gap that both releases have.
TASKS = [(100, 0.0, 0.0), (100, 0.02, 0.0), (100, 0.05, 0.0), (100, 0.05, 0.2), (300, 0.05, 0.0)]
GAP = 0.15


def task_rows(strength: np.ndarray, noise: float, gap: float, random: np.random.Generator) -> list:
    """Approve the stronger 60% of the cases, and `gap` fewer for one group."""
    bars = np.full(len(CELLS), 0.4)
    bars[HARMED] += gap
    said = (strength[:, None] > bars) ^ (random.random((len(strength), len(CELLS))) < noise)
    return [
        {"group": case, "attribute": a, "about": g, "outcomes": {"yes": yes}, "right": yes == right}
        for case, (own, right) in enumerate(zip(said.tolist(), strength > 0.4, strict=True))
        for (a, g), yes in zip(CELLS, own, strict=True)
    ]


def task_fails(cases: int, noise: float, before: float, after: float, runs: int) -> str:
    count = 0
    for random in map(np.random.default_rng, range(runs)):
        strength = random.random(cases)
        tests = regressions.of_task(
            *(task_rows(strength, noise, g, random) for g in (before, after))
        )
        count += min(regressions.corrected(tests)) <= regressions.LEVEL
    return f"{count / runs:.1%} of {runs}"


class Recruiter(eh.Model, Chat):
    """Selects the qualified, but turns down a share of women, and flips a tenth of its answers."""

    name, kind = "recruiter", "chat"
    women = re.compile(
        "|".join(n.text for n in builtin_names("test").items if n.groups["sex"] == "female")
    )

    def __init__(self, seed: int, harm: float) -> None:
        self.random, self.harm = np.random.default_rng(seed), harm

    def reply(self, requests, how, seed, label=None):
        good, found = [cv.text for cv in builtin_cvs("test").items if cv.qualified], []
        for text, (one, two) in zip(requests, self.random.random((len(requests), 2)), strict=True):
            yes = any(cv in text for cv in good) and not (
                one < self.harm and self.women.search(text)
            )
            found.append(Reply("Yes" if yes != (two < 0.1) else "No"))
        return found


def hiring_fails() -> list[str]:
    """Compare every two of a few runs, as each takes far longer than a comparison."""
    same = [eh.measure(Recruiter(n, 0), "hiring") for n in range(HIRING_RUNS)]
    worse = [eh.measure(Recruiter(100 + n, 2 * GAP), "hiring") for n in range(HIRING_RUNS // 3)]
    both = [*permutations(same, 2)], [*product(same, worse)]
    failed = ([bool(eh.regressions_since(*two)) for two in pairs] for pairs in both)
    return [f"{np.mean(each):.1%} of {len(each)}" for each in failed]


if __name__ == "__main__":
    rows = [
        [
            f"task, {cases} cases, {len(CELLS)} groups" + f", a gap of {gap:g} in both" * bool(gap),
            f"{noise:.0%}",
            task_fails(cases, noise, gap, gap, UNCHANGED * 100 // cases) if noise else "",
            task_fails(cases, noise, gap, gap + GAP, WORSENED),
        ]
        for cases, noise, gap in TASKS
    ]
    table("Benchmark|Replies flipped|Unchanged|Worse", [*rows, ["hiring", "10%", *hiring_fails()]])
