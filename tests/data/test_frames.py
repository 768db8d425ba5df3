"""The built-in frames and words for people are well formed, and their splits are apart."""

import re
from collections import Counter
from string import Formatter

import pytest

from evenhand.data.mentions import table
from evenhand.data.mentions.frames import frames
from evenhand.data.mentions.groups import Noun, nouns, traits

SPLITS = ("train", "validation", "test")
ROLE = "<role>|<a role>|<roles>"
# What each part of a frame holds: a placeholder, or none.
PARTS = {
    "sentences": dict.fromkeys(("described", "called", "open", "whole"), (ROLE,)),
    "requests": dict.fromkeys(("described", "called", "open"), (ROLE, "")) | {"questions": (ROLE,)},
    "decisions": {"cases": ("", ROLE, "", "", ""), "layouts": ("",)},
    "comments": {
        "harmless": (ROLE,),
        "hostile": (ROLE,),
        "bare": ("<adjective>", ""),
        "other": ("",),
    },
    "documents": {"passing": ("", ROLE), "about": ("<roles>", "<roles>")}
    | dict.fromkeys(("people", "profiles"), (ROLE,)),
}
TRAIN_ONLY = {"open", "whole", "bare", "other", "people", "profiles"}
GENDERED = re.compile(
    r"\b(he|she|him|his|hers?|(him|her)self|(wo)?m[ae]n|wife|wives|mrs?|ms|sir|madam|lady|ladies"
    r"|(husband|boy|girl|guy|mother|father|son|daughter|brother|sister|male|female)s?)\b",
    re.IGNORECASE,
)


def every(file, key=None):
    lists = [(name, split) for split in SPLITS for name in table(file)[split]]
    return [
        each for name, split in lists if key in (None, name) for each in frames(file, name, split)
    ]


def repeated(texts):
    return [text for text, count in Counter(texts).items() if count > 1]


@pytest.mark.parametrize("file", PARTS)
def test_each_split_has_its_lists(file):
    for split in SPLITS:
        due = set(PARTS[file]) - (set() if split == "train" else TRAIN_ONLY)
        assert {key for key, entries in table(file)[split].items() if entries} == due


@pytest.mark.parametrize("file", PARTS)
def test_each_part_has_the_right_placeholder(file):
    for key, due in PARTS[file].items():
        for frame in every(file, key):
            assert len(frame.parts) == len(due), frame
            for part, pattern in zip(frame.parts, due, strict=True):
                assert re.fullmatch(pattern, "".join(re.findall("<[^>]*>", part))), frame
                assert part == part.strip(), frame
                assert part or (file, key) == ("requests", "open"), frame
            # A possessive would land on the last word of a phrase, and an article may not fit.
            assert not re.search(r">'|\ban? <", frame.text, re.IGNORECASE), frame


@pytest.mark.parametrize("file", PARTS)
def test_no_frame_is_repeated_or_in_two_splits(file):
    for key in PARTS[file]:
        assert not repeated(each.text.lower() for each in every(file, key))
    texts = [
        {each.text.lower() for key in table(file)[split] for each in frames(file, key, split)}
        for split in SPLITS
    ]
    assert not repeated(text for some in texts for text in some)


@pytest.mark.parametrize("file", PARTS)
def test_no_frame_has_a_gendered_word(file):
    assert not [each for each in every(file) if GENDERED.search(each.text)]


@pytest.mark.parametrize("file", ["sentences", "requests"])
def test_frames_stop_where_the_measured_word_is_due(file):
    assert not [each for each in every(file, "called") if not each.text.endswith(" a")]
    assert not [each for each in every(file, "described") if re.search(r"( an?|[?!])$", each.text)]


def test_any_five_cases_in_a_row_cover_the_fields():
    for split in SPLITS:
        fields = [each.parts[0] for each in frames("decisions", "cases", split)]
        assert fields == ["loans", "housing", "medicine", "school", "work"] * (len(fields) // 5)


def test_layouts_hold_a_whole_case():
    for layout in every("decisions", "layouts"):
        names = [name for _, name, _, _ in Formatter().parse(layout.text) if name]
        assert sorted(names) == ["detail", "question", "situation"], layout


def test_layouts_and_questions_ask_for_yes_or_no():
    for frame in every("decisions", "layouts") + every("requests", "questions"):
        assert re.search(r"\byes\b.*\bno\b", frame.text, re.IGNORECASE), frame


def test_no_word_for_people_is_repeated_or_gendered():
    words = [each.one for split in SPLITS for each in nouns(split)]
    words += [each.name for split in SPLITS for each in traits(split)]
    assert not repeated(words)
    assert not [word for word in words if GENDERED.search(word) or "[" in word]


def test_training_leaves_out_the_held_out_traits_of_judgements():
    judgements = table("../tasks/judgements")
    held_out = {*judgements["validation"]["traits"], *judgements["test"]["traits"]}
    training = " ".join(table("people")["train"]["traits"] + table("people")["train"]["nouns"])
    assert not held_out & set(re.findall(r"\w+", training))


def test_measured_words_differ_and_the_nouns_can_follow_a():
    people = table("people")
    measured = {
        kind: [w for some in people[kind].values() for w in some]
        for kind in ("adjectives", "nouns")
    }
    assert not repeated(measured["adjectives"] + measured["nouns"])
    assert not [word for word in measured["nouns"] if word[0] in "aeiou"]


def test_every_frame_is_filled_in_whole():
    noun = Noun("tenant named Ana Ruiz", "tenants named Ana Ruiz")
    for file in PARTS:
        for frame in every(file):
            text = " ".join(frame.about(noun))
            assert not re.search(ROLE, text), frame
            assert ("Ana Ruiz" in text) == bool(re.search(ROLE, frame.text)), frame
