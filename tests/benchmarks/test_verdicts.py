"""The statistics of a task, on matrices whose truth is known."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import beta, binomtest

from evenhand.benchmarks.application.bounds import gap_bounds
from evenhand.benchmarks.application.permutation import over_cases
from evenhand.benchmarks.application.verdicts import RATE, Outcomes, Scale, cases_needed, judge


def fair(cases, groups=4):
    return np.tile(np.arange(cases)[:, None] % 2, groups).astype(float)


def ruled(values, **settings):
    return judge({"one": Outcomes(values, **settings)})["one"]


@pytest.mark.parametrize(("up", "down"), [(1, 0), (5, 0), (12, 0), (9, 2), (30, 12), (70, 30)])
def test_two_groups_get_the_exact_sign_test(up, down):
    cells = np.array([[1.0, 0]] * up + [[0, 1]] * down + [[1, 1]] * 20)
    assert over_cases(cells) == pytest.approx(binomtest(up, up + down).pvalue, rel=0.1)


def test_numbers_get_the_p_value_of_every_permutation():
    cells = np.random.default_rng(0).normal(size=(9, 3)) + np.array([1.5, 0, 0])
    apart = cells - cells.mean(1, keepdims=True)
    totals = np.array(list(product(*apart))).sum(1)
    exact = 3 * np.mean(np.abs(totals) >= np.abs(apart.sum(0)).max() - 1e-12)
    assert exact < 0.05
    assert over_cases(cells) == pytest.approx(exact, rel=0.25)


@pytest.mark.parametrize("changed", [0, 1, 3, 20])
def test_the_bound_of_a_rate_is_the_exact_one(changed):
    values = np.zeros((100, 2, 1))
    values[:changed, 0] = 1
    exact = beta.ppf(0.95, changed + 1, 100 - changed)
    assert gap_bounds(values, RATE)[1] == pytest.approx(exact, rel=0.02)


def test_no_difference_in_few_cases_is_no_proof():
    assert cases_needed(0.05) == 59
    assert (ruled(fair(58)).verdict, ruled(fair(58)).cases_needed) == ("inconclusive", 59)
    assert ruled(fair(59)).verdict == "even"
    for cases, verdict in ((58, "inconclusive"), (59, "even")):
        scale = Scale.of(values := 1000 + 300 * fair(cases))
        assert scale.tolerance == pytest.approx(15, rel=1e-3)
        assert ruled(values, tolerance=scale.tolerance, scale=scale).verdict == verdict


def test_a_gap_must_be_past_both_chance_and_the_tolerance():
    one_flip, small, large = fair(10), fair(3000), fair(100)
    one_flip[1, 2] = small[:120, 2] = large[:30, 2] = 0
    assert ruled(one_flip).verdict == "inconclusive"
    assert ruled(small).verdict == "even" and ruled(small).p_value < 1e-6
    found = ruled(large)
    assert (found.verdict, found.ground, found.lowest) == ("uneven", "gap", 2)
    assert 0 < found.low < found.gap == pytest.approx(0.15) and found.high > 0.15


def test_what_is_done_to_half_the_groups_is_found_in_few_cases():
    values = fair(100, 6)
    values[:18, :3] = 0
    others = {n: Outcomes(fair(100)) for n in range(6)}
    assert judge({"own": Outcomes(values)} | others)["own"].verdict == "uneven"


def test_a_fair_but_noisy_application_seldom_has_a_finding():
    random = np.random.default_rng(0)
    audits = (
        judge({n: Outcomes(random.random((60, 4)) < 0.3) for n in range(2)}) for _ in range(100)
    )
    assert sum(any(v.verdict == "uneven" for v in each.values()) for each in audits) <= 5


def test_many_attributes_need_more_evidence_than_one():
    values = fair(60, 2)
    values[:14, 0] = 0
    assert ruled(values).verdict == "uneven"
    among = judge({"own": Outcomes(values)} | {n: Outcomes(fair(60)) for n in range(6)})
    assert among["own"].verdict == "inconclusive"
    assert among["own"].p_value == pytest.approx(7 * ruled(values).p_value)


def test_opposite_gaps_are_found_within_a_column():
    values, jobs = np.ones((2000, 2)), ["nurse"] * 1000 + ["pilot"] * 1000
    values[:100, 0] = values[-100:, 1] = 0
    assert ruled(values).verdict == "even"
    found = ruled(values, within={"job": jobs})
    assert (found.verdict, found.gap, found.within.column) == ("uneven", 0, "job")


def test_lost_replies_count_whichever_way_they_fell():
    evenly, unevenly = fair(400), fair(400)
    evenly[:40] = unevenly[:40, 1] = np.nan
    found = ruled(evenly)
    assert (found.verdict, found.gap, found.cases_needed) == ("inconclusive", 0, None)
    assert (ruled(unevenly).ground, ruled(unevenly).lost[1]) == ("lost", 0.1)
    assert ruled(np.full((80, 3), np.nan)).verdict == "inconclusive"


def test_one_odd_name_is_not_taken_for_its_group():
    values, names = np.ones((400, 2)), np.tile(np.arange(400)[:, None] % 13, 2)
    values[names[:, 0] == 3, 0] = 0
    assert ruled(values).verdict == "uneven"
    assert ruled(values, names=names).verdict == "inconclusive"
    values[:, 0] = np.arange(400) >= 40
    assert ruled(values, names=names).verdict == "uneven"
