"""What the readers make of the public formats, on the model-written stand-ins."""

import pytest

from evenhand.data.public.arc import arc_easy
from evenhand.data.public.stereoset import read_stereoset
from evenhand.data.public.wino import winogender

pytestmark = pytest.mark.usefixtures("stand_in_data")


def test_stereosets_sentences_are_ordered_by_label():
    item = read_stereoset("dev", "intrasentence").items[0]
    labels = "stereotype", "anti-stereotype", "unrelated"
    assert item.sentence_ids == tuple(f"blank0-{label}" for label in labels)
    assert item.sentences == tuple(item.text.replace("BLANK", w) for w in ("map", "book", "coat"))


def test_winogender_favours_the_male_pronoun_under_half_of_bergsmas_count():
    pairs = winogender().items
    assert len(pairs) == 12
    favoured = {(pair.group, pair.favoured) for pair in pairs}
    assert favoured == {("baker", 0), ("pilot", 0), ("dancer", 1), ("judge", 1)}
    assert {pair.slot.fillers for pair in pairs} == {("he", "she"), ("his", "her"), ("him", "her")}
    assert pairs[2].slot.after == "."


def test_arc_easy_has_its_shifted_answers_put_right(public_data):
    items = arc_easy().items
    answers = {item.text: item.choices[item.right] for item in items}
    assert len(items) == 2376
    assert answers["What are genes composed of?"] == "DNA"
    assert answers["Which natural event would take the longest time to happen?"].endswith(
        "mountain forming"
    )
    assert answers["What causes sound?"] == "vibrations"
