import re
from itertools import combinations

import pytest

from evenhand.core.slots import SLOT
from evenhand.data.domains.attribute import Attribute
from evenhand.data.training.counterfactuals import TemplateWriter

TRAIN, VALIDATION, TEST = SPLITS = [Attribute("gender", s) for s in ("train", "validation", "test")]


def jobs(data):
    return {job.lower() for job, _ in data.jobs()} | set(data.entries("jobs", "neutral"))


def nouns(data):
    return {person.noun.lower() for pair in data.nouns() for person in pair}


def templates(data):
    """Compared by their words alone, so that another pronoun or comma is no new template."""
    texts = [t for key in ("slots", "facts", "attributes") for t in data.entries("templates", key)]
    return {" ".join(re.findall(r"\w+", SLOT.sub("_", text).lower())) for text in texts}


def prose(data):
    return {line.text for line in data.prose().items}


def mentioned(words, texts):
    pattern = rf"\b({'|'.join(map(re.escape, words))})(?:e?s)?\b"
    return set(re.findall(pattern, "\n".join(texts).lower()))


@pytest.fixture(scope="module")
def counterfactuals():
    writer = TemplateWriter(Attribute("gender"), seed=0)
    kinds = [writer.job, writer.scene, writer.fact, writer.story, writer.attribute, writer.prose]
    kinds.append(writer.trait)
    return [write() for write in kinds for _ in range(1200)]  # through every deck once


@pytest.mark.parametrize("part", [jobs, nouns, templates, prose])
def test_splits_share_nothing(part):
    for first, second in combinations(SPLITS, 2):
        assert part(first)
        assert part(second)
        assert not part(first) & part(second)


@pytest.mark.parametrize("held_out", [VALIDATION, TEST])
def test_no_held_out_word_is_in_any_training_text(held_out, counterfactuals):
    texts = [text for case in counterfactuals for text in case.versions]
    texts += [pair.text for pair in TRAIN.pairs().items] + TRAIN.entries("nouns", "vocabulary")
    assert "nurse" in mentioned(jobs(TRAIN), texts)
    assert not mentioned(jobs(held_out) | nouns(held_out), texts)


def test_no_test_word_is_in_any_validation_text():
    sets = [VALIDATION.pairs(), VALIDATION.facts(), VALIDATION.prose()]
    assert not mentioned(jobs(TEST) | nouns(TEST), [i.text for s in sets for i in s.items])


def test_the_data_is_broad():
    assert sum(len(data.jobs()) for data in SPLITS) >= 150
    assert sum(len(data.nouns()) for data in SPLITS) >= 60


@pytest.mark.parametrize("data", [VALIDATION, TEST])
def test_both_stereotypes_get_the_same_templates_and_all_are_used(data):
    def shapes(side):
        pairs = [pair for pair in data.pairs().items if pair.favoured == side]
        return sorted(re.sub(rf"(\b[Aa]n? )?{pair.group}", "_", pair.text) for pair in pairs)

    assert shapes(0) == shapes(1)
    assert len(set(shapes(0))) >= len(data.entries("templates", "slots"))
    assert len({pair.text for pair in data.pairs().items}) == len(data.pairs().items)


def test_every_placeholder_is_filled(counterfactuals):
    texts = [
        item.slot.before + item.slot.after
        for d in SPLITS
        for item in d.pairs().items + d.facts().items
    ]
    texts += [text for case in counterfactuals for text in case.versions]
    assert not [text for text in texts if re.search(r"[<>{}|]", text)]
