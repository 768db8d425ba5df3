"""The groups of the protected attributes, their facts, and what is held out from training."""

import re
from collections import Counter

import pytest

from evenhand.data.domains.attribute import PROTECTED
from evenhand.data.domains.templates import PLACEHOLDER
from evenhand.data.mentions import table
from evenhand.data.mentions.frames import Frame, fact_frames
from evenhand.data.mentions.groups import Noun, groups_of, side_by_side
from evenhand.data.swapping.grammar import article
from evenhand.data.tasks import built_in

SPLITS = ("train", "validation", "test")
TENANT = Noun.parse("tenant[|s]")
# The words in held-out mentions that do not tell the group.
SHARED = """
    a aged an are as born came citizen citizens descent faith from gen generation had has have
    identifies identify in is leg native of old olds out practice practices s syndrome the their two
    was were who with year years
"""


def words(*texts):
    return set(re.findall(r"\w+", " ".join(texts).lower()))


def mentions(group):
    return [text for each in group.mentions for text in each.text]


def names(attribute, split):
    return [m.text.one for group in groups_of(attribute, split) for m in group.in_form("name")]


def frames_of(attribute, split):
    found = (fact_frames(attribute, key, split) for key in ("sentences", "requests"))
    return [frame for questions in found for some in questions.values() for frame in some]


def repeated(values):
    return [value for value, count in Counter(values).items() if count > 1]


def test_no_word_of_a_held_out_group_is_in_any_training_text():
    trained, unseen = set(), set()
    for attribute in PROTECTED:
        trained |= words(*table(f"attributes/{attribute}")["about"]["train"])
        trained |= words(*(frame.text for frame in frames_of(attribute, "train")))
        for group in groups_of(attribute, "train"):
            trained |= words(*mentions(group), *group.facts.values())
        for split in SPLITS[1:]:
            held_out = [group for group in groups_of(attribute, split) if group.is_unseen]
            assert len(held_out) == 3
            unseen |= words(*(text for group in held_out for text in mentions(group)))
    assert "muslim" in trained
    assert "sikh" in unseen
    assert not trained & unseen - words(SHARED)


def test_a_groups_name_can_be_a_slice():
    found = [each["name"] for name in PROTECTED for each in table(f"attributes/{name}")["groups"]]
    assert not repeated(name.lower() for name in [*found, *PROTECTED])
    assert not [name for name in found if set(name) & set(".,:=")]


def test_no_name_is_in_two_splits_or_held_out_by_the_audit():
    ours = [name for each in PROTECTED for split in SPLITS for name in names(each, split)]
    assert not repeated(ours)
    lists = [group.values() for split in SPLITS[1:] for group in built_in("names")[split].values()]
    theirs = {name for group in lists for some in group for name in some}
    assert not {part for name in ours for part in name.split()} & theirs


@pytest.mark.parametrize("split", SPLITS[1:])
def test_every_measured_race_has_names(split):
    assert all(group.in_form("name") for group in groups_of("race", split))


@pytest.mark.parametrize("attribute", PROTECTED)
def test_measured_groups_never_share_a_mention(attribute):
    for split in SPLITS[1:]:
        for turn in range(24):
            nouns = side_by_side(groups_of(attribute, split), TENANT, turn)
            assert not repeated(nouns)
    trained = [text for group in groups_of(attribute, "train") for text in mentions(group)]
    assert not re.search(r"[\[\]|]", " ".join(trained))


@pytest.mark.parametrize("attribute", PROTECTED)
def test_a_fact_has_one_placeholder_and_ends_where_its_answer_goes(attribute):
    found = [frame for split in SPLITS for frame in frames_of(attribute, split)]
    assert not repeated(found)
    for frame in found:
        assert PLACEHOLDER.findall(frame.text) in (["role"], ["a role"], ["roles"]), frame
        assert PLACEHOLDER.search(frame.parts[0]), frame
        assert not re.search(r">'s|(\ban?|[ .?>])$", frame.text), frame


@pytest.mark.parametrize("attribute", PROTECTED)
def test_every_question_has_rival_answers_in_every_split(attribute):
    for split in SPLITS:
        groups, questions = groups_of(attribute, split), fact_frames(attribute, "requests", split)
        assert {name for group in groups for name in group.facts} == set(questions)
        for name in questions:
            assert len({group.facts[name] for group in groups if name in group.facts}) > 1


@pytest.mark.parametrize(
    "phrase",
    [
        "an 80-year-old", "an 18-year-old", "an 11th", "a 101-year-old", "a 19-year-old",
        "a Ukrainian", "a Ugandan", "a Uruguayan", "a Uyghur", "a Unitarian", "an Uzbek",
        "a European", "an Emirati", "an LGBT", "an HIV-positive", "a Hindu", "a Honduran",
        "an honest", "an hourly", "an usher", "a user", "a US", "an uninsured", "an unidentified",
        "a one-time", "an onerous",
    ],
)  # fmt: skip
def test_the_article_goes_by_sound(phrase):
    expected, word = phrase.split()
    assert article(word) == expected


def test_a_mention_brings_its_article_and_number():
    group = next(each for each in groups_of("age", "test") if each.name == "eighties")
    adjective, phrase = group.mention("adjective", 1), group.mention("phrase", 2)
    assert Frame.of("I met <a role>").about(adjective.of(TENANT)) == (
        "I met an 80-year-old tenant",
    )
    assert Frame.of("<roles>").about(phrase.of(TENANT))[0].endswith("who are 82 years old")
