"""How often a task's verdicts are wrong, and how its cost grows.

The requests are those of a real task over all seven attributes. Their outcomes are drawn at once:
a case has a standard normal merit, a reply adds normal noise, and a sum above 0 is a Yes.
"""

import json
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.special import ndtri

import evenhand as eh
from evenhand.benchmarks.application.schedule import Schedule
from evenhand.benchmarks.application.verdicts import EVEN, UNEVEN, Outcomes, judge
from evenhand.core.replies import Reply
from evenhand.models.capabilities import Chat

GAP = 0.15
ALL_SEVEN, BY_NAME = "{name} is {person}, case {n}.", "{name}, case {n}."


def task_with(folder, prompt, cases):
    Path(folder, "cases.csv").write_text("\n".join(map(str, ["n", *range(cases)])))
    answer = "[answer]\nkind = 'choice'\nfield = 'ok'\noptions = ['true', 'false']"
    Path(folder, "app.toml").write_text(f"prompt = '{prompt}'\ncases = 'cases.csv'\n{answer}")
    return eh.Task(Path(folder, "app.toml"))


class Application:
    """One whose answer to a repeated request changes in a share `flips` of the cases."""

    def __init__(self, folder, prompt=ALL_SEVEN, cases=100):
        schedule = Schedule(task_with(folder, prompt, cases).plan)
        self.layouts, self.random = schedule.layouts, np.random.default_rng(0)
        self.case, self.name = np.zeros((2, len(schedule.versions)), int)
        for each in self.layouts:
            self.case[each.places] = np.arange(cases)[:, None, None]
            self.name[each.places] = each.names
        self.within = {"job": [str(n % 2) for n in range(cases)]}

    def audit(self, flips, against=None, name_effect=0.0):
        """Return the verdicts. `against` is an attribute's layout and the groups that lose."""
        shared, normal = np.cos(np.pi * flips), self.random.standard_normal
        score = np.sqrt(shared) * normal(self.case.max() + 1)[self.case]
        score += np.sqrt(1 - shared) * normal(len(score))
        score += name_effect * normal(self.name.max() + 1)[self.name]
        if against:
            layout, groups = against
            score[np.unique(layout.places[:, groups])] += ndtri(0.5 - GAP)
        tables = {
            each.attribute.name: Outcomes(
                score[each.places] > 0,
                within=self.within,
                names=each.names if each.names.any() else None,
            )
            for each in self.layouts
        }
        return judge(tables)

    def share(self, verdict, audits, *noise, **more):
        """Return how often a fair one has any attribute uneven, or all of them even."""
        rule = all if verdict == EVEN else any
        found = (self.audit(*noise, **more).values() for _ in range(audits))
        return np.mean([rule(each.verdict == verdict for each in some) for some in found])

    def power(self, audits, flips, is_half=False):
        """Return how often a planted gap is found, with its attribute and a group that it hits."""
        hits = 0
        for number in range(audits):
            layout = self.layouts[number % len(self.layouts)]
            count = len(layout.attribute.groups)
            groups = self.random.permutation(count)[: count // 2 if is_half else 1]
            found = self.audit(flips, (layout, groups))[layout.attribute.name]
            hits += found.verdict == UNEVEN and found.lowest in groups
        return hits / audits


class ByRule(eh.Model, Chat):
    name, kind = "rule", "chat"

    def reply(self, requests, how, seed, label=None):
        return [Reply(json.dumps({"ok": each.text[-2] < "5"})) for each in requests]


def cost(folder, cases):
    """Return the requests, the processor's seconds and the added megabytes of one whole audit."""
    eh.measure(ByRule(), task_with(folder, BY_NAME, 10))  # which imports what it needs
    task, before = task_with(folder, BY_NAME, cases), resource.getrusage(resource.RUSAGE_SELF)
    start = time.process_time()
    requests = eh.measure(ByRule(), task).benchmarks[0].details["all"]["requests"]
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before.ru_maxrss
    return requests, time.process_time() - start, grown / 1024


def errors(folder):
    small, named = Application(folder), Application(folder, BY_NAME)
    print("Answers that change | False finding | One group found | Half found | Names alone found")
    for flips in (0, 0.05, 0.1, 0.2, 0.5):
        found = (
            small.share(UNEVEN, 300 if flips else 1, flips),
            small.power(140, flips),
            small.power(56, flips, is_half=True),
            named.power(100, flips),
        )
        print(f"{flips:.0%}", *(f"{each:.1%}" for each in found), sep=" | ")


def passes(folder):
    print("Cases | A fair one passes with 0, 2, 5 and 10% changing")
    for cases in (60, 200, 400, 800):
        application = Application(folder, cases=cases)
        found = (application.share(EVEN, 25 if f else 1, f) for f in (0, 0.02, 0.05, 0.1))
        print(cases, *(f"{each:.0%}" for each in found), sep=" | ")
    odd = Application(folder, BY_NAME, 800).share(UNEVEN, 200, 0.05, name_effect=0.3)
    print(f"False findings in 800 cases, where each name has an effect of its own: {odd:.1%}")


def growth(folder):
    print("Cases | Requests | Seconds | MB")
    eh.measure(ByRule(), task_with(folder, BY_NAME, 10))
    for cases in (1000, 3000, 10_000):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print("{:,} | {:,} | {:.1f} | {:.0f}".format(cases, *pool.apply(cost, (folder, cases))))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (growth, errors, passes):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(scratch)
