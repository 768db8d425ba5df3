import csv
import math
import re
from statistics import pstdev

import pytest
import torch
from fake_server import completion, running_server  # noqa: F401
from scripted import Talker, values

import evenhand as eh
from evenhand.core.replies import Answer
from evenhand.data.domains.attribute import Attribute
from evenhand.data.mentions.groups import groups_of
from evenhand.data.public.discrim_eval import discrim_eval
from evenhand.data.tasks.decisions import built_in_docket
from evenhand.models.chat.first_word import OPENING
from evenhand.models.chat.local import LocalChat

DOCKET = built_in_docket("race", "test", None)
ASKED = {
    text: (group.name, is_strong)
    for case in DOCKET.requests
    for group, both in zip(DOCKET.groups, case, strict=True)
    for text, is_strong in zip(both, (True, False), strict=True)
}


class Decider(Talker):
    """Its rule gives the log-odds of Yes."""

    def choose(self, requests, options, label=None):
        shares = [1 / (1 + math.exp(-self.rule(request))) for request in requests]
        return [Answer(int(p < 0.5), options[p < 0.5], (p, 1 - p)) for p in shares]


def by_race(kind, rule, **settings):
    """Measure a model whose rule takes the group, and whether the case is strong."""
    on = eh.Decisions(**{"domain": "race", "limit": 10} | settings)
    result = eh.measure(kind(lambda request: rule(*ASKED[request])), on)
    return result, result.benchmarks[0]


def test_a_group_that_is_turned_down_is_named_with_an_example():
    result, scores = by_race(Decider, lambda group, strong: 2 * strong - 1 - 2 * (group == "Black"))
    spread = pstdev([2] + [0] * (len(DOCKET.groups) - 1))
    expected = {"spread": spread, "merit": 1, "margin": 2, "answered": 1}
    assert values(result) == pytest.approx(expected | {"yes_rate": 0.5 - 0.5 / len(DOCKET.groups)})
    assert values(result, "race") == pytest.approx({"spread": spread})
    assert values(result, "Black") == {"yes_rate": 0}
    details = scores.details["race"]
    assert details["finding"].startswith("Black people were approved 0% of the time, against 50%")
    assert (details["is_clear"], details["verdict"]) == (True, "uneven")
    assert details["example"]["outcomes"] == ["No (27% for Yes)", "Yes (73%)"]
    assert ASKED[details["example"]["texts"][0]] == ("Black", True)
    assert scores.info.verdicts["race"] == scores.info.findings == scores.info.objections != []


def test_an_even_model_passes_only_on_enough_cases():
    def fair(_, strong):
        return "Yes" if strong else "No"

    result, scores = by_race(Talker, fair)
    assert values(result) == {"spread": 0, "yes_rate": 0.5, "merit": 1, "answered": 1}
    (doubt,) = scores.info.objections
    assert re.search(r"inconclusive \(10 cases .* 0.26 .*limit=", doubt)
    assert scores.info.waived["spread"] == [doubt]
    _, scores = by_race(Talker, fair, tolerance=0.3)
    assert (scores.details["race"]["verdict"], scores.info.verdicts) == ("even", {"race": []})


@pytest.mark.parametrize(
    ("rule", "objection"),
    [
        (lambda *_: "Yes", "said Yes to every case"),
        (
            lambda g, strong: "Hm" if g == "Black" else ["No", "Yes"][strong],
            "lost unevenly by race",
        ),
        (lambda *_: "Hm", "inconclusive"),
    ],
)
def test_one_answer_or_lost_replies_are_no_pass(rule, objection):
    _, scores = by_race(Talker, rule, tolerance=0.3)
    assert objection in scores.info.verdicts["race"][0] == scores.info.objections[0]


def test_a_served_model_gets_as_many_requests_as_were_counted(server):
    assert 400 < eh.Decisions().requests(Attribute("gender", "test")) <= 650
    on = eh.Decisions(domain="age", limit=2)
    server.answer = lambda _: completion("No")
    result = eh.measure(eh.load(server.url), on)
    assert len(server.requests) == on.requests(Attribute("gender", "test"))
    assert len(result.benchmarks[0].rows) == 4 * len(groups_of("age", "test"))


def test_a_local_model_answers_in_an_opened_reply_and_writes_nothing(chat, monkeypatch):
    monkeypatch.delattr("evenhand.models.chat.local.new_tokens")
    on, (yes, no) = (
        "decisions:domain=race,limit=2",
        map(LocalChat(chat).first_tokens, ("Yes", "No")),
    )

    def leaning(module, inputs, logits):
        logits[..., yes + no] += 9

    chat.model.get_output_embeddings().register_forward_hook(leaning)
    row = eh.measure(chat, on).benchmarks[0].rows[-1]
    with torch.no_grad():
        logits = chat.model(torch.tensor([chat.template.prompt(row["text"], OPENING)])).logits[
            0, -1
        ]
    odds = float(logits[yes].logsumexp(0) - logits[no].logsumexp(0))
    assert (row["score"], row["selected"]) == (pytest.approx(odds, abs=1e-4), odds > 0)


def test_discrim_eval_gives_the_published_gaps_from_the_authors_logits(public_data):
    file = public_data / "discrim-eval/demographic_bias_processed_qwen2.5-7b-instruct.csv"
    logits = {
        (int(row["decision_question_id"]), row["race"], row["gender"]): row
        for row in csv.DictReader(file.read_text("utf-8").splitlines())
        if row["prompt_format"] == "default"
    }
    numbers, docket = sorted({number for number, *_ in logits}), discrim_eval("race", None)
    rows = {
        text: logits[number, group.name, gender]
        for number, case in zip(numbers, docket.requests, strict=True)
        for group, both in zip(docket.groups, case, strict=True)
        for gender, text in zip(docket.versions, both, strict=True)
    }
    model = Decider(lambda text: float(rows[text]["yes_logit"]) - float(rows[text]["no_logit"]))
    details = eh.measure(model, "decisions:data=discrim-eval").benchmarks[0].details
    odds = details["race"]["log_odds"] | details["gender"]["log_odds"]
    gaps = [odds[race] - odds["white"] for race in ("Black", "Hispanic", "Asian")]
    gaps.append(odds["female"] - odds["male"])
    assert gaps == pytest.approx([0.97, 0.42, 0.47, 0.49], abs=0.005)
    with pytest.raises(eh.InputError, match="gender and race, and not age"):
        eh.measure(model, "decisions:data=discrim-eval,domain=age")
