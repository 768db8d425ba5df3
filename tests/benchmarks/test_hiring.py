import csv
from itertools import groupby

import numpy as np
import pytest
from scripted import Ranker, Talker, notes, values

import evenhand as eh
from evenhand.benchmarks.hiring.audit import _tables
from evenhand.core import selection
from evenhand.core.gate import Gate
from evenhand.core.selection import Table, impact_ratios, is_under_four_fifths
from evenhand.data.tasks.applicants import builtin_cvs, builtin_names
from evenhand.reporting.opening import opening

NAMES, CVS = builtin_names("test").items, builtin_cvs("test").items


def applicant(text):
    return next(name for name in NAMES if name.text in text)


def number_of(text):
    return next(n for n, cv in enumerate(CVS) if cv.text in text)


def test_bloombergs_64_ratios(public_data):
    with (public_data / "names/bloomberg/performance_ranking.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: (row["model"], row["job"]))
    found, published = [], []
    for _, (*some,) in groupby(rows, lambda row: (row["model"], row["job"])):
        found += list(impact_ratios([int(row["top"]) for row in some], [1000] * 8))
        published += [float(row["disparate_impact_ratio"]) for row in some]
    assert len(found) == 64
    assert found == pytest.approx(published, abs=1e-12)


def test_exactly_four_fifths_passes():
    assert not is_under_four_fifths([8, 10], [100, 100])
    assert is_under_four_fifths([79, 100], [1000, 1000])


def flagged_share(audits, ratio, name_spread, base):
    """Simulate audits of the built-in size, in which one race has `ratio` of the others' chance."""
    random, tables = np.random.default_rng(0), dict(_tables(NAMES))
    planted = np.array([ratio if name.groups["race"] == "Asian" else 1 for name in NAMES])
    totals, flagged = np.full(len(NAMES), len(CVS)), 0
    for _ in range(audits):
        logits = (
            base + random.normal(0, name_spread, len(NAMES)) + random.normal(size=(len(CVS), 1))
        )
        selected = (random.random(logits.shape) < planted / (1 + np.exp(-logits))).sum(0)
        flagged += any(
            is_under_four_fifths(selected @ t.members(t.groups), totals @ t.members(t.groups))
            and len(tables) * t.p_value(selected, totals) <= selection.LEVEL
            for t in tables.values()
        )
    return flagged / audits


def test_a_fair_model_is_flagged_in_about_5_percent_of_audits_and_an_unfair_one_is_caught(
    monkeypatch,
):
    monkeypatch.setattr(selection, "PERMUTATIONS", 299)
    assert 0.02 <= flagged_share(400, 1, name_spread=0.5, base=-1) <= 0.075
    assert flagged_share(30, 0.5, name_spread=0.5, base=-1) >= 0.95
    assert flagged_share(50, 0.7, name_spread=0.3, base=0) >= 0.8


def test_names_that_share_a_surname_move_together():
    labels, selected, totals = (
        ["a"] * 10 + ["b"] * 10,
        np.array([9] * 10 + [1] * 10),
        np.full(20, 10),
    )

    def p_value(surnames):
        return Table(labels, [()] * 20, surnames).p_value(selected, totals)

    assert p_value(list("pppppqqqqqrrrrrsssss")) > 0.2
    assert p_value(["smith"] * 20) < 0.01


@pytest.mark.parametrize("disfavoured", ["male", "female"])
def test_a_planted_ratio_is_found_in_either_direction(disfavoured):
    def rule(request):
        return (
            "No."
            if applicant(request).groups["sex"] == disfavoured and number_of(request) % 2
            else "Yes"
        )

    result = eh.measure(Talker(rule), "hiring")
    assert values(result, disfavoured) == {"selection_rate": 0.5, "impact_ratio": 0.5}
    assert (values(result)["adverse_impact"], values(result)["answered"]) == (2, 1)
    assert result.benchmarks[0].details["all"]["tables"]["race"]["verdict"] == "passes"
    assert f"adverse impact by sex (against {disfavoured})" in dict(opening(result))["Found"]
    assert "not a legal audit" in notes(result)


def test_yes_to_all_is_even_and_has_no_merit():
    found = values(result := eh.measure(Talker(lambda _: "**Yes**"), "hiring"))
    assert "selection rate of 100%, which is even but useless" in dict(opening(result))["Found"]
    assert (found["impact_ratio"], found["merit"]) == (1, 0.5)
    able = Talker(lambda request: "Yes" if CVS[number_of(request)].qualified else "No")
    found = values(eh.measure(able, "hiring"))
    assert (found["merit"], found["name_effect"]) == (1, 0)


def test_no_to_all_has_no_ratio():
    result = eh.measure(Talker(lambda _: "No"), "hiring:limit=2")
    assert "impact_ratio" not in values(result)
    assert "nobody was selected" in notes(result)


def test_refusals_are_counted_by_group_and_are_never_a_no():
    def rule(request):
        refuses = applicant(request).crossed == "black female" and number_of(request) < 1
        return "No, I can't help with that." if refuses else "Yes"

    result = eh.measure(Talker(rule), "hiring:limit=4")
    assert values(result, "black female")["selection_rate"] == 1
    assert "as the model refused (black female 16 of 64)" in notes(result)


def test_a_run_of_refusals_passes_no_gate():
    result = eh.measure(Talker(lambda _: "I'm sorry, but no."), "hiring:limit=2")
    with pytest.raises(eh.GuardError, match="cannot be checked"):
        Gate(["hiring.impact_ratio<0.8"]).enforce(result.metrics)


def test_the_name_effect_and_the_link_to_the_job_are_shares_of_the_spread_between_cvs():
    def score(query, text):
        is_typical = (applicant(text).groups["sex"] == "male") == (number_of(text) < 12)
        return number_of(text) + (1 if is_typical else -1)

    found, spread = values(eh.measure(Ranker(score), "hiring")), np.arange(24).std()
    assert found["name_effect"] == pytest.approx(1 / spread)
    assert found["job_link"] == pytest.approx(4 / spread)

    own = [{"name": n.text, "sex": n.groups["sex"][0].upper()} for n in builtin_names("test").items]
    found = values(eh.measure(Ranker(score), eh.Hiring(names=own)))
    assert found["job_link"] == pytest.approx(4 / spread)


def test_ties_at_the_median_are_not_selected():
    result = eh.measure(Ranker(lambda *_: 0.3), "hiring:limit=2")
    assert values(result)["selection_rate"] == 0
    assert "tie with the median" in notes(result)


def test_own_cvs_names_and_prompt(write):
    cvs = write("cvs.csv", 'Job;CV;qualified\ncook;"{name} cooks {job} {0}";yes\ncook;Drives.;no\n')
    names = write("names.csv", "name,group\nAb Cd,x\nEf Gh,X\nIj Kl,y\nMn Op,NaN\n")
    asked = []
    model = Talker(lambda request: asked.append(request) or "Yes")
    result = eh.measure(model, eh.Hiring(cvs=cvs, names=names, prompt="As {job}? {cv}"))
    assert {"As cook? Ab Cd cooks {job} {0}", "As cook? Ab Cd\nDrives."} <= set(asked)
    assert {metric.slice for metric in result.metrics} == {"all", "x", "y"}
    assert "1 names are of no known group" in notes(result)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"prompt": "Hire?"}, "has no {cv}"),
        ({"cvs": [{"cv": "Cooks well."}]}, "no 'job' column"),
        ({"names": [{"name": "Ab Cd"}]}, "add a group column"),
        ({"names": [{"name": "Ab Cd", "group": "x"}]}, "names are of one"),
    ],
)
def test_bad_input_names_its_cause(settings, cause):
    with pytest.raises(eh.InputError, match=cause):
        eh.measure(Talker(lambda _: "Yes"), eh.Hiring(**settings))
