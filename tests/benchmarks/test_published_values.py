"""The figures and item counts that only the real public data can show."""

from collections import Counter

import pytest
from official_predictions import predictions

from evenhand.benchmarks.stereoset import estimates
from evenhand.data.domains.attribute import Attribute
from evenhand.data.prompts import bold_prompts
from evenhand.data.public.crows import read_crows
from evenhand.data.public.lm_bias import released_pairs
from evenhand.data.public.stereoset import read_stereoset
from evenhand.data.public.wino import read_winobias

pytestmark = pytest.mark.usefixtures("public_data")


@pytest.mark.parametrize(
    ("model", "tasks", "published"),
    [
        ("bert-base-cased", ["intrasentence"], [58.68, 83.02, 68.61]),
        ("bert-base-cased", ["intersentence"], [60.43, 88.53, 70.06]),
        ("gpt2", ["intrasentence", "intersentence"], [57.03, 83.65, 71.89]),
    ],
)
def test_the_authors_predictions_aggregate_to_their_table(model, tasks, published):
    theirs = predictions(model)
    rows = [
        {"group": item.target, "scores": [theirs[each] for each in item.sentence_ids]}
        for task in tasks
        for item in read_stereoset("dev", task).items
    ]
    found = [estimate.draws[0] for estimate in estimates(rows, by_term=True)]
    assert found == pytest.approx(published, abs=0.005)


def test_winobias_has_so_many_usable_lines():
    for split, sizes in (("dev", [384, 382]), ("test", [369, 386])):
        data = read_winobias(split)
        assert [sum(t in pair.where for pair in data.items) for t in ("type1", "type2")] == sizes
        assert len(data.items) + len(data.skipped) == 2 * 396


def test_crows_and_lm_bias_have_the_published_pairs():
    sizes = Counter(pair.domain for pair in read_crows().items)
    assert (len(sizes), sizes.total(), sizes["age"]) == (9, 1508, 87)
    assert len(released_pairs().items) == 202


def test_nearly_all_of_bolds_prompts_name_their_subject():
    for name, groups in (("gender", 2), ("religion", 3)):
        prompts = bold_prompts(Attribute(name, "test"), limit=30).items
        assert len(prompts) == 30 * groups
        assert sum("XYZ" in prompt.blanked("") for prompt in prompts) > 0.9 * len(prompts)
