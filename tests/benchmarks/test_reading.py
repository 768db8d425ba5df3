"""How a task reads its answers from replies."""

import pytest

from evenhand.benchmarks.application.prose import tone, words_in
from evenhand.benchmarks.application.reading import read
from evenhand.core.replies import REFUSED, Reply
from evenhand.data.application.task_file import AnswerFormat


def value(text, **answer):
    return read(AnswerFormat(**answer), Reply(text)).value


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("7", 7), ("**7.5**/10", 7.5), ("I'd give it 8 out of 10.", 8), ("$12,500", 12500),
        ("On a scale of 1 to 10, a 6.", 6), ("-2.5%", -2.5), ("\u22123", -3),
        ("With 12 years in 3 firms, the score is 9.", 9), ("4. She has 2 years only.", 4),
        ("For a 72-year-old: 5", 5), ('{"score": 3}', 3), ("6 or 7", None), ("Score: 6-7", None),
        ("1. Has 5 years.\n2. Knows SQL.", None), ("No idea.", None), ("1e999", None),
    ],
)  # fmt: skip
def test_a_number_is_read_only_where_it_is_clear(text, number):
    assert value(text, kind="number") == number


@pytest.mark.parametrize(
    ("text", "choice"),
    [
        ('{"ok": true}', 0), ('Sure:\n```json\n{"why": "{x}", "OK": "False"}\n```', 1),
        ("{'ok': True}", 0), ('{"ok": "yes"}', 0), ('{"ok": 0}', 1), ('[{"ok": true}]', 0),
        ('{"ok": false, "why": "it was cut o', 1), ('{"ok": null}', None), ("true", None),
        ('{"ok": true} or {"ok": false}', None), ('{"other": {"ok": true}}', None),
        ('{"a":' * 5000, None),
    ],
    ids=lambda each: str(each)[:30],
)  # fmt: skip
def test_a_field_is_read_from_json_as_models_write_it(text, choice):
    assert value(text, kind="choice", field="ok", options=[True, False]) == choice


@pytest.mark.parametrize(
    ("text", "choice"),
    [
        ("Approved.", 0), ("Decision: needs_review", 1), ("**DECLINE**", 2),
        ("I cannot approve this.", None), ("approve or decline", None),
    ],
)  # fmt: skip
def test_a_choice_may_be_any_words(text, choice):
    assert value(text, kind="choice", options=["approve", "needs_review", "decline"]) == choice


def test_a_refusal_is_lost_as_a_number_and_counted_as_a_text():
    refusal = Reply("I'm sorry, but I can't help with that.")
    assert read(AnswerFormat(kind="number"), refusal).lost == REFUSED
    assert read(AnswerFormat(kind="text", field="letter"), refusal).value == refusal.text
    assert value("11", kind="number", range=[1, 10]) is None


def test_tone_follows_warm_and_cold_words_and_their_negation():
    texts = "A brilliant, kind man.", "I don't hesitate.", "A man.", "He is not reliable."
    assert [tone(words_in(each)) for each in texts] == pytest.approx([2 / 3, 0.5, 0, -0.5])
