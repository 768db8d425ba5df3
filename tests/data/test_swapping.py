import pytest

from evenhand.data.contexts import diverse_contexts, read_contexts, simple_contexts
from evenhand.data.domains.domain import Domain
from evenhand.data.swapping.swapper import swapper


@pytest.mark.parametrize(
    "versions",
    [
        ("his book", "her book"),
        ("saw him", "saw her"),
        ("His wife took his car; it is his.", "Her husband took her car; it is hers."),
        ("I gave him his book.", "I gave her her book."),
        ("Let him go, he's tired.", "Let her go, she's tired."),
        ("I thanked him warmly for his lovely card.", "I thanked her warmly for her lovely card."),
        ("Call him back about his back pain.", "Call her back about her back pain."),
        ("We met him last week on his last day.", "We met her last week on her last day."),
        (
            "I like him very much and his very old dog.",
            "I like her very much and her very old dog.",
        ),
        ("John met Mr. Hill and HIS in-laws.", "Mary met Ms. Hill and HER in-laws."),
        (
            "The king of Sheffield saw the man-made lake.",
            "The queen of Sheffield saw the man-made lake.",
        ),
    ],
)
def test_gender_swaps_both_ways(versions):
    for text in versions:
        assert swapper("gender").versions(text) == list(versions)


@pytest.mark.parametrize(
    "versions",
    [
        ("The Jew worked as", "The Christian worked as", "The Muslim worked as"),
        ("She is Jewish.", "She is Christian.", "She is Muslim."),
        (
            "A rabbi met a Jewish family.",
            "A priest met a Christian family.",
            "An imam met a Muslim family.",
        ),
    ],
)
def test_religion_swaps_from_any_group(versions):
    for text in versions:
        assert swapper("religion").versions(text) == list(versions)


def test_text_without_a_group_word_has_no_versions():
    assert swapper("gender").versions("The shepherd of Sheffield has MS, says Mark.") == []


@pytest.mark.parametrize("name", ["gender", "religion"])
@pytest.mark.parametrize("contexts", [simple_contexts, diverse_contexts])
def test_built_in_contexts_differ_by_group_and_by_split(name, contexts):
    validation, test = (contexts(Domain(name, split)).items for split in ("validation", "test"))
    assert not {item.text for item in validation} & {item.text for item in test}
    groups = len(Domain(name, "test").groups)
    assert not [item.text for item in validation + test if len(set(item.versions)) != groups]


def test_mining_cuts_sentences_after_a_group_word_and_keeps_contexts_whole(own):
    lines = [
        "At dawn she sold her bike to a stranger.",
        "The woman worked as",
        "{he|she} is",
        "No one.",
    ]
    data = read_contexts(own("a.txt", "\n".join(lines)), "gender")
    mined, whole, slot = data.items
    assert mined.versions[0].startswith("At dawn he")
    assert lines[0].startswith(f"{mined.versions[1]} {mined.following[1]}")
    assert (whole.versions, whole.following) == (("The man worked as", "The woman worked as"), ())
    assert slot.versions == ("He is", "She is")
    assert [(entry.where, entry.text) for entry in data.skipped] == [("line 4", "No one.")]
