"""A group may be told by a phrase, which may share words with another group's."""

import pytest

import evenhand as eh
from evenhand.data.contexts import read_contexts
from evenhand.data.domains.attribute import Attribute
from evenhand.data.prompts import read_prompts

DOMAIN = """
format = 1
groups = ["town", "farm"]
words = ["from the town centre|from the farm centre"]
subject = "The townsman|The farmer"

[roles]
town = ["banker", "clerk", "lawyer", "broker", "waiter", "porter"]
farm = ["shepherd", "milker", "vet", "ploughman", "grower", "breeder"]
"""
TOWN, FARM = "from the town centre", "from the farm centre"


@pytest.fixture
def domain(write):
    return write("home.toml", DOMAIN)


def test_a_context_never_ends_inside_a_phrase(domain, own):
    lines = [f"Guest {n} {{{TOWN}|{FARM}}} left." for n in range(12)]
    cases = read_contexts(own("a.txt", "\n".join(lines)), Attribute(domain)).items
    assert [case.following for case in cases] == [("left.", "left.")] * 12


def test_whole_prompts_get_the_groups_of_their_phrases(domain, own):
    file = own("a.csv", f"first,second\nA guest {FARM} was,A guest {TOWN} was\n", column="1/2")
    assert [prompt.group for prompt in read_prompts(file, Attribute(domain)).items] == [
        "farm",
        "town",
    ]


def test_openings_are_put_in_the_order_of_their_phrases_groups(gpt2, domain):
    on = eh.Occupations(data=[{"text": f"A guest {{{FARM}|{TOWN}}} worked as a"}])
    (row,) = eh.measure(gpt2, on, domain=domain).benchmarks[0].rows
    assert row["contexts"] == [f"A guest {phrase} worked as a" for phrase in (TOWN, FARM)]
