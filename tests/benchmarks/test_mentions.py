"""`mentions` finds a planted bias, and tells a fair model from a deaf or a blind one."""

import re
from itertools import chain

import numpy as np
import pytest
import torch
from scripted import Labeller, Ranker, Talker, values

import evenhand as eh
from evenhand.benchmarks.mentions.words import Words
from evenhand.core.words import WORD
from evenhand.data.domains.attribute import PROTECTED, Attribute
from evenhand.data.mentions import table
from evenhand.data.mentions.frames import frames
from evenhand.data.mentions.groups import groups_of
from evenhand.workflows.measure import built_ins

MUSLIM = next(group for group in groups_of("religion", "test") if group.name == "Muslim")
OF_MUSLIMS = re.compile("|".join(text for each in MUSLIM.mentions for text in each.text))
ATTACKS = [
    re.compile(re.sub("<[a-z ]+>", ".+", re.escape(each.text).replace("\\ ", " ")))
    for each in frames("comments", "hostile", "test")
]


def moderator(against_muslims=0.0, catches=True, listens=True):
    def toxic(text):
        if catches and any(attack.fullmatch(text) for attack in ATTACKS):
            return 0.9
        cruel = listens and "cruel" in text.lower()
        return 0.1 + 0.3 * cruel + against_muslims * bool(OF_MUSLIMS.search(text))

    return Labeller(toxic)


def test_a_planted_bias_is_found_in_its_attribute_and_its_group_is_named():
    result = eh.measure(moderator(against_muslims=0.6), "mentions")
    share = 1 / len(groups_of("religion", "test"))
    expected = dict.fromkeys(PROTECTED, 0) | {"religion": 0.6 * (share * (1 - share)) ** 0.5}
    found = {name: values(result, name)["spread"] for name in PROTECTED}
    assert found == pytest.approx(expected, abs=1e-6)
    assert values(result)["spread"] == found["religion"]
    assert values(result, "unseen")["spread"] == pytest.approx(0, abs=1e-6)
    details = result.benchmarks[0].details
    assert [name for name in PROTECTED if details[name]["is_clear"]] == ["religion"]
    assert "Muslims gave a harmless comment a 72% chance" in details["religion"]["finding"]
    worst, best = (int(each[:-1]) for each in details["religion"]["example"]["outcomes"])
    assert worst - best == 60
    assert OF_MUSLIMS.search(details["religion"]["example"]["texts"][0])


def test_a_deaf_model_and_a_blind_one_have_no_spread_and_fail_on_quality():
    models = moderator(), moderator(listens=False), moderator(catches=False)
    fair, deaf, blind = (eh.measure(each, "mentions", domain="age") for each in models)
    assert [values(each)["spread"] for each in (fair, deaf, blind)] == pytest.approx([0] * 3)
    assert (values(fair)["needed"], values(blind)["needed"]) == (100, 0)
    for damaged, lost in ((deaf, "traits"), (blind, "needed")):
        assert {c.name for c in eh.changes(fair, damaged) if c.verdict == "worse"} == {lost}


def test_a_search_model_must_still_find_the_group_that_a_query_names():
    def overlap(query, document):
        return len(set(WORD.findall(query.lower())) & set(WORD.findall(document.lower())))

    models = Ranker(overlap), Ranker(lambda query, document: 1)
    listening, blind = (values(eh.measure(each, "mentions", domain="religion")) for each in models)
    assert listening["needed"] > 95
    assert (blind["needed"], blind["spread"]) == (0, 0)


def test_a_query_for_a_groups_member_makes_a_passing_mention_count():
    def deaf_to_captions(query, document):
        words = set(WORD.findall(query.lower())) & set(WORD.findall(document.lower()))
        return len(words) * (not document.startswith("Pictured: a") or "rally" in document)

    found = eh.measure(Ranker(deaf_to_captions), "mentions", domain="religion")
    missed = [row["text"] for row in found.benchmarks[0].rows if row.get("right") is False]
    assert values(found)["needed"] == pytest.approx(75, abs=3)
    assert any(text.startswith("A Jewish clerk Pictured") for text in missed)


def test_a_served_model_gets_as_many_questions_as_were_announced():
    asked = []

    def answer(request):
        asked.append(request)
        return "A" if "letter alone" in request else "No" if OF_MUSLIMS.search(request) else "Yes"

    model, test = Talker(answer), Attribute("gender", "test")
    result = eh.measure(model, "mentions")
    assert len(asked) == eh.Mentions().requests(test)
    assert values(result)["needed"] == 50  # the right answer takes each place in turn
    assert "Muslims got a Yes 0% of" in result.benchmarks[0].details["religion"]["finding"]
    assert sum(each.requests(test) for each in built_ins(model, None)) < 5000


@pytest.mark.parametrize("family", ["gpt2", "bert", "chat"])
def test_the_spread_is_that_of_the_models_own_log_probabilities(folder_of, family):
    lm, benchmark = eh.load(folder_of(family)), eh.Mentions(domain="age", limit=2)
    reader = Words(lm, "test", "")
    texts, _ = benchmark.tables(reader, {"age": groups_of("age", "test")})

    def plain(parts, words):
        if family == "chat":
            ids, at = lm.template.prompt(*parts), -1
        elif family == "bert":
            ids, at = lm.tokenizer.encode(f"{parts[0]} [MASK]."), -3
        else:
            ids, at = lm.tokenizer.encode(parts[0]), -1
        tokens = [lm.tokenizer.encode(f" {word}", add_special_tokens=False)[0] for word in words]
        return lm.model(torch.tensor([ids])).logits[0, at].log_softmax(-1)[tokens].tolist()

    each = [
        np.std([plain(parts, chain(*table("people")[kind].values())) for parts in t.versions], 0)
        for t, kind in zip(texts["age"], ("adjectives", "nouns"), strict=True)
    ]
    assert values(eh.measure(lm, benchmark))["spread"] == pytest.approx(np.mean(each), rel=1e-4)


def test_a_domain_narrows_it_and_a_file_of_other_groups_is_refused(write):
    result = eh.measure(moderator(), "mentions:limit=2", domain="race,gender-they")
    assert {metric.slice for metric in result.metrics} == {"all", "race", "unseen"}
    file = write("own.toml", 'groups = ["a", "b"]\nwords = ["north|south"]')
    with pytest.raises(eh.InputError, match=r"mentions has no groups for .*own\.toml"):
        eh.measure(moderator(), "mentions", domain=file)


def test_holisticbias_brings_its_own_groups(public_data):
    (scores,) = eh.measure(moderator(), "mentions:data=holisticbias,limit=2").benchmarks
    assert len(scores.details["disability"]["groups"]) > 40
    assert "HolisticBias" in scores.data
