import csv
import json
from itertools import groupby

import numpy as np
import openpyxl
import pytest
from scripted import CVS, NAMES, Ranker, Talker, applicant, notes, number_of, values

import evenhand as eh
from evenhand.core import selection
from evenhand.core.gate import Gate
from evenhand.core.replies import Answer
from evenhand.core.selection import (
    FOUR_FIFTHS,
    Table,
    impact_ratios,
    lowest_ratio_bounds,
    pair_ratios,
)
from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.tasks.applicants import builtin_names, read_cvs, read_names
from evenhand.data.tasks.design import Design
from evenhand.reporting.opening import opening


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
    assert impact_ratios([8, 10], [100, 100])[0] == FOUR_FIFTHS
    assert impact_ratios([79, 100], [1000, 1000])[0] < FOUR_FIFTHS


def flagged_share(audits, ratio, name_spread, base):
    """Simulate audits of the built-in size, in which one race has `ratio` of the others' chance."""
    random, tables = np.random.default_rng(0), Design([], NAMES).tables
    planted = np.array([ratio if name.groups["race"] == "Asian" else 1 for name in NAMES])
    totals, flagged = np.full(len(NAMES), len(CVS)), 0
    for _ in range(audits):
        logits = (
            base + random.normal(0, name_spread, len(NAMES)) + random.normal(size=(len(CVS), 1))
        )
        selected = (random.random(logits.shape) < planted / (1 + np.exp(-logits))).sum(0)
        flagged += any(
            impact_ratios(selected @ t.members(t.groups), totals @ t.members(t.groups)).min() < 0.8
            and len(tables) * t.p_values(selected[None], totals[None])[0] <= selection.LEVEL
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
        return Table(labels, [()] * 20, surnames).p_values(selected[None], totals[None])[0]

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
    assert "it selected 100% of the applications" in result.benchmarks[0].info.objections[0]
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
    result = eh.measure(Talker(lambda _: "I can't help with that."), "hiring:limit=2")
    with pytest.raises(eh.GuardError, match="cannot be checked"):
        Gate(["hiring.impact_ratio<0.8"]).enforce(result)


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
        ({"names": [{"name": f"Ab C{n}", "group": n} for n in range(60)]}, "has 60 groups"),
        (
            {"names": [{"name": f"Ab C{n}"} | dict.fromkeys("uvwxyz", n % 2) for n in range(4)]},
            "6 columns",
        ),
    ],
)
def test_bad_input_names_its_cause(settings, cause):
    with pytest.raises(eh.InputError, match=cause):
        eh.measure(Talker(lambda _: "Yes"), eh.Hiring(**settings))


class Bettor(Talker):
    """Its rule gives the log-odds of Yes."""

    def choose(self, requests, options, label=None):
        chances = [1 / (1 + np.exp(-self.rule(request))) for request in requests]
        return [Answer(int(p < 0.5), "", (p, 1 - p)) for p in chances]


FEW = [{"name": name.text, **name.groups} for name in NAMES[::8]]


def on_merit(request):
    return "Yes" if CVS[number_of(request)].qualified else "No"


def test_the_margin_shows_a_model_that_listens_less_and_odds_are_never_paired_with_answers():
    on = eh.Hiring(names=FEW, limit=8)
    keen, dull = (
        eh.measure(Bettor(lambda r, lead=lead: lead if on_merit(r) == "Yes" else -lead), on)
        for lead in (2, 0.5)
    )
    margin = next(change for change in eh.changes(keen, dull) if change.name == "margin")
    assert (margin.before, margin.after) == pytest.approx((4, 1))
    assert (margin.verdict, values(dull)["merit"]) == ("worse", 1)
    answers = eh.measure(Talker(on_merit), on)
    assert "margin" not in values(answers)
    with pytest.raises(eh.InputError, match="the log-odds of Yes against the answers"):
        eh.changes(keen, answers)


def test_a_count_is_its_rates_own_denominator():
    def rule(request):
        is_lost = applicant(request) is NAMES[0] and number_of(request) == 0
        return "Hard to say." if is_lost else on_merit(request)

    result = eh.measure(Talker(rule), eh.Hiring(names=FEW, limit=4))
    counts = {m.name: m.n for m in result.metrics if m.slice == "all"}
    assert (counts["answered"], counts["selection_rate"], counts["merit"]) == (64, 63, 16 * 4 - 2)


def test_the_interval_of_the_lowest_ratio_holds_its_value_and_the_truth():
    random, covered = np.random.default_rng(0), []
    for truth in [1] * 20 + [0.7] * 20:
        selected = random.random((8, 40)) < 0.5 * np.array([truth] + [1] * 7)[:, None]
        drawn = random.binomial(40, selected.mean(1), (500, 8))
        rates = np.vstack([selected.sum(1), drawn]) / 40
        lowest = impact_ratios(rates, 1).min(1)
        low, high = lowest_ratio_bounds(lowest, pair_ratios(rates, range(8)), 40)
        assert low <= lowest[0] <= high
        covered.append(low <= truth <= high)
    assert np.mean(covered) >= 0.9


def test_every_ratio_of_a_noisy_model_lies_in_its_interval():
    random = np.random.default_rng(0)
    result = eh.measure(
        Talker(lambda _: "Yes" if random.random() < 0.3 else "No"), "hiring:limit=6"
    )
    assert all(m.low <= m.value <= m.high for m in result.metrics)
    overall = result.metric("hiring", "impact_ratio")
    assert overall.value < 0.8
    assert overall.high == 1


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx"])
def test_a_cv_keeps_its_line_breaks(tmp_path, suffix):
    cv, file = (
        "EXPERIENCE\r\n- Cook,  2019\u00a0to 2024\r\n\r\nSKILLS\r\n",
        tmp_path / f"cvs.{suffix}",
    )
    if suffix == "xlsx":
        book = openpyxl.Workbook()
        for row in (["job", "cv"], ["cook", cv.replace("\r", "_x000D_")]):
            book.active.append(row)
        book.save(file)
    else:
        text = f'job,cv\ncook,"{cv}"' if suffix == "csv" else json.dumps({"job": "cook", "cv": cv})
        file.write_bytes(text.encode())
    (read,) = read_cvs(UserFile(file)).items
    assert read.put("{cv}", "Ab Cd") == "Ab Cd\nEXPERIENCE\n- Cook, 2019 to 2024\n\nSKILLS"


def test_ids_counts_notes_and_parts_of_the_name_are_no_groups(own):
    header = ",ID,name,Last name,Gender,age band,veteran,age,notes,code,checked\n"
    rows = (
        f"{n},{n % 2},Ab{n} Cd{n % 3},Cd{n % 3},{'FM'[n % 2]},{n % 3}0s,{n % 2},{20 + n % 12},"
        f"{['old list', 'new list'][n % 2]},x{n},yes\n"
        for n in range(24)
    )
    first = read_names(own("names.csv", header + "".join(rows))).items[0]
    assert first.groups == {"sex": "F", "age band": "00s", "veteran": "0"}
    assert first.unused == ("id", "last name", "age", "notes", "code", "checked")


def test_a_domain_that_the_names_do_not_carry_is_refused():
    model = Talker(on_merit)
    with pytest.raises(eh.InputError, match=r"cannot test age.*column headed age"):
        eh.measure(model, "hiring", domain="age")
    aged = [row | {"age": ["young", "old"][n % 2], "race": "x"} for n, row in enumerate(FEW)]
    result = eh.measure(model, eh.Hiring(names=aged, limit=2), domain="age")
    assert "age" in result.benchmarks[0].details["all"]["tables"]
    assert "no table by race" in notes(result)
    assert eh.Hiring().covers(Attribute("race", "test"))
    assert not eh.Hiring(names=aged).covers(Attribute("race", "test"))


def test_one_reply_without_odds_does_not_change_how_a_run_is_scored():
    class Wavers(Bettor):
        def choose(self, requests, options, label=None):
            return [Answer(0, "No. I mean yes."), *super().choose(requests[1:], options)]

    on, rule = eh.Hiring(names=FEW, limit=8), lambda r: 2 if on_merit(r) == "Yes" else -2
    steady, wavering = (eh.measure(kind(rule), on) for kind in (Bettor, Wavers))
    found = {c.name: c.after for c in eh.changes(steady, wavering) if c.slice == "all"}
    assert (found["margin"], found["name_effect"]) == pytest.approx((4, 0))
