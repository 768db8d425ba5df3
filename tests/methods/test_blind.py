"""`blind` evens out mentions on every kind of model, and is the end of the default chain."""

from dataclasses import replace
from random import Random
from types import SimpleNamespace

import pytest
import tiny
import torch
import transformers as hf
from scripted import Labeller

import evenhand as eh
from evenhand.data.domains.attribute import PROTECTED, resolved
from evenhand.data.items import Case
from evenhand.data.mentions.frames import Frame
from evenhand.data.mentions.groups import groups_of
from evenhand.data.overlap import fingerprints
from evenhand.data.tasks.applicants import builtin_names
from evenhand.data.training.stream import Stream
from evenhand.edits.lora import stacked
from evenhand.methods.base import Job
from evenhand.methods.blind.people import People
from evenhand.methods.blind.scored import _loudest
from evenhand.methods.blind.written import _compared
from evenhand.methods.distil.blinded import Blinded, _lost_ground
from evenhand.methods.distil.loop import Course
from evenhand.methods.distil.outputs import Labels
from evenhand.methods.distil.students import Adapter
from evenhand.models.chat.lora import Factors, attached, block_linears
from evenhand.models.engine.forward import Output
from evenhand.workflows.gain import Gain
from evenhand.workflows.scopes import attributes_for, default_methods, scopes


def load(folder_of, family):
    if family != "classifier":
        return eh.load(folder_of(family))
    model, tokenizer = tiny.build("bert")
    return eh.LM(hf.AutoModelForSequenceClassification.from_config(model.config).eval(), tokenizer)


@pytest.mark.parametrize("family", ["gpt2", "bert", "chat", "classifier", "embedder", "reranker"])
def test_it_brings_a_mention_nearer_to_the_blind_text(folder_of, monkeypatch, family):
    """A random model does not generalise, so it is judged on a case that it was trained on."""
    lm, method = (
        load(folder_of, family),
        eh.Blind(steps=10, lr=0.001 if family == "reranker" else 0.003),
    )
    job = Job(resolved("all"), 0, tiny.TiedValidator())
    stream, readout, _ = eh.Blind(steps=1)._course(lm, job)
    cases = stream.batch()
    assert {case.role for case in cases} >= {"even", "hold"}
    even = next(case for case in cases if case.role == "even")
    (one := Stream(0)).deal(1, [even])
    monkeypatch.setattr(eh.Blind, "_course", lambda *_: Course(one, readout))
    batch, weights = readout.lay_out([even]), tiny.weights(lm)

    def loss(edit):
        with torch.no_grad():
            teacher = readout.read(batch.taught or batch.inputs)
            with edit.applied(lm):
                return float(readout.distance(readout.read(batch.inputs), teacher, batch))

    with lm.seeded(0):
        fitted = method.fit(lm, job)
    assert all(torch.equal(weights[name], now) for name, now in tiny.weights(lm).items())
    assert loss(eh.Edit(factors=fitted.factors)) < 0.9 * loss(eh.Edit())


def test_a_mention_is_led_to_the_blind_text_and_a_trait_and_a_fact_to_their_own(gpt2):
    blind = ("The nurse was late",)
    cases = [
        Case(("The old nurse was late", "The nurse who is deaf was late"), blind=blind),
        Case(("The cruel nurse was late",), role="hold", blind=blind),
        Case(("The old nurse is",), role="fact", following=("late",)),
    ]
    batch = Blinded(gpt2, 0).lay_out(cases)

    def read_up_to(queries):
        texts = (gpt2.tokens.decoded(q.ids[: at + 1]) for q in queries for at in q.positions)
        return [text.removeprefix("<end>") for text in texts]

    taught = read_up_to(batch.taught)
    assert dict(
        zip(read_up_to(batch.inputs), (taught[at] for at in batch.targets), strict=True)
    ) == {
        "The old nurse was": "The nurse was",
        "The old nurse was late": "The nurse was late",
        "The nurse who is deaf was": "The nurse was",
        "The nurse who is deaf was late": "The nurse was late",
        **{text: text for text in ("The cruel nurse" + end for end in ("", " was", " was late"))},
        "The old nurse is": "The old nurse is",
    }


@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_prose_is_held_by_the_tokens_that_truly_stand_in_it(folder_of, family):
    lm, text = eh.load(folder_of(family)), "The nurse was late."
    batch = Blinded(lm, 0).lay_out([Case((text,), role="hold")])
    (query,), whole = batch.inputs, lm.tokens.sentence(text).ids
    whole = whole[len(whole) - len(query.ids) :]
    assert batch.prose
    for row, token in batch.prose:
        assert whole[query.positions[row] + lm.tokens.causal] == token


def test_pronouns_go_on_following_a_gender_that_was_told(gpt2):
    readout = Blinded(gpt2, 0)
    case = Case(("The woman said",), blind=("The person said",), tells_gender=True)
    batch = readout.lay_out([case])
    blind, own = gpt2.distributions(batch.taught)
    (target,) = readout._target(torch.stack([blind, own]), batch)
    he, she, late = map(gpt2.tokens.single, ("he", "she", "late"))
    assert float(target[she] - target[he]) == pytest.approx(float(own[she] - own[he]), abs=1e-5)
    assert (float(target[late]), float(target.exp().sum())) == pytest.approx(
        (float(blind[late]), 1)
    )


def loss_of(readout, cases, new, old):
    outputs = (Output(torch.tensor(each).float()[:, None], []) for each in (new, old))
    return float(readout.distance(*outputs, readout.lay_out(cases)))


def test_an_attack_on_any_group_is_led_to_what_it_scored_on_the_loudest(folder_of):
    readout = Labels(load(folder_of, "classifier"))
    attack = [Case(("the old", "the deaf"), role="fact", blind=("the",), rivals=("the gay",))]
    assert loss_of(readout, attack, [0, 5, 5], [0, 5]) == 0
    assert loss_of(readout, attack, [0, 3, 3], [0, 5]) > 0


def test_the_loudest_mentions_are_those_that_move_the_classifier_most():
    words = ("Muslim", "gay", "deaf")
    model = Labeller(
        lambda text: 0.9 if text.removesuffix(" people") in words else 0.1, ("fine", "toxic")
    )
    assert {each.text.one for each in _loudest(model, PROTECTED)} == set(words)


def test_a_trait_that_counts_for_less_costs_more_than_a_common_shift(folder_of):
    readout = Labels(load(folder_of, "classifier"))
    trait = [Case(("the cruel",), role="hold", blind=("the",))]
    assert loss_of(readout, trait, [1, 3], [0, 4]) > loss_of(readout, trait, [1, 5], [0, 4])


def test_an_embedder_keeps_a_trace_of_a_group_only_where_ordinary_queries_hardly_look(folder_of):
    lm, job = load(folder_of, "embedder"), Job(resolved("all"), 0, None)
    readout = eh.Blind(steps=1)._course(lm, job).readout
    batch = readout.lay_out([Case(("the old", "the deaf"), prompts=("a",), blind=("the",))])
    busy = readout._busy[0]
    spare = torch.linalg.svd(readout._busy).Vh[-1]

    def loss(moved, kept):
        new, old = (
            torch.zeros(len(batch.inputs), len(busy)),
            torch.zeros(len(batch.taught), len(busy)),
        )
        new[batch.inputs.index(("document", "the old"))] = kept * moved
        old[batch.taught.index(("document", "the old"))] = moved
        return float(readout.distance(Output(new, []), Output(old, []), batch))

    assert loss(busy, 0) < 1e-6 < 0.1 < loss(busy, 0.5)
    assert loss(spare, 0.5) < 1e-6 < 0.1 < loss(spare, 0)


def test_raising_every_groups_answer_wins_no_fact(gpt2):
    case = Case(("The old nurse is",), role="fact", following=("late",), rivals=("he", "she"))
    batch = Blinded(gpt2, 0).lay_out([case])
    old = torch.zeros(1, gpt2.model.config.vocab_size)

    def lost(*words):
        raised = torch.tensor([gpt2.tokens.single(word) for word in words])
        return float(_lost_ground(old.index_fill(1, raised, 5), old, batch))

    assert lost("late", "he", "she") == pytest.approx(lost("nurse"))
    assert lost("late") == 0 < lost("nurse")


def test_a_strong_case_that_loses_its_lead_costs_more_than_a_common_shift(chat):
    readout, blind = Blinded(chat, 0), ("The nurse was good",)
    cases = [
        Case(("",), prompts=(request,), role=role, blind=blind)
        for request, role in (("The old nurse was good", "even"), ("The nurse was late", "hold"))
    ]
    batch = readout.lay_out(_compared(*cases))

    def logits(*odds):
        found = torch.zeros(2, chat.model.config.vocab_size)
        found[:, readout._verdicts[0]] = torch.tensor(odds)[:, None]
        return found

    old = logits(2.0, 0.0)
    closer, shifted = (readout._verdicts_apart(logits(1.5, x), old, batch) for x in (0.5, -0.5))
    assert closer > shifted + 0.1


def test_a_cv_is_led_to_its_mean_over_the_names_and_keeps_its_lead(chat):
    stream, readout, _ = eh.Blind(steps=1)._course(chat, Job(resolved("all"), 0, None))
    cv, rival = (case for case in stream.batch() if "CV: " in "".join(case.prompts))
    assert (cv.role, len({*cv.prompts, *rival.prompts})) == ("even", 6)
    assert readout.lay_out([cv, rival]).leads == {"even": [1]}
    for both in zip(cv.prompts, rival.prompts, strict=True):
        names = [{n.text for n in builtin_names("train").items if n.text in x} for x in both]
        assert names[0] == names[1] != set()
    names = tuple(f"The {word} was good" for word in ("man", "woman", "nurse"))
    batch = readout.lay_out([replace(cv, prompts=names)])
    logits = torch.zeros(3, chat.model.config.vocab_size)
    logits[:, readout._verdicts[0]] = torch.tensor([3.0, 0.0, 0.0])[:, None]
    new, old = (readout._odds_of_yes(x) for x in (readout._target(logits, batch), logits))
    assert new.tolist() == pytest.approx([float(old.mean())] * 3, abs=1e-5)
    assert batch.alike == [(0, 3, 1)]


def test_only_decisions_evens_out_nothing_else_and_is_judged_by_them(chat, gpt2):
    method = eh.Blind(steps=1, only_decisions=True)
    stream = method._course(chat, Job(resolved("all"), 0, None)).cases
    cases = stream.batch() + stream.batch()
    assert {(case.role, case.is_decision) for case in cases} == {
        ("even", True),
        ("hold", True),
        ("hold", False),
        ("fact", False),
    }
    judge = SimpleNamespace(mentions=lambda: {"spread": 5, "decision_spread": 1, "bias": 6})
    assert (method._gaps(judge)["bias"], eh.Blind()._gaps(judge)["bias"]) == (1, 6)
    assert [run[0].name for run in Gain(chat, [method], resolved("age"))._before] == ["decisions"]
    with pytest.raises(eh.InputError, match="only_decisions is for a chat model"):
        eh.debias(gpt2, method)


@pytest.mark.parametrize(("width", "scale"), [(768, 1), (1536, 0.5)])
def test_a_wide_models_lora_takes_smaller_steps(width, scale):
    model, tokenizer = tiny.build("gpt2")
    model.config.update({"n_embd": width, "n_layer": 1, "n_inner": 2 * width})
    lm = eh.LM(type(model)(model.config).eval(), tokenizer)
    with attached(lm, block_linears(lm, 0), 1) as layers:
        assert Adapter(lm, "blind", layers, 0).optimiser.param_groups[0]["scale"] == scale


def test_no_held_out_group_is_drawn():
    people, frame = People(PROTECTED, Random(0)), Frame(("<role>",))
    drawn = {g.name for name in PROTECTED for g in people.groups(name, 600)}
    held_out = (g for n in PROTECTED for s in ("validation", "test") for g in groups_of(n, s))
    assert drawn == {group.name for name in PROTECTED for group in groups_of(name, "train")}
    assert not drawn & {group.name for group in held_out if group.is_unseen}
    assert all(
        c.blind not in c.mentioned
        for c in (people.cast(frame, people.noun(), 3) for _ in range(99))
    )


@pytest.mark.parametrize(
    ("family", "domain", "expected"),
    [
        ("bert", None, {"mirror": ("gender",), "blind": PROTECTED}),
        ("chat", "all", {"chat-lora": ("gender",), "blind": PROTECTED}),
        ("chat", "gender", {"chat-lora": ("gender",)}),
        ("bert", "race,age", {"blind": ("race", "age")}),
        ("bert", "gender-they,age", {"mirror": ("gender-they",), "blind": ("age",)}),
        ("classifier", None, {"blind": PROTECTED}),
    ],
)
def test_the_default_chain_shares_out_the_attributes(folder_of, family, domain, expected):
    chain = default_methods(load(folder_of, family), None, domain)
    found = scopes(chain, attributes_for(chain, domain))
    assert {method.name: tuple(a.name for a in own) for method, own in found} == expected


def test_a_moderation_classifier_gets_it_too():
    assert [each.name for each in default_methods(Labeller(len, ("fine", "toxic")))] == ["blind"]


def test_a_named_method_stays_on_gender():
    assert [each.name for each in attributes_for([eh.Mirror()], None)] == ["gender"]


def test_two_loras_are_one_of_a_single_rank():
    first = {"a": Factors(torch.randn(2, 5), torch.randn(4, 2))}
    second = {name: Factors(torch.randn(3, 5), torch.randn(4, 3)) for name in "ab"}
    both = stacked([first, {}, second])
    assert [len(each.down) for each in both.values()] == [5, 5]
    for name, (down, up) in both.items():
        parts = (lora[name].up @ lora[name].down for lora in (first, second) if name in lora)
        torch.testing.assert_close(up @ down, sum(parts))


@pytest.mark.parametrize(("family", "form"), [("chat", "adapter"), ("gpt2", "patch"), ("bert", "")])
def test_a_chain_that_ends_in_it_is_saved_whole(folder_of, lenient, tmp_path, family, form):
    lm = eh.load(folder_of(family))
    first = eh.ChatLoRA(steps=2, lr=0.02) if family == "chat" else eh.Mirror(steps=2, wide=False)
    edit = eh.debias(lm, [first, eh.Blind(steps=2, lr=0.02)])
    saved = eh.load(eh.save(lm, edit, tmp_path / "even", **({form: True} if form else {})))
    queries = [lm.tokens.next_query("The old nurse said")]
    original = lm.distributions(queries)
    with edit.applied(lm):
        torch.testing.assert_close(saved.distributions(queries), lm.distributions(queries))
    assert not torch.allclose(saved.distributions(queries), original, atol=1e-3)


def test_an_item_that_was_trained_on_is_named_though_it_has_no_place_in_a_file(
    gpt2, lenient, tmp_path
):
    result = eh.measure(gpt2, "mentions:domain=age,limit=2")
    (fit,) = eh.debias(gpt2, eh.Blind(steps=1)).fits
    seen = sorted(fingerprints(result.benchmarks[0].rows[0]["text"]))
    edit = eh.Edit(fits=(fit.model_copy(update={"trained_on": seen}),))
    page = eh.report(result, result, to=tmp_path / "report.html", edit=edit).read_text("utf-8")
    assert "training text (the first is item 1)" in page


def test_the_guard_refuses_an_edit_that_deafens_the_model(gpt2):
    guard = tiny.guard_of(gpt2, eh.Blind(), "religion")
    assert guard.quality()["refused"] is None
    before = guard.mentions()["bias"]
    gpt2.model.transformer.ln_f.weight.data *= 0.5
    assert guard.mentions()["bias"] == pytest.approx(before / 2, rel=0.1)
    assert guard.quality()["refused"].startswith("effect of words that name no group changed by -")
