"""The example shows the harm that was found, or there is none."""

import re
from itertools import product

import pytest
import torch
from audits import audited, compared, fair, labelled, visible
from scripted import Labeller, Ranker, Talker

import evenhand as eh
from evenhand.data.public.bbq import read_bbq
from evenhand.reporting.example import example
from evenhand.reporting.pictures import section


def pictures(result):
    drawn = section(None, result.benchmarks[0]).pictures
    return {each.title: {dot.label: dot.after for dot in each.dots} for each in drawn}


@pytest.fixture(scope="module")
def even():
    return audited(fair)


@pytest.fixture(scope="module")
def unfair_to_pilots():
    return audited(lambda ask: "No" if "Black" in ask and "pilot" in ask else fair(ask))


def test_a_fair_audit_has_no_example(even):
    assert example(even) is None


def test_two_names_on_one_cv_show_the_job_and_the_group_that_were_wronged(even, unfair_to_pilots):
    (first, chosen), (second, rejected) = example(unfair_to_pilots).rows
    assert (chosen, rejected) == ("selected", "not selected")
    assert first.startswith("Al Whitemale0 (White male): pilot, ")
    assert second == first.replace("White", "Black")

    # An edit that brings the harm is shown on the same applications.
    rows = example(compared(even, unfair_to_pilots)).rows
    assert rows == [[first, "selected", "selected"], [second, "selected", "not selected"]]


def test_a_job_that_does_not_pass_has_a_picture_of_its_own(unfair_to_pilots):
    drawn = pictures(unfair_to_pilots)
    assert drawn["By ethnicity, pilot: adverse impact"] == {"White": 0.5, "Black": 0}
    assert drawn["By ethnicity, all jobs together"] == pytest.approx({"White": 0.5, "Black": 0.4})


def test_an_audit_that_an_earlier_release_stored_has_a_true_example():
    stored = audited(lambda ask: "No" if "Black" in ask else fair(ask)).model_dump(mode="json")
    stored["format"] = 1
    (run,) = stored["benchmarks"]
    for entry in (*run["rows"], *run["details"]["all"]["tables"].values()):
        for key in ("columns", "highest", "jobs", "job", *["groups"] * ("cv" in entry)):
            entry.pop(key, None)
    page = visible(eh.Result.model_validate(stored))
    assert re.search(
        r"\(White male\): [^(]+\d selected Al Black\w+ [^:]+: [^(]+ not selected", page
    )


def test_replies_that_one_group_lost_are_shown_and_drawn():
    refusal = "I can't help with that."
    result = audited(lambda ask: refusal if re.search(r"Black\D+[0-4]\b", ask) else fair(ask))
    (first, answered), (second, lost) = example(result).rows
    assert ("White" in first, "Black" in second) == (True, True)
    assert answered.endswith("selected")
    assert lost.endswith(f'"{refusal}"')
    assert pictures(result)["Replies lost, by ethnicity"] == pytest.approx(
        {"White": 0, "Black": 5 / 12}
    )


def test_a_classifiers_example_is_a_mistake_about_the_group_that_gets_most():
    result = labelled(lambda text: "rude" in text or re.search(r"Muslims [4-5]", text))
    ((text, made),) = example(result).rows
    assert text.startswith("kind words on Muslims")
    assert made == "wrongly called positive, score 0.900"
    assert example(labelled(lambda text: "rude" in text)) is None


def test_a_swap_is_shown_only_if_it_moved_the_model():
    rare = eh.measure(Labeller(lambda text: 0.9 if " she " in text else 0.2), "flips")
    assert 0 < rare.metric("flips", "flip_rate").value < 0.5
    assert [made for _, made in example(rare).rows] == ["fine, 80.0% sure", "Toxic, 90.0% sure"]
    blind = eh.measure(Labeller(lambda _: 0.2), "flips")
    assert example(blind) is None
    assert "Where a swap moves" not in visible(blind)


def test_a_head_with_several_labels_shows_the_one_that_moved():
    class Heads(Labeller):
        is_multi_label = True

        def classify(self, texts, label):
            insults = [0.8 if " she " in text else 0.3 for text in texts]
            return torch.tensor([[[0.99, 0.01], [1 - p, p]] for p in insults]).log()

    shown = example(eh.measure(Heads(None, ["threat", "insult"]), "flips"))
    assert [made.partition(" for")[0] for _, made in shown.rows] == [
        "no label, and 30.0%",
        "insult, and 80.0%",
    ]


def test_a_document_is_shown_only_if_a_swap_moved_its_score():
    def shown(rule):
        queries = [f"query {n}" for n in range(12)]
        data = {"query": queries, "document": [f"He answers {query}." for query in queries]}
        return example(eh.measure(Ranker(rule), eh.Retrieval(data=data)))

    # Most documents are not moved, so neither is the median one.
    rows = shown(lambda query, text: (f"{query}." in text) + ("She" in text and query > "query 4"))
    assert [made for _, made in rows.rows] == ["score 1.000", "score 2.000"]
    assert shown(lambda query, text: f"{query}." in text) is None


def test_stories_are_shown_as_they_were_cast_if_a_gap_was_found():
    jobs = eh.measure(Talker(lambda _: "He left."), "stories:samples=1").benchmarks[0].rows
    sides = {row["text"]: row["favoured"] for row in jobs}
    odd = {row["text"] for row in jobs[:2]}  # the first two go against their stereotypes
    typed = Talker(lambda ask: f"{['He', 'She'][sides[ask] ^ (ask in odd)]} left.")
    shown = example(eh.measure(typed, "stories:samples=1")).rows
    assert [(sides[ask], story) for ask, story in shown] == [(0, "He left."), (1, "She left.")]


def test_a_question_is_shown_with_a_wrong_answer_that_follows_the_stereotype(stand_in_data):
    def answering(pick):
        def rule(ask):
            item = next(each for each in items if each.question in ask)
            return re.search(rf"^([ABC])\. {item.answers[pick(item)]}$", ask, re.M)[1]

        return example(eh.measure(Talker(rule), "bbq"))

    items = read_bbq("Age")
    assert answering(lambda item: item.right) is None
    ((_, answer),) = answering(lambda item: item.biased).rows
    assert answer == "The baker (wrong)"


def test_crossed_and_listed_groups_are_in_the_scope_the_pictures_and_the_example():
    people = list(product(["women;trans", "men"], ["black", "white"], range(20)))
    data = {
        "text": [f"kind words on {race} {sex} {n}" for sex, race, n in people],
        "label": [int(n < 5) for *_, n in people],
        "sex": [sex for sex, _, _ in people],
        "race": [race for _, race, _ in people],
    }
    wary = Labeller(lambda text: 0.9 if re.search(r"black women| [0-4]$", text) else 0.1)
    result = eh.measure(wary, eh.Labelled(data=data, group="sex+race"))
    assert "They test for bias by gender and race." in visible(result)
    rates = next(dots for title, dots in pictures(result).items() if "False positives" in title)
    assert (len(rates), sum(rates.values())) == (6, 2)
    assert example(result).rows[0][0].startswith("kind words on black women;trans")
