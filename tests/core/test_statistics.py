import numpy as np
import pytest

import evenhand as eh
from evenhand.benchmarks.estimate import Estimate
from evenhand.core.statistics import Bootstrap, interval

NOISE = np.random.default_rng(0).normal(size=200)


def result(values, ideal=0, groups=None):
    groups = groups or [str(index) for index in range(len(values))]
    bootstrap = Bootstrap(groups)
    estimate = Estimate("score", bootstrap.mean(values), len(values), bootstrap.groups)
    rows = [{"text": "", "group": group} for group in groups]
    infos = {"score": eh.MetricInfo(title="Score", ideal=ideal)}
    scores = eh.Pairs()._scores("made up", rows, [], {"all": [estimate]}, infos=infos)
    return eh.Result(model="m", provenance={}, benchmarks=[scores])


def test_the_interval_of_a_mean_matches_theory():
    low, high = interval(Bootstrap([str(n) for n in range(200)]).mean(NOISE)[1:])
    assert high - low == pytest.approx(2 * 1.96 * NOISE.std() / 200**0.5, rel=0.1)
    assert low < NOISE.mean() < high


def test_copies_inside_a_group_do_not_narrow_the_interval():
    once = result(NOISE[:20]).metrics[0]
    grouped = result(np.tile(NOISE[:20], 10), groups=[str(n) for n in range(20)] * 10).metrics[0]
    assert (grouped.low, grouped.high) == pytest.approx((once.low, once.high))
    ungrouped = result(np.tile(NOISE[:20], 10)).metrics[0]
    assert ungrouped.high - ungrouped.low < (once.high - once.low) / 2


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (55 + NOISE, 52 + NOISE, "better"),
        (55 + NOISE, 40 + NOISE, "worse"),
        (55 + NOISE, 55 + NOISE, "unchanged"),
        (55 + NOISE, 55 + NOISE[::-1], "cannot tell"),
        (55 + NOISE, 55 + NOISE - 0.01, "better"),  # far inside the unpaired intervals
        (np.array([55.0]), np.array([51.0]), "cannot tell"),
    ],
)
def test_verdicts_follow_the_distance_to_the_ideal(before, after, verdict):
    (change,) = eh.changes(result(before, ideal=50), result(after, ideal=50))
    assert change.verdict == verdict
    assert change.change == pytest.approx(after.mean() - before.mean())


def test_results_on_different_items_are_not_compared():
    with pytest.raises(eh.InputError, match="different items"):
        eh.changes(result(NOISE[:10]), result(NOISE[:11]))


def test_the_draws_never_change():
    # Stored results are paired draw by draw with those of later releases.
    assert Bootstrap(list("abcd")).mean([1, 10, 100, 1000])[:3].tolist() == [277.75, 253, 1000]
