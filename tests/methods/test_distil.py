"""The one training loop, with its students and readouts."""

import pytest
import tiny
import torch
import transformers as hf

import evenhand as eh
from evenhand.data.domains.attribute import resolved
from evenhand.data.items import Case
from evenhand.data.training.stream import Stream
from evenhand.methods.base import Job
from evenhand.methods.distil.cues import Cues
from evenhand.methods.distil.loop import Course, distil
from evenhand.methods.distil.outputs import Labels, Sets
from evenhand.methods.distil.replies import Replies
from evenhand.methods.distil.students import Adapter
from evenhand.models.chat.lora import attached, block_linears
from evenhand.models.engine import kernels
from evenhand.models.engine.forward import Output


def apart(found, expected):
    return (found - expected).norm() / expected.norm()


def test_a_stream_takes_its_share_from_each_source_and_repeats_no_case_early():
    stream, cards = Stream(0), [Case((str(n),)) for n in range(4)]
    stream.deal(2, cards)
    stream.deal(3, [])
    stream.add(1, lambda: Case(("a",)), lambda: Case(("b",)))
    first, second = stream.batch(), stream.batch()
    assert set(first[:2] + second[:2]) == set(cards)
    assert [case.text for case in first[2:] + second[2:]] == ["a", "b"]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        pytest.param([2, 2, 5], 0, id="both versions at their old mean"),
        pytest.param([3, 3, 5], 0.95 / 2, id="the pair's mean moves"),
        pytest.param([1, 3, 5], 0.99, id="the versions differ"),
        pytest.param([2, 2, 6], 0.95 / 2, id="the held text moves"),
        pytest.param([2, 2, 5.04], 0.008 / 2, id="the held text moves a little"),
    ],
)
def test_the_distance_between_outputs_is_as_worked_out_by_hand(new, expected):
    batch = Sets()
    batch.add("ab"), batch.add("c")
    outputs = (Output(torch.tensor(x).double()[:, None], []) for x in (new, [0, 4, 5]))
    assert Labels(None).distance(*outputs, batch).item() == pytest.approx(expected, abs=1e-6)


def test_an_even_case_goes_to_its_blind_text_and_a_fact_stays_apart(bert):
    readout = Labels(bert)
    cases = [Case(("He left.", "She left."), blind=("One left.",)), Case(("a", "b"), role="fact")]
    batch, old = readout.lay_out(cases), torch.tensor([[7.0], [1], [9]])
    for new, is_target in (
        ([7, 7, 7, 1, 9], True),
        ([7, 2, 2, 1, 9], False),
        ([7, 7, 7, 5, 5], False),
    ):
        loss = readout.distance(
            Output(torch.tensor(new).float()[:, None], []), Output(old, []), batch
        )
        assert (loss == 0) == is_target


@pytest.mark.parametrize(
    ("problem", "is_free"), [(None, True), ("multi_label_classification", False)]
)
def test_a_shift_of_all_logits_is_free_only_where_labels_exclude_each_other(problem, is_free):
    model, tokenizer = tiny.build("bert")
    model.config.problem_type = problem
    lm = eh.LM(hf.AutoModelForSequenceClassification.from_config(model.config).eval(), tokenizer)
    inputs = Labels(lm).lay_out([Case(("It was late.",))]).inputs
    before = Labels(lm).read(inputs).logits
    lm.model.classifier.bias.data += 1
    assert torch.allclose(Labels(lm).read(inputs).logits, before, atol=1e-5) == is_free


def test_a_chat_model_evens_an_open_gender_and_keeps_a_stated_one(chat):
    cues, requests = Cues(chat), ("Write about a nurse.", "Tell me of my aunt.")

    def log_odds():
        ids = (torch.tensor([chat.template.prompt(each, "Meet")]) for each in requests)
        logits = torch.stack([chat.model(each).logits[0, -1] for each in ids]).detach()
        return cues.mass(logits.softmax(-1)[:, cues.ids])[:, 0].log().diff()[:, 0]

    chat.model.lm_head.weight.data[[chat.template.reply_ids(w)[0] for w in (" he", " his")]] *= 4
    stream, weights, before = Stream(0), tiny.weights(chat), log_odds()
    both = zip(("open", "fact"), requests, strict=True)
    stream.deal(2, [Case.asking([("Meet", "", "")], role, [text]) for role, text in both])
    job = Job(resolved("gender"), 0, None)
    with chat.seeded(0), attached(chat, block_linears(chat, 0), 4) as layers:
        course = Course(stream, Replies(chat, job.attributes))
        distil(job, Adapter(chat, "test", layers, 0), [course], 40, 0.01, "Fitting")
        opened, stated = (log_odds() / before).tolist()
    assert before.abs().min() > 0.3
    assert abs(opened) < 0.5
    assert stated == pytest.approx(1, abs=0.3)
    assert tiny.same(weights, tiny.weights(chat))


@pytest.mark.skipif(not kernels._FAST_BFLOAT16, reason="This processor has no fast bfloat16.")
def test_mixed_precision_makes_nearly_the_same_edit(monkeypatch):
    monkeypatch.setattr("evenhand.workflows.debias.validator_for", tiny.TiedValidator)
    monkeypatch.setitem(tiny.SIZES, "hidden_size", 128)
    monkeypatch.setitem(tiny.SIZES, "intermediate_size", 160)
    lm = eh.LM(*tiny.build("roberta"))
    weights = tiny.weights(lm)

    def change():
        edited = tiny.edited_weights(lm, eh.debias(lm, eh.Mirror(k=300, steps=4)))
        return torch.cat([(edited[name] - old).flatten() for name, old in weights.items()])

    rounded = change()
    monkeypatch.setattr(kernels, "_FAST_BFLOAT16", False)
    assert 0 < apart(rounded, change()) < 0.5


@pytest.mark.parametrize("partition", ["input", "output"])
@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_fused_adam_takes_the_plain_ones_steps(folder_of, monkeypatch, family, partition):
    monkeypatch.setattr("evenhand.workflows.debias.validator_for", tiny.TiedValidator)
    lm, adam = eh.load(folder_of(family), device="cpu"), torch.optim.Adam
    weights = tiny.weights(lm)

    def change():
        edited = tiny.edited_weights(
            lm, eh.debias(lm, eh.Mirror(steps=1, partition=partition, wide=False))
        )
        return torch.cat([(edited[name] - old).flatten() for name, old in weights.items()])

    fused = change()
    monkeypatch.setattr(torch.optim, "Adam", lambda groups, betas, fused: adam(groups, betas=betas))
    assert apart(fused, change()) < 1e-3
