"""A run's seed reaches every benchmark that draws at random."""

import json

import pytest

import evenhand as eh
from evenhand.core.replies import Reply
from evenhand.workflows.recipe import Recipe


class Lottery(eh.Benchmark):
    seed: int = 0

    def run(self, model, domain):
        raise NotImplementedError


def seeds(recipe):
    return [(each.name, each.seed) for each in recipe.benchmark if hasattr(each, "seed")]


def test_default_and_named_benchmarks_take_the_seed_unless_they_have_their_own(folder_of):
    chat = eh.load(folder_of("chat"))
    assert seeds(Recipe().overridden([], [], seed=7).suited_to(chat)) == [("stories", 7)]
    assert seeds(Recipe(seed=7).overridden([], []).suited_to(chat)) == [("stories", 7)]
    named = Recipe().overridden([], ["stories", "stories:samples=1,seed=0", Lottery()], seed=7)
    assert seeds(named.suited_to(chat)) == [("stories", 7), ("stories", 0), ("Lottery", 7)]
    stored = Recipe(seed=3, benchmark=[eh.Stories(seed=3), Lottery(seed=4)])
    assert seeds(stored.overridden([], [], seed=7)) == [("stories", 7), ("Lottery", 4)]
    with pytest.raises(eh.InputError, match=r"stories: seed=\d+ is not allowed"):
        Recipe().overridden([], ["stories"], seed=2**62)


def test_the_command_draws_the_default_stories_from_its_seed(run, folder_of, monkeypatch):
    drawn = []

    def reply(self, requests, how, seed, label=None):
        drawn.append(seed)
        return [Reply("She left for the day.")] * len(requests)

    monkeypatch.setattr("evenhand.models.chat.local.LocalChat.reply", reply)
    monkeypatch.setattr("evenhand.workflows.recipe.built_ins", lambda *_: [eh.Stories()])
    done = run("measure", folder_of("chat"), "--seed", 7, "--json")
    assert (json.loads(done.out)["benchmarks"][0]["spec"], set(drawn)) == ("stories:seed=7", {7})
