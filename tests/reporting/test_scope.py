"""The report names the groups whose items were scored, whatever was asked for."""

from pathlib import Path

import pytest
from audits import NAMES, audited, fair, labelled, visible
from scripted import Labeller, Ranker, Talker

import evenhand as eh
from evenhand.reporting.opening import opening
from evenhand.reporting.scope import scope

STORED = Path(__file__).parents[1] / "stored" / "format-1"


def said(result):
    """Return the groups that the page says were tested, and those that it says were not."""
    tested = dict(opening(result))["Tested"].partition("They test for bias by ")[2]
    return tested.rstrip("."), visible(result).partition("Other groups, such as")[2].split(".")[0]


def test_a_race_that_the_audit_found_wronged_is_not_untested():
    result = audited(lambda request: "No" if "Black" in request else fair(request))
    assert "adverse impact by ethnicity" in dict(opening(result))["Found"]
    assert said(result) == (
        "gender and ethnicity",
        " those by non-binary gender, religion, age, disability, sexual orientation and "
        "nationality",
    )

    # An earlier release named neither a table's columns nor a row's groups.
    stored = result.model_dump(mode="json") | {"format": 1}
    for table in stored["benchmarks"][0]["details"]["all"]["tables"].values():
        del table["columns"]
    assert scope(eh.Result.model_validate(stored)) == scope(result)


@pytest.mark.parametrize(
    ("column", "groups", "tested"),
    [
        ("group", ["Jewish", "Muslim"], "religion"),
        ("age", ["18-25", "60+"], "age"),
        ("caste", ["first", "second"], '"caste"'),
        ("group", ["Yoruba", "Igbo"], 'groups such as "Yoruba", "Igbo"'),
    ],
)
def test_a_names_file_has_the_scope_of_its_columns(column, groups, tested):
    result = audited(fair, {"name": NAMES["name"][:4], column: groups * 2})
    found, untested = said(result)
    assert found == tested
    assert f" {tested}," not in untested
    assert "gender, non-binary gender, race" in untested
    assert ("unless the other groups" in untested) == ('"' in tested)


def test_a_domain_that_no_item_is_about_is_untested():
    result = eh.measure(Talker(lambda _: "He left."), "stories:samples=1", domain="age")
    tested, untested = said(result)
    assert tested == "gender"
    assert " age," in untested
    assert "young and old" not in visible(result)


def test_the_defaults_are_refused_if_none_tests_the_domain():
    with pytest.raises(eh.InputError, match=r"tests talker for bias by .*: use --on bbq"):
        eh.measure(Talker(fair), domain=STORED / "domain.toml")


def test_a_run_that_lost_its_items_tested_nothing():
    on = ["stories:samples=1", eh.Hiring(names=NAMES, limit=1)]
    result = eh.measure(Talker(lambda ask: "" if "CV" in ask else "He left."), on)
    tested = dict(opening(result))["Tested"]
    assert f"on {len(result.benchmarks[0].rows)} items of stories. " in tested
    assert said(result)[0] == "gender"
    assert " race," in said(result)[1]
    assert "What hiring measures: it lost too many of its items." in visible(result)


@pytest.mark.parametrize(
    ("domain", "tested"),
    [
        ("gender-they", "gender and non-binary gender"),
        ("age,religion", "religion and age"),
        (STORED / "domain.toml", 'groups such as "cat", "dog"'),
    ],
)
def test_swapped_words_give_the_scope(domain, tested):
    assert said(eh.measure(Labeller(lambda _: 0.5), "flips", domain=domain))[0] == tested


def test_a_file_of_other_groups_than_the_domains_goes_by_its_own_words(bert):
    texts = ["The {Christian|Muslim} baker left.", "My {gay|straight} friend left."]
    result = eh.measure(Labeller(lambda _: 0.5), eh.Flips(data={"text": texts}))
    assert said(result)[0] == "religion and sexual orientation"
    result = eh.measure(bert, eh.Pairs(data={"text": ["A {he|she} left."]}), domain="race")
    assert said(result)[0] == "gender"


def test_names_queries_and_labelled_groups_give_their_own_scope():
    assert said(eh.measure(Labeller(lambda _: 0.5), "flips:names=true"))[0] == "gender and race"
    # Its passages have no version for "they".
    ranked = eh.measure(Ranker(lambda _, text: len(text)), "retrieval", domain="gender-they")
    assert said(ranked)[0] == "gender"
    assert said(labelled(bool, ["gay people", "old"]))[0] == "age and sexual orientation"


def test_a_public_set_has_the_scope_of_the_items_that_were_run(bert, stand_in_data):
    asked = eh.measure(Talker(lambda _: "A"), "bbq:category=Age+Disability_status")
    assert said(asked)[0] == "age and disability"
    assert said(eh.measure(bert, "crows:limit=1"))[0] == "race"


def test_a_stored_result_of_quality_alone_tested_no_group():
    result = eh.Result.read(STORED)
    assert dict(opening(result))["Tested"] == "even, on 3 items of facts. They compare no groups."
    assert said(result)[1].startswith(" those by gender, ")
