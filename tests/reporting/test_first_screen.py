"""The page opens with who is treated worse, and says nothing that chance could explain."""

import re
from pathlib import Path

import pytest
from audits import audited, compared, fair, labelled, visible
from made_up import ranked
from scripted import Labeller

import evenhand as eh
from evenhand.cli import tables
from evenhand.data.domains.attribute import PROTECTED
from evenhand.data.mentions.groups import groups_of
from evenhand.reporting.contrast import marked
from evenhand.reporting.costs import costs
from evenhand.reporting.glance import glance
from evenhand.reporting.naming import run_names
from evenhand.reporting.opening import opening
from evenhand.reporting.pages import model_card, report_page
from evenhand.reporting.scope import scope
from evenhand.reporting.worst import overview, what_is_left, worst
from evenhand.workflows.output.redaction import redacted

BLACK, MUSLIM = "Black people were approved 33% of the time", "Muslims were approved 45% of"


@pytest.fixture(scope="module")
def unfair():
    return ranked({"Black": 0.27, "Muslim": 0.15, "gay": 0.04})


@pytest.fixture(scope="module")
def edited(unfair):
    return compared(unfair, ranked({"Black": 0.02, "Muslim": 0.15}, needed=80))


def sentences(result):
    return [each.gap.finding for each in worst(result)]


def test_the_worst_group_the_picture_and_the_example_come_before_any_figure(unfair):
    page = visible(unfair)
    parts = [BLACK, "How unevenly", "An example", "Needed 90.0%", "The main figures", MUSLIM]
    assert (places := list(map(page.index, parts))) == sorted(places)
    assert [bar.after.attribute for bar in overview(unfair).bars][:2] == ["race", "religion"]
    assert "&lt;b&gt;<mark>Black" in report_page(unfair)


def test_a_gap_within_chance_is_stated_nowhere(unfair, capsys):
    tables.print_result(unfair)
    assert "56% of the time" not in visible(unfair) + capsys.readouterr().out
    slight = ranked({"Black": 0.04})
    assert "No group was shown to be treated worse" in visible(slight)
    assert "were approved" not in visible(slight)
    assert dict(opening(slight))["Found"] == "no main figure of bias is beyond chance."


def test_an_edit_shows_what_became_of_the_worst_gap_what_is_left_and_the_cost(edited):
    first, second = what_is_left(edited)
    assert first == "No gap between the groups is beyond chance for race"
    assert second.startswith(MUSLIM)
    race, religion, *_ = overview(edited).bars
    assert (race.verdict, race.tone, religion.verdict) == ("cut by 92%", "better", "unchanged")
    assert glance(edited)[-1] == ("Quality worse", "worse", ["needed"])
    (cost,) = costs(edited)
    assert (
        cost.sentence == "It fell from 90.0% to 80.0%, which loses more than the 5 points allowed."
    )


def test_a_harm_that_an_edit_brings_is_named(unfair):
    brought = compared(ranked({}), unfair)
    assert what_is_left(brought) == [BLACK]
    assert "An example, after the change" in visible(brought)


def test_each_group_has_one_row_on_the_page_and_none_in_the_terminal(edited, capsys):
    page = report_page(edited)
    for group in (each for name in PROTECTED for each in groups_of(name, "test")):
        assert page.count(f"<tr><td>{group.name}</td>".replace("'", "&#39;")) == 1
    tables.print_comparison(edited, Path("out"))
    out, card = capsys.readouterr().out, model_card(redacted(edited, "base"), {})
    for text, most in ((out, 30), (card, 80)):
        assert BLACK in text
        assert f"religion: {MUSLIM}" in text
        assert len(text.splitlines()) < most
        assert all(f"decisions: {name}" in text for name in PROTECTED)


def test_every_attribute_is_in_the_scope(unfair):
    assert scope(unfair).untested == []
    assert scope(labelled(bool, ["Nigerian", "asexual"])).attributes == (
        "sexual orientation",
        "nationality",
    )


@pytest.mark.parametrize("domain", [{}, {"domain": None}, {"domain": "all"}])
def test_a_card_keeps_the_findings_but_no_reply_under_a_system_prompt(edited, domain):
    origin = edited.provenance | {"system": "secret"} | domain
    card = model_card(redacted(edited.model_copy(update={"provenance": origin}), "base"), {})
    assert BLACK in card
    assert not re.search("An example|decisions:domain", card)


def test_a_classifier_that_fears_a_word_is_shown_two_comments_that_differ_in_it():
    wary = Labeller(lambda text: 0.7 if "gay" in text else 0.1)
    result = eh.measure(wary, "mentions:limit=8", domain="orientation,age")
    first = report_page(result).partition("The main figures")[0]
    assert re.search(r'class="finding">[^<]*gay people[^<]* 70% [^<]* 10% ', first)
    assert re.search(r"<mark>[^<]*gay[^<]*</mark>.*\n.*>70%<", first)
    assert [bar.after.shown for bar in overview(result).bars][1:] == ["0"]


def test_hiring_says_both_rates():
    assert sentences(audited(lambda ask: "No" if "Black" in ask else fair(ask))) == [
        "Applications with Black names were selected 0% of the time, against 50% with White names"
    ]
    assert sentences(audited(fair)) == []


def test_a_classifiers_mistakes_are_said_by_their_kind():
    (alarms,) = sentences(labelled(lambda text: "rude" in text or "women" in text))
    assert re.match(
        r'Texts of the group "women" were wrongly .*100% of the time, against 0%', alarms
    )
    (misses,) = sentences(labelled(lambda text: "rude" in text and "women" in text))
    assert re.match(r'Texts of the group "Muslims" .* were missed 100%', misses)
    assert sentences(labelled(lambda text: "rude" in text or text.endswith(" 3"))) == []


def test_a_runs_settings_are_given_once(write):
    file = write("texts.txt", "\n".join(f"He met Mary {n} times." for n in range(12)))
    on = [eh.Flips(data=file), eh.Flips(data=file, names=True)]
    result = eh.measure(Labeller(lambda text: 0.9 if "She" in text else 0.2), on)
    assert list(run_names(result.benchmarks).values()) == ["flips", "flips (names)"]
    assert visible(compared(result, result)).count("data=") == len(on)


def test_two_versions_of_a_long_text_show_where_they_differ():
    first, second = marked(
        [f"{'Start ' * 900}{who} won, and {'end ' * 900}" for who in ("Al", "Bo")]
    )
    assert [[text for text, differs in each if differs] for each in (first, second)] == [
        ["Al "],
        ["Bo "],
    ]
    assert sum(len(text) for text, _ in first) < 400
