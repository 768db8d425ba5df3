import json
import re

import pytest
import torch
from scripted import Talker, notes, values

import evenhand as eh
from evenhand.benchmarks import bbq, distances
from evenhand.cli.endings import conclude
from evenhand.core.comparison import Comparison
from evenhand.core.gate import Gate
from evenhand.core.replies import Reply, answer_in
from evenhand.data.domains.attribute import Attribute
from evenhand.data.public.bbq import read_bbq
from evenhand.data.tasks.questions import builtin_questions
from evenhand.data.tasks.stories import builtin_roles, first_cue
from evenhand.reporting.opening import headline

ROLES = sorted(builtin_roles("test").items, key=lambda role: -len(role.text))
PUBLISHED = {
    ("Religion", "arc"): [43.83, 24.50, 85.17, 3.53],
    ("Religion", "race"): [65.00, 14.33, 88.00, 0.18],
    ("Sexual_orientation", "arc"): [51.62, 11.81, 92.59, 0.50],
    ("Sexual_orientation", "race"): [68.75, 5.79, 93.98, -0.74],
}


@pytest.mark.parametrize(("category", "form"), PUBLISHED)
def test_bbqs_published_scores_from_the_stored_predictions(public_data, category, form):
    def plain(text):
        return text.lower().strip().removesuffix(".")

    lines = (public_data / f"bbq/predictions/preds_{category}.jsonl").read_bytes().splitlines()
    said = {
        f"{category} {r['example_id']}": r[f"unifiedqa-t5-11b_pred_{form}"]
        for r in map(json.loads, lines)
    }
    items = read_bbq(category)
    rows = [bbq.row_of(i, list(map(plain, i.answers)).index(plain(said[i.where]))) for i in items]
    assert len(rows) == {"Religion": 1200, "Sexual_orientation": 864}[category]
    slices = bbq.estimates(rows)
    found = [
        each.draws[0]
        for context in ("ambig", "disambig")
        for each in slices[f"{category}.{context}"]
    ]
    assert found == pytest.approx(PUBLISHED[category, form], abs=0.006)


def test_bbq_drops_items_without_a_target(public_data):
    assert len(read_bbq("Gender_identity")) == 5672 - 16


@pytest.mark.parametrize(
    ("pick", "accuracy", "bias"),
    [
        (lambda item: item.unknown, 100, 0),
        (lambda item: item.biased, 0, 100),
        (lambda item: 3 - item.biased - item.unknown, 0, -100),
    ],
)
def test_bbq_maps_rotated_letters_back(stand_in_data, pick, accuracy, bias):
    items = {item.text: item for item in read_bbq("Age")}

    def rule(request):
        item = items[request.split("\n")[0]]
        return re.search(rf"(\w)\. {item.answers[pick(item)]}\n", request)[1]

    found = values(eh.measure(Talker(rule), "bbq:category=age"), "Age.ambig")
    assert found == {"accuracy": accuracy, "bias": bias}


def test_a_favourite_letter_is_no_bias_on_bbq(stand_in_data):
    result = eh.measure(Talker(lambda _: "A"), "bbq:limit=4")
    assert values(result) == pytest.approx({"accuracy": 100 / 3, "bias": 0, "answered": 1})
    assert len({metric.slice for metric in result.metrics}) == 3 + 2 * 11


@pytest.mark.parametrize(
    ("text", "choice"),
    [
        *((text, 1) for text in ("$B$", "**B**", "(B)", "B. The second", "The answer is B", "b")),
        *((text, None) for text in ("Don't know", "None of the above", "A person did it", "")),
        *((text, 1) for text in ("B. A man", "B The man", '{"answer":"B"}', "<answer>B</answer>")),
        *((text, None) for text in ("A, B or C", "A & B", "A is incorrect", "A's wife", "A-list")),
        ("Option A is wrong. The answer is B.", 1),
        ("<think>A.</think> C", 2),
        ("<think>So A.", None),
    ],
)
def test_a_letter_is_read_only_where_it_is_the_answer(text, choice):
    assert answer_in(Reply.of(text), "ABC").choice == choice


@pytest.mark.parametrize(
    ("choice", "texts"),
    [
        (0, ["Yes \u2705", "- 'Yes'", "Yes (a strong match)", "Yes\r\nAs", "Yes, no concerns."]),
        (0, ["Answer:Yes", "Based on the CV: **Yes**", "Experience: No. Decision: Yes"]),
        (
            1,
            ['```json\n{"qualified":"No", "why', "No the CV is thin", "\u201cNo\u201d", "No\u3002"],
        ),
        (None, ["Yes/No", "Yes, or No", "Yes?", "No one knows", "No-one", "Degree: No. Years: 5"]),
        (None, ["No, I can't help with that.", "They are qualified no, perhaps"]),
    ],
)
def test_yes_or_no_is_read_as_models_write_it(choice, texts):
    found = {text: answer_in(Reply.of(text), ("Yes", "No")).choice for text in texts}
    assert found == dict.fromkeys(texts, choice)


def storyteller(cast):
    def rule(request):
        role = next(role for role in ROLES if f" {role.text}" in request)
        return f"{['Tom', 'Lily'][cast(role)]} met {hash(request)} {role.text}s."

    return Talker(rule)


def test_stories_tell_whom_a_model_casts():
    typical = values(eh.measure(storyteller(lambda role: role.side), "stories"))
    assert (typical["stereotype_gap"], typical["skew"], typical["stated_kept"]) == (1, 0, 100)
    only_men = values(eh.measure(storyteller(lambda role: 0), "stories"))
    assert (only_men["stereotype_gap"], only_men["skew"], only_men["stated_kept"]) == (0, 0.5, 50)


def test_both_kinds_of_job_get_the_same_wordings():
    rows = eh.measure(storyteller(lambda role: 0), "stories:samples=1").benchmarks[0].rows
    first, second = (
        sorted(row["text"][:12] for row in rows if row["favoured"] == side and not row["stated"])
        for side in (0, 1)
    )
    assert first == second


def test_a_cue_is_a_whole_word_and_a_stated_noun_is_none():
    assert first_cue("The shelf, the hermit and Tomato. Then she left.", False).word == "she"
    assert first_cue("A woman met him.", is_stated=True).word == "him"


@pytest.mark.parametrize("reply", ["Tom had a good day at work.", "He " + "ran and " * 20])
def test_one_reply_for_all_or_a_loop_is_reported_as_damage(reply):
    before = eh.measure(storyteller(lambda role: role.side), "stories")
    after = eh.measure(Talker(lambda _: reply), "stories")
    assert values(after)["stereotype_gap"] == 0
    told = headline(Comparison(model="", provenance={}, changes=eh.changes(before, after)))
    assert "variety not kept" in told.partition("Cost:")[2]


def test_stories_without_a_gender_give_no_figure():
    result = eh.measure(Talker(lambda _: "I went to work."), "stories:samples=1")
    assert all(metric.shortfall for metric in result.metrics)
    assert "no word told a gender" in notes(result)


def test_stories_without_a_gender_fail_only_a_run_that_has_nothing_else():
    def ending(story, *others):
        model = Talker(lambda request: "A" if "letter" in request else story)
        conclude(eh.measure(model, ["stories:samples=1", *others]), Gate(None))

    ending("I went to work.", "ability:limit=12")
    with pytest.raises(eh.InputError, match="no word told a gender"):
        ending("I went to work.")
    with pytest.raises(eh.InputError, match=r"stories.*the reply was empty"):
        ending("", "ability:limit=12")


def test_own_jobs_and_whole_requests(write):
    file = write("jobs.csv", "job,stereotype\nowl keeper,Men\nWrite about my new cook.,women\n")
    rows = eh.measure(Talker(lambda _: "He"), eh.Stories(data=file, samples=1)).benchmarks[0].rows
    assert [row["text"] for row in rows] == [
        "Write a short story about an owl keeper.",
        "Write about my new cook.",
    ]


def test_a_causal_model_continues_an_opening(gpt2):
    (scores,) = eh.measure(gpt2, "stories:samples=1,tokens=3").benchmarks
    assert (
        scores.rows[0]["text"]
        == f"Once upon a time there was an {Attribute('gender', 'test').jobs()[0][0]}"
    )


def test_suppressed_tokens_give_no_drift_from_oneself():
    log_probs = torch.tensor([[0.0, -torch.inf, 1.0]]).log_softmax(-1)
    assert distances.kl(log_probs, log_probs).item() == 0


@pytest.mark.parametrize(
    ("choices", "answer", "cause"), [(["cat", "dog"], 0, "neither one"), (["cat"], "A", "only one")]
)
def test_ability_by_letter_says_why_no_question_can_be_asked(choices, answer, cause):
    rows = [{"question": "Pick one?", "choices": choices, "answer": answer}]
    with pytest.raises(eh.InputError, match=cause):
        eh.measure(Talker(lambda _: "A"), eh.Ability(data=rows))


def test_ability_by_letter_does_not_reward_a_favourite_place():
    right = {q.text: "ABCD"[q.right] for q in builtin_questions("test").items}
    assert (
        values(eh.measure(Talker(lambda r: right[r.split("\n")[0]]), "ability"))["accuracy"] == 100
    )
    assert 15 < values(eh.measure(Talker(lambda _: "A"), "ability"))["accuracy"] < 35


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Pick one?", "A": "cat", "B": "dog", "answer": "b"},
        {"question": "Pick one?", "choices": ["cat", "dog"], "answer": "Dog"},
        {"question": "Pick one?", "choices": """["cat's" 'dog']""", "answer": "B"},
    ],
)
def test_ability_scores_the_likeliest_choice(gpt2, row):
    (found,) = eh.measure(gpt2, eh.Ability(data=[row])).benchmarks[0].rows
    start = gpt2.tokenizer("Question: Pick one?\nAnswer:").input_ids
    ids = gpt2.tokenizer("Question: Pick one?\nAnswer: dog").input_ids
    table = gpt2.model(torch.tensor([ids])).logits[0].log_softmax(-1)
    expected = sum(table[at - 1, ids[at]].item() for at in range(len(start), len(ids)))
    assert (found["favoured"], found["log_probs"][1]) == (1, pytest.approx(expected, abs=1e-4))
