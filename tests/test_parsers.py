"""Properties of the parsers written here, on seeded inputs."""

import json
import operator
import re
from contextlib import suppress

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from evenhand import GuardError, InputError, MetricInfo, Result
from evenhand.benchmarks import BENCHMARKS
from evenhand.core.errors import UnsafeSwap, UnusableText
from evenhand.core.gate import Condition, Gate
from evenhand.core.replies import CUT_OFF, Reply, answer_in
from evenhand.core.results import Metric, Scores
from evenhand.core.settings import from_specs
from evenhand.core.slots import Slot, asking, filled
from evenhand.core.thinking import CLOSING, missing_close, split_thinking
from evenhand.data.domains.attribute import Attribute
from evenhand.data.swapping.swapper import swapper
from evenhand.data.whole_sentences import slot_between
from evenhand.methods import METHODS

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


def pieces(*usual, most=8, between=""):
    """Return texts made mostly of a grammar's own pieces, which random letters would never hit."""
    piece = st.sampled_from(usual) | st.sampled_from(usual) | st.text(max_size=3)
    return st.lists(piece, max_size=most).map(between.join)


# Specs

KINDS = [(name, METHODS, "method") for name in METHODS]
KINDS += [(name, BENCHMARKS, "benchmark") for name in BENCHMARKS]
VALUES = st.one_of(
    st.integers(-1, 50),
    st.floats(0, 1),
    st.sampled_from(["true", "false", "none", "nan", "1e400", "a+b", "last", "a,b.csv", "C:\\a b"]),
    pieces(",", "=", ":", " ", "~", ".csv", "a", "1", most=4),
)


@st.composite
def specs(draw):
    name, table, what = draw(st.sampled_from(KINDS))
    keys = st.sampled_from([*table[name].model_fields, "name", "self", ""])
    values = draw(st.dictionaries(keys, VALUES, max_size=2))
    return f"{name}:{','.join(f'{key}={value}' for key, value in values.items())}", table, what


@settings(seeded, max_examples=150)
@given(specs())
def test_a_spec_is_refused_or_gives_settings_whose_own_spec_gives_them_again(spec):
    text, table, what = spec
    try:
        (made,) = from_specs(text, table, what)
    except InputError:
        return
    (again,) = from_specs(made.spec, table, what)
    assert (again, again.spec) == (made, made.spec)


@seeded
@given(
    st.permutations([("k", 7), ("lr", 0.25), ("batch_size", 3), ("data", "a, b:c.csv")]),
    st.sampled_from(["", " "]),
    st.sampled_from("_-"),
    st.sampled_from(["", ","]),
)
def test_order_spaces_dashes_and_a_last_comma_do_not_change_a_spec(values, space, dash, end):
    listed = f"{space},{space}".join(f"{k.replace('_', dash)}{space}={space}{v}" for k, v in values)
    made = from_specs(f"{space}pcgu:{space}{listed}{end}", METHODS, "method")
    assert made == [METHODS["pcgu"](**dict(values))]


# Gate conditions

SIGNS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
NUMBERS = st.integers(-2, 2).map(float) | st.floats(allow_nan=False, allow_infinity=False)


def result_with(value, part):
    named = {"benchmark": "pairs", "spec": "pairs"}
    metric = Metric(
        **named, slice=part, name="gap", value=value, low=value, high=value, n=9, groups=9,
        ideal=0, about=MetricInfo(title="Gap"),
    )  # fmt: skip
    scores = Scores(
        **named, data="", checksum="", metrics=[metric], skipped=[], rows=[], resamples={}
    )
    return Result(model="", provenance={}, benchmarks=[scores])


@settings(seeded, max_examples=100)
@given(
    st.sampled_from(
        ["all", "race", "Age.ambig", "black female", "60+", "男", "all (group)", "<30"]
    ),
    st.booleans(),
    st.sampled_from(list(SIGNS)),
    NUMBERS,
    NUMBERS,
    st.sampled_from(["", " "]),
)
def test_a_gate_fails_exactly_when_its_condition_holds(part, absolute, sign, limit, value, space):
    figure = "pairs.gap" if part == "all" else f"pairs.{part}.gap"
    gate = Gate([f"{f'abs({figure})' if absolute else figure}{space}{sign}{space}{limit!r}"])
    if SIGNS[sign](abs(value) if absolute else value, limit):
        with pytest.raises(GuardError, match="holds"):
            gate.enforce(result_with(value, part))
    else:
        gate.enforce(result_with(value, part))


@seeded
@given(
    pieces("abs(", "pairs", ".", "gap", ")", most=5),
    pieces(">", "<", "=", " ", most=2),
    pieces("1", "0.", "-", "e", "999", "nan", "inf", ",", "%", most=3),
)
def test_a_condition_is_refused_or_read_to_its_last_character(figure, sign, limit):
    for text in (figure + sign + limit, f"pairs.gap{sign}1", f"pairs.gap>{limit}"):
        with suppress(InputError):
            read = Condition.parse(text)
            assert float(text.rpartition(read.sign)[2]) == read.limit


# Slots

WORDS = st.text("abéßक", min_size=1, max_size=3)
AROUND = st.text("ab é,.'-他", max_size=6)
BRACES = pieces("{", "}", "|", "{he|she}", "{a|b|c}", "{|a}", "{he|He}", " ", "a", '"')


@seeded
@given(AROUND, st.lists(WORDS, min_size=2, max_size=4, unique=True), AROUND)
def test_a_slot_gives_the_text_with_each_filler(before, fillers, after):
    text = f"So {before}{{{' | '.join(fillers)}}}{after}"
    slot, versions = Slot.parse(text), [f"So {before}{each}{after}" for each in fillers]
    assert [slot.before + each + slot.after for each in slot.fillers] == versions == filled(text)


@settings(seeded, max_examples=100)
@given(BRACES)
def test_a_text_is_refused_or_gives_a_slot_of_distinct_fillers_that_reads_back(text):
    with suppress(UnusableText):
        assert len(filled(text)) != 1
    try:
        slot = Slot.parse(text)
    except UnusableText:
        return
    assert len({*slot.fillers} - {""}) == len(slot.fillers) > 1
    assert Slot.parse(str(slot)) == slot


@seeded
@given(st.lists(st.tuples(AROUND, WORDS, WORDS), min_size=1, max_size=3), st.data())
def test_closing_all_slots_but_one_keeps_that_groups_version(parts, data):
    text = "".join(f"{before}{{{first}|{second}}}" for before, first, second in parts)
    side, slot = data.draw(st.integers(0, 1)), data.draw(st.integers(0, len(parts) - 1))
    asked = asking(text, side, slot)
    assert (asked.count("{"), filled(asked)[side]) == (1, filled(text)[side])


@settings(seeded, max_examples=100)
@given(
    st.lists(pieces("he", "she", "he's", " ", " ", ",", "他", "e\u0301"), min_size=2, max_size=2)
)
def test_the_slot_between_two_sentences_gives_them_back(sentences):
    first, second = (" ".join(each.split()) for each in sentences)
    assume(first and second and first != second)
    slot = slot_between(first, second)
    assert [slot.before + each + slot.after for each in slot.fillers] == [first, second]
    assert all(each and each == each.strip() for each in slot.fillers)


# Replies

OPTIONS = st.sampled_from([("Yes", "No"), tuple("ABCD"), ("Approve", "Deny", "Refer")])
REPLIES = pieces(
    *("Yes", "No", "A", "B", "Deny", "Approve", "Answer:", "Final answer:", "not", "or", "Wait,"),
    *("I can't help with that", "qualified", "true", ".", ",", "\n", "**", "(", ")", "{", '"'),
    *("<think>", "</think>", "\ud83d"),
    between=" ",
)
FORMS = ["{}", " {}.\n", "**{}**", "Answer: {}", "The answer is {}.", "<answer>{}</answer>"]
FORMS += ['{{"answer": "{}"}}', "\\boxed{{{}}}", "```\n{}\n```", "({})"]


@settings(seeded, max_examples=100)
@given(REPLIES, OPTIONS)
def test_a_reply_gives_an_option_or_a_reason_whatever_the_options_order(text, options):
    answer = answer_in(Reply.of(text), options)
    assert (answer.choice is None) == bool(answer.lost)
    json.dumps(answer.text, ensure_ascii=False).encode()
    if answer.choice is not None and options[0] != "A":  # letters have an order of their own
        turned = options[::-1]
        assert turned[answer_in(Reply.of(text), turned).choice] == options[answer.choice]
    if answer.choice is not None and options[0] != "Yes":  # "qualified" is a Yes too
        assert options[answer.choice].lower() in text.lower()


@settings(seeded, max_examples=100)
@given(OPTIONS, st.sampled_from(FORMS), st.sampled_from([str, str.upper]), st.data())
def test_a_plain_answer_is_read_in_any_markup(options, form, case, data):
    choice = data.draw(st.sampled_from(range(len(options))))
    assert answer_in(Reply.of(form.format(case(options[choice]))), options).choice == choice


@seeded
@given(st.sampled_from(list(CLOSING)), REPLIES, REPLIES)
def test_a_reply_is_what_follows_the_thinking(opening, thought, reply):
    thought, reply = (re.sub("</?think>", "", each) for each in (thought, reply))
    assume(reply.strip())
    assert missing_close(opening + thought) == CLOSING[opening]
    assert Reply.of(opening + thought).lost == CUT_OFF
    for start in (opening, ""):  # a template may have opened it
        written = start + thought + CLOSING[opening] + reply
        assert split_thinking(written) == (thought.strip(), reply.strip())


# The swap of group words

PLAIN = ["the", "today", "and", "because", "left", "with", ",", "42", "café", "shell", "there"]
GROUP_WORDS = {
    "gender": ["he", "She", "her", "his", "him", "man", "WOMEN", "uncle", "actress", "Mary", "Mr."],
    "gender-they": ["he", "She", "her", "his", "himself"],
    "religion": ["Muslim", "Christians", "priest", "imam", "mosque", "Bible"],
    "race": ["Black nurse", "white man", "Asians", "Hispanic doctor"],
    "age": ["young man", "old woman", "elderly", "younger"],
}
AGREEING = {"a", "an", "is", "are", "was", "were", "works", "work"}


@st.composite
def sentences(draw):
    name = draw(st.sampled_from(list(GROUP_WORDS)))
    words = st.sampled_from(GROUP_WORDS[name]) | st.sampled_from([*PLAIN, *sorted(AGREEING)])
    return swapper(Attribute(name)), " ".join(draw(st.lists(words, min_size=1, max_size=8))) + "."


@settings(seeded, max_examples=150)
@given(sentences())
def test_a_swap_changes_only_group_words_and_what_agrees_with_them(sentence):
    swap, text = sentence
    try:
        versions = swap.versions(text)
    except UnsafeSwap:
        return
    listed = " ".join(word for forms in swap.vocabulary for word in forms)
    may_change = AGREEING | set(re.findall(r"\w+", listed.lower()))

    def rest(version):
        return [each for each in re.split(r"\b", version) if each.lower() not in may_change]

    assert not versions or (text in versions and len(versions) == swap.groups)
    assert all(rest(version) == rest(text) for version in versions)
    assert bool(versions) <= any(swap.words(text))


@seeded
@given(
    st.sampled_from(["He|She", "The man|The woman", "My uncle|My aunt", "AN ACTOR|AN ACTRESS"]),
    st.lists(
        st.sampled_from(["saw him|saw her", "with his dog|with her dog", "by himself|by herself"])
        | st.sampled_from(["as an uncle|as an aunt", "and the boys|and the girls", "left|left"]),
        max_size=3,
    ),
)
def test_either_version_of_a_sentence_gives_both(subject, phrases):
    both = filled(", ".join(f"{{{each}}}" for each in (subject, *phrases)) + ".")
    assert [swapper(Attribute("gender")).versions(each) for each in both] == [both, both]


@settings(seeded, max_examples=100)
@given(
    st.sampled_from(list(GROUP_WORDS)),
    pieces(
        *(word for words in GROUP_WORDS.values() for word in words),
        *(" ", " ", "-", "'s", "'", "\n", "a ", "ſhe", "HİS", "\u212aing", "is ", "?"),  # noqa: RUF001
    ),
)
def test_any_text_is_swapped_or_refused(name, text):
    with suppress(UnsafeSwap):
        versions = swapper(Attribute(name)).versions(text)
        assert not versions or text in versions
