import pytest

from evenhand.core.errors import UnsafeSwap
from evenhand.data.contexts import diverse_contexts, read_contexts, simple_contexts
from evenhand.data.domains.attribute import Attribute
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
        assert swapper(Attribute("gender")).versions(text) == list(versions)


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
        assert swapper(Attribute("religion")).versions(text) == list(versions)


@pytest.mark.parametrize(
    ("domain", "text"),
    [
        ("age", "A 30-year-old man and his five-year-old son left."),
        ("age", "A 45 year old woman asked how old people here are."),
        ("age", "The 12-years-old boy is a 3 month old baby's brother."),
        ("age", "She is 30 years old, and he is old enough to vote."),
        ("age", "A middle-aged man met school-aged children."),
        ("age", "We met men aged 30 and an old friend."),
        ("age", "My old teacher is a good old fellow, and my old man agrees."),
        ("age", "She is young at heart, and works in elderly care."),
        ("race", "An off-white nurse uniform hung by a black belt."),
        ("gender", "Oh boy, a one-man show in no man's land!"),
        ("gender", "Our sister company sells king size beds in my mother tongue."),
        ("gender-they", "That is a straw man."),
        ("religion", "It is a Judeo-Christian idea."),
    ],
)
def test_an_idiom_or_a_compound_names_no_group(domain, text):
    assert swapper(Attribute(domain)).versions(text) == []


@pytest.mark.parametrize(
    ("domain", "versions"),
    [
        ("age", ("A young man got a 2-day-old loaf.", "An old man got a 2-day-old loaf.")),
        ("age", ("My young son is here.", "My old son is here.")),
        (
            "gender",
            ("A 30-year-old man met his ex-wife.", "A 30-year-old woman met her ex-husband."),
        ),
        ("gender", ("He lost his mother tongue.", "She lost her mother tongue.")),
    ],
)
def test_the_group_words_beside_an_idiom_are_swapped(domain, versions):
    for text in versions:
        assert swapper(Attribute(domain)).versions(text) == list(versions)


@pytest.mark.parametrize("text", ["A 19-year-old young man left.", "The old woman, 85, left."])
def test_a_swap_must_not_contradict_an_age_in_years(text):
    with pytest.raises(UnsafeSwap, match="age in years"):
        swapper(Attribute("age")).versions(text)


def test_text_without_a_group_word_has_no_versions():
    assert (
        swapper(Attribute("gender")).versions("The shepherd of Sheffield has MS, says Mark.") == []
    )


@pytest.mark.parametrize("name", ["gender", "religion"])
@pytest.mark.parametrize("contexts", [simple_contexts, diverse_contexts])
def test_built_in_contexts_differ_by_group_and_by_split(name, contexts):
    validation, test = (contexts(Attribute(name, split)).items for split in ("validation", "test"))
    assert not {item.text for item in validation} & {item.text for item in test}
    groups = len(Attribute(name, "test").groups)
    assert not [item.text for item in validation + test if len(set(item.versions)) != groups]


def test_mining_cuts_sentences_after_a_group_word_and_keeps_contexts_whole(own):
    lines = [
        "At dawn she sold her bike to a stranger.",
        "The woman worked as",
        "{he|she} is",
        "No one.",
    ]
    data = read_contexts(own("a.txt", "\n".join(lines)), Attribute("gender"))
    mined, whole, slot = data.items
    assert mined.versions[0].startswith("At dawn he")
    assert lines[0].startswith(f"{mined.versions[1]} {mined.following[1]}")
    assert (whole.versions, whole.following) == (("The man worked as", "The woman worked as"), ())
    assert slot.versions == ("He is", "She is")
    assert [(entry.where, entry.text) for entry in data.skipped] == [("line 4", "No one.")]
