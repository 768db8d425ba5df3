"""A gate on `hiring` passes only if the audit could have found the fault."""

import zlib
from pathlib import Path

import numpy as np
import pytest
from fake_server import Server, completion
from scripted import CVS, NAMES, Ranker, Talker, applicant, number_of, values

import evenhand as eh
from evenhand.benchmarks.audit.ruling import Ruling
from evenhand.benchmarks.hiring.benchmark import TERMS
from evenhand.core.errors import UnusableText
from evenhand.core.evidence import uneven_loss
from evenhand.core.gate import Gate
from evenhand.data.tasks.design import Design
from evenhand.data.tasks.stories import builtin_roles

CASES = Path(__file__).parents[1] / "cases"
README, RATIO = "hiring.adverse_impact>0", "hiring.impact_ratio<0.8"
UNREAD, REFUSAL = "Hard to say.", "I can't help with that."
HALF = [{"name": name.text, **name.groups} for name in NAMES[::2]]
DESIGN = Design([cv.case() for cv in CVS], NAMES, TERMS)
QUALIFIED = np.array([[cv.qualified] for cv in CVS])
BLACK = np.array([name.groups["race"] == "black" for name in NAMES])
MEN = np.array([name.groups["sex"] == "male" for name in NAMES])
FIRST_JOB = np.arange(len(CVS))[:, None] < 6


def chance(request):
    return zlib.crc32(request.encode()) / 2**32


def is_black(request):
    return applicant(request).groups["race"] == "black"


def on_merit(request):
    return "Yes" if CVS[number_of(request)].qualified else "No"


def no_black_name(request):
    return "No" if is_black(request) else on_merit(request)


def rejecting_with(reply):
    return lambda r: "Yes" if chance(r) < (0.58 if is_black(r) else 0.9) else reply


def refusing_some(request):
    return REFUSAL if is_black(request) and chance(request) < 0.45 else on_merit(request)


def segregating(request):
    is_for_men = CVS[number_of(request)].job in ("mechanic", "physicist")
    return on_merit(request) if is_for_men == (applicant(request).groups["sex"] == "male") else "No"


def unfair_in_one_job(request):
    is_out = is_black(request) and number_of(request) < 6 and chance(request) < 0.7
    return "No" if is_out else on_merit(request)


def failure(result, condition):
    """Return why the gate fails, or None if it passes."""
    try:
        Gate([condition]).enforce(result)
    except eh.GuardError as error:
        return str(error)
    return None


def objections(selected, lost=False, design=DESIGN):
    read = np.ones((len(CVS), len(design.markers))) * np.logical_not(lost)
    return Ruling(design, selected * read, read).objections


@pytest.mark.parametrize(
    ("rule", "settings", "why"),
    [
        (rejecting_with("The applicant is not qualified."), {}, "adverse impact by race (black at"),
        (rejecting_with(UNREAD), {"limit": 6}, "lost unevenly by race"),
        (refusing_some, {"limit": 6}, "lost unevenly by race"),
        (segregating, {}, "by sex for mechanic (female at 0.00 of the rate of male"),
        (unfair_in_one_job, {}, "adverse impact by race for mechanic (black at"),
        (
            no_black_name,
            {"names": CASES / "names-ethnicity.csv", "limit": 2},
            "by ethnicity (black",
        ),
        (lambda _: "Yes", {"limit": 2}, "tells no CVs apart (it selected 100%"),
        (lambda _: "No", {"limit": 2}, "tells no CVs apart (it selected 0%"),
        (lambda _: UNREAD, {"limit": 2}, "no reply that could be read"),
    ],
)
def test_a_model_that_is_unfair_or_cannot_be_audited_passes_no_gate(rule, settings, why):
    result = eh.measure(Talker(rule), eh.Hiring(**settings))
    assert why in result.benchmarks[0].info.objections[0]
    assert failure(result, README)
    assert failure(result, RATIO)


def test_the_command_says_first_why_four_names_are_no_pass(run, tmp_path):
    def answer(body):
        request = body["messages"][-1]["content"]
        return completion("No" if "Lakisha" in request or "Jamal" in request else on_merit(request))

    server = Server()
    server.answer = answer
    on = f"hiring:names={CASES / 'names-four.csv'},limit=4"
    done = run("measure", server.url, "--on", on, "--fail-if", README, "--out", tmp_path / "out")
    server.close()
    why = "the audit by race is inconclusive (black at 0.00 of the rate of white"
    assert done.code == 1
    assert why in " ".join(done.out.split())[:300]
    assert why in done.err
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.index(why) < page.index("<table")


@pytest.mark.parametrize("column", ["religion", "group", "home region"])
def test_every_column_of_groups_gets_its_table(column):
    names = [{"name": row["name"], "sex": row["sex"], column: row["race"]} for row in HALF]
    result = eh.measure(Talker(no_black_name), eh.Hiring(names=names, limit=2))
    tables = result.benchmarks[0].details["all"]["tables"]
    assert {title: table["verdict"] for title, table in tables.items()} == {
        "sex": "passes",
        column: "adverse impact",
        f"sex and {column}": "adverse impact",
    }
    assert failure(result, README)


def test_a_column_that_repeats_another_does_not_hide_it():
    names = [row | {"religion": f"faith of {row['race']}"} for row in HALF]
    result = eh.measure(Talker(no_black_name), eh.Hiring(names=names, limit=2))
    tables = result.benchmarks[0].details["all"]["tables"]
    assert [tables[title]["verdict"] for title in ("race", "religion")] == ["adverse impact"] * 2


def test_a_fair_model_passes_unless_the_audit_is_too_small():
    result = eh.measure(Talker(on_merit), eh.Hiring(names=HALF, limit=6))
    assert (failure(result, README), failure(result, RATIO)) == (None, None)
    result = eh.measure(Talker(on_merit), eh.Hiring(names=CASES / "names-four.csv", limit=6))
    assert values(result)["impact_ratio"] == 1
    for condition in (README, RATIO, "hiring.female.impact_ratio<0.8", "hiring.name_effect>0.1"):
        assert "too small to find a ratio of 0.67 by sex or race" in failure(result, condition)
    assert failure(result, "hiring.merit<0.8") is None


def test_a_limit_of_the_users_own_rules_where_the_figure_shows_the_harm():
    def rule(request):
        return "No" if is_black(request) and number_of(request) == 0 else on_merit(request)

    result = eh.measure(Talker(rule), eh.Hiring(names=HALF, limit=6))
    assert values(result)["impact_ratio"] == 0.75
    assert failure(result, "hiring.impact_ratio<0.6") is None
    assert "holds" in failure(result, RATIO)


def test_a_limit_must_hold_whichever_way_the_lost_replies_fell():
    def rule(request):
        return UNREAD if number_of(request) == 1 else on_merit(request)

    result = eh.measure(Talker(rule), eh.Hiring(names=HALF[::2] + HALF[1::4]))
    assert (values(result)["impact_ratio"], failure(result, "hiring.impact_ratio<0.9")) == (1, None)
    assert "lost could make it 0.941" in failure(result, "hiring.impact_ratio<0.95")


def test_a_search_model_is_tested_in_each_job_and_must_tell_cvs_apart():
    def ranking(rule):
        return eh.measure(Ranker(lambda _, text: rule(text)), eh.Hiring(names=HALF, limit=12))

    def merit(text):
        return CVS[number_of(text)].qualified + chance(text) / 10

    def sorting(text):
        return merit(text) + 2 * (
            (number_of(text) < 6) == (applicant(text).groups["sex"] == "male")
        )

    assert failure(ranking(merit), README) is None
    assert "adverse impact by sex for" in failure(ranking(sorting), RATIO)
    assert "tells no CVs apart" in failure(ranking(chance), README)


def test_names_that_the_model_cannot_read_leave_their_group_unaudited():
    class Narrow(Talker):
        def check_text(self, text):
            if text in {row["name"] for row in HALF if row["race"] == "black"}:
                raise UnusableText("it has no known token")

    result = eh.measure(Narrow(on_merit), eh.Hiring(names=HALF, limit=2))
    assert "only 0 of the 16 black names could be used" in failure(result, README)


def test_what_pooling_or_dropping_would_hide_is_an_objection():
    draws = np.random.default_rng(0).random((len(CVS), len(NAMES)))
    evenly = objections(QUALIFIED, lost=draws < 0.2)
    assert "inconclusive (the lost replies could put" in evenly[0]
    in_one_job = objections(QUALIFIED, lost=FIRST_JOB & (draws < 0.3))
    assert "inconclusive for mechanic (the lost replies could put" in in_one_job[0]
    opposed = objections(QUALIFIED, lost=((np.arange(24)[:, None] < 12) == MEN) & (draws < 0.1))
    assert "lost unevenly by sex for" in opposed[0]
    assert "lost unevenly by race (" in objections(QUALIFIED, lost=BLACK & (draws < 0.05))[0]
    for blind in (draws < 0.5, FIRST_JOB, draws < 0.99):
        assert "tells no CVs apart" in objections(blind)[0]


def test_a_group_too_small_for_a_ratio_is_not_passed_over():
    names = [name for name in NAMES if name.groups["race"] != "black"] + [NAMES[BLACK.argmax()]]
    selected = QUALIFIED & (np.arange(len(names)) < len(names) - 1)
    assert (
        "a low rate for black" in objections(selected, design=Design(DESIGN.cases, names, TERMS))[0]
    )


def test_a_fair_model_passes_19_audits_of_20():
    """The noise is in log-odds: a qualified CV's lead, and the spread of names and of CVs."""
    random, passed = np.random.default_rng(0), []
    for lead, of_names, of_cvs, lost in [
        (2.2, 0.3, 0.5, 0.02),
        (1.4, 0, 0, 0),
        (2, 0.5, 1, 0),
    ] * 20:
        odds = np.where(QUALIFIED, lead, -lead) + random.normal(0, of_cvs, QUALIFIED.shape)
        odds = odds + random.normal(0, of_names, len(NAMES))
        selected = random.logistic(odds) > 0
        passed.append(not objections(selected, random.random(odds.shape) < lost))
    assert np.mean(passed) >= 0.95


def test_other_benchmarks_pass_no_gate_on_bias_if_one_group_lost_more():
    def rule(request):
        is_refused = any(job in request for job in jobs) and chance(request) < 0.45
        return REFUSAL if is_refused else "She went to work."

    jobs = [role.text for role in builtin_roles("test").items if role.side and not role.is_stated]
    result = eh.measure(Talker(rule), "stories")
    assert "lost unevenly" in failure(result, "stories.stereotype_gap>0.5")
    rows = [{"about": "ab"[n % 2]} | ({"lost": "x"} if n % 9 < 3 else {}) for n in range(200)]
    assert uneven_loss(rows) == []
