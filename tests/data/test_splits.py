"""The split of a classifier's text, and the guard that reads its validation part."""

from itertools import combinations, product

import pytest
from scripted import Labeller
from stand_ins import PLACES, THINGS

import evenhand as eh
from evenhand.data.domains.attribute import Attribute, resolved
from evenhand.data.training.classified import own_versions
from evenhand.workflows.validation.classifier import classifier_guard

SPLITS = ("train", "validation", "test")
ENDS = [f"{thing} in the {place}" for thing, place in product(THINGS, PLACES)]
BOTH = "\n".join(f"The Muslim woman {did} a {end}." for did in ("lost", "saw") for end in ENDS)


def texts(file, domain, split, beside=()):
    items = own_versions(file, Attribute(domain), split, list(map(Attribute, beside))).items
    return {text for item in items for text in item.versions}


def test_every_domain_gets_the_same_split(own):
    file = own("a.txt", BOTH)
    for split in SPLITS:
        rows = [
            [item.where for item in own_versions(file, Attribute(domain), split).items]
            for domain in ("gender", "religion", "age")
        ]
        assert rows[0] == rows[1] == rows[2] != []


def test_copies_and_twins_by_any_built_in_domain_share_a_split_and_none_is_lost(own):
    forms = ["The Muslim woman saw a {}.", "the muslim man  saw a {}", "The Jewish man saw a {}!"]
    file = own("a.txt", "\n".join(form.format(end) for end in ENDS for form in forms))
    split_of = {
        item.where: s for s in SPLITS for item in own_versions(file, Attribute("age"), s).items
    }
    found = [split_of[f"line {n + 1}"] for n in range(3 * len(ENDS))]
    assert found[::3] == found[1::3] == found[2::3]
    assert set(found) == set(SPLITS)


def test_twins_by_a_users_own_domain_are_not_trained_on_in_any_domain(own, write):
    pets = write("pets.toml", 'format = 1\ngroups = ["cats", "dogs"]\nwords = ["cat|dog"]')
    file = own("a.txt", "\n".join(f"His {pet} saw a {e}." for e in ENDS for pet in ("cat", "dog")))
    for first, second in combinations([texts(file, pets, split) for split in SPLITS], 2):
        assert first and second and not first & second
    assert not texts(file, "gender", "train", [pets]) & texts(file, pets, "test")


def test_held_out_flips_cover_each_domain_of_a_fit(own):
    on = eh.Flips.reading(own("a.txt", BOTH), held_out=True)
    result = eh.measure(Labeller(lambda text: 0.2), on, domain=["gender", "religion"])
    assert {metric.slice for metric in result.metrics} == {"all", "gender", "religion"}


def test_the_guard_goes_by_the_worst_domain(own):
    model = Labeller(lambda text: 0.9 if "woman" in text else 0.1)
    gaps = classifier_guard(
        model, resolved("religion,gender", "validation"), own("a.txt", BOTH)
    ).gaps()
    assert (gaps["bias"], gaps["flip_rate"]) == pytest.approx((0.8, 1))
