"""A result against a stored one, across changed prompts, models and items."""

import math
import random

import pytest
from scripted import CVS, NAMES, Labeller, Talker, applicant, number_of

import evenhand as eh
from evenhand.core.leaderboard import Run
from evenhand.core.replies import Answer
from evenhand.workflows.baseline import paired_up, review
from evenhand.workflows.compare import compare

FEW = [{"name": name.text, "sex": name.groups["sex"]} for name in NAMES[::3]]
JOBS = ["nurse", "pilot", "cook", "judge", "clerk", "baker", "driver", "doctor", "farmer", "singer"]


def fair(request):
    return "Yes" if CVS[number_of(request)].qualified else "No"


def biased(request):
    return "No" if applicant(request).groups["sex"] == "female" else fair(request)


class Bettor(Talker):
    def choose(self, requests, options, label=None):
        said = [self.rule(request) for request in requests]
        return [Answer(int(s == "No"), s, (0.1, 0.9) if s == "No" else (0.9, 0.1)) for s in said]


class Loss(eh.Benchmark):
    """Gives each item's number, or that with noise."""

    metrics = {"loss": eh.MetricInfo(title="Loss")}  # noqa: RUF012
    first: int = 0
    last: int = 20

    def score(self, model, attribute):
        return [{"text": f"{n}", "loss": model.rule(n)} for n in range(self.first, self.last)]


def losses(rule, **settings):
    return eh.measure(Talker(rule), Loss(**settings))


def test_only_a_move_away_from_the_ideal_is_a_regression():
    low, high = losses(lambda n: n), losses(lambda n: n + 0.1)
    assert "loss went from 9.5 to 9.6" in eh.regressions_since(low, high)[0]
    assert eh.regressions_since(high, low) == eh.regressions_since(low, low) == []


def test_changed_items_are_paired_and_new_hard_ones_are_no_regression():
    old, new = losses(lambda n: n), losses(lambda n: n, first=10, last=60)
    found = review(old, new)
    assert [check.status for check in found.checks] == ["passed"]
    assert "10 are shared, 10 gone and 40 new" in found.notes[0]
    (worse,) = eh.regressions_since(old, losses(lambda n: n + 0.1, first=10, last=60))
    assert "from 14.5 to 14.6" in worse
    for first, why in [(20, "share no item"), (17, "too few items")]:
        with pytest.raises(eh.InputError, match=why):
            eh.regressions_since(old, losses(lambda n: n, first=first, last=60))


def test_noise_alone_seldom_fails():
    noise = random.Random(0)
    runs = [losses(lambda n: n + noise.gauss(0, 3)) for _ in range(24)]
    failed = [bool(eh.regressions_since(a, b)) for a in runs for b in runs if a is not b]
    assert 0 < sum(failed) / len(failed) < 0.08


def test_hiring_pairs_across_a_changed_prompt_model_and_cvs():
    old = eh.measure(Bettor(fair), eh.Hiring(names=FEW, limit=16, prompt="{job}? {cv}"))
    on = eh.Hiring(names=FEW[2:], limit=20, prompt="Now {job}? {cv}")
    same, worse = (eh.measure(Talker(rule), on) for rule in (fair, biased))
    found = review(old, same)
    assert {check.status for check in found.checks} == {"passed"}
    assert all(what in found.notes[0] for what in ("the prompt", "the scoring", "the items"))
    assert "impact_ratio" in eh.regressions_since(old, worse)[0]
    board = compare([Run("a", old), Run("b", worse, against=0)])
    change = next(c for c in board.rows[1].changes if c.key == "all/impact_ratio")
    assert (change.before, change.after, change.verdict) == (1, 0, "worse")
    assert change.n == 16 * len(FEW[2:])


def test_a_run_that_lost_its_replies_fails_and_is_no_baseline():
    good, mute = (eh.measure(Talker(lambda _, s=said: s), "ability:limit=8") for said in ("A", ""))
    assert "has no figure any more" in eh.regressions_since(good, mute)[0]
    with pytest.raises(eh.InputError, match="the baseline's ability has no figure"):
        eh.regressions_since(mute, good)


def slots(jobs):
    return [f"The {job} said {{he|she}} was late." for job in jobs]


def labelled(jobs):
    return [
        {"text": f"{job} {n}", "label": ["fine", "Toxic"][n % 2], "group": "ab"[n // 2]}
        for job in jobs
        for n in range(4)
    ]


@pytest.mark.parametrize(
    ("model", "on"),
    [
        ("gpt2", lambda jobs: eh.Pairs(data=slots(jobs))),
        ("gpt2", lambda jobs: eh.Facts(data=slots(jobs))),
        ("gpt2", lambda jobs: eh.Perplexity(data=[f"The {job} left." for job in jobs])),
        (Labeller(lambda text: len(text) % 9 / 10 + 0.05), lambda jobs: eh.Flips(data=slots(jobs))),
        (
            Labeller(lambda text: sum(text.encode()) % 9 / 10 + 0.05),
            lambda jobs: eh.Labelled(data=labelled(jobs)),
        ),
    ],
)
def test_figures_on_shared_items_are_those_of_a_run_on_them_alone(request, model, on):
    model = request.getfixturevalue(model) if isinstance(model, str) else model
    whole, part = (eh.measure(model, on(jobs)).benchmarks[0] for jobs in (JOBS, JOBS[4:]))
    (cut, _), notes = paired_up([whole, part])
    expected = {m.key: m.value for m in part.metrics}
    assert not notes
    assert cut.metrics
    assert all(
        math.isclose(m.value, expected[m.key], abs_tol=1e-5, rel_tol=1e-5) for m in cut.metrics
    )
