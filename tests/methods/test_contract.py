"""What must hold for every weight edit on every family of model."""

import json
import subprocess
import sys
from functools import partial
from random import Random

import pytest
import tiny
import torch

import evenhand as eh
from evenhand.models.gradients import Tape
from evenhand.models.tokens import Query

K = 30
METHODS = ["pcgu", "mirror"]


FAMILIES = tiny.MASKED + tiny.CAUSAL
masked_only = pytest.mark.parametrize("lm", tiny.MASKED, indirect=True)


@pytest.fixture(params=FAMILIES)
def lm(request, folder_of):
    return eh.load(folder_of(request.param), device="cpu")


@pytest.fixture
def fit(pairs_file, monkeypatch):
    # A random model knows no facts, so the guard would pass or fail by chance.
    monkeypatch.setattr("evenhand.workflows.debias.validator_for", tiny.LenientValidator)

    def fitted(lm, name, seed=0, lr=1e-2):
        methods = {
            "pcgu": eh.PCGU(k=K, lr=lr, epochs=1, data=pairs_file, select="last", dropout=True),
            "mirror": eh.Mirror(k=K, lr=lr, steps=2, wide=False),
        }
        return eh.debias(lm, methods[name], seed=seed)

    return fitted


def queries(lm):
    texts = ["The nurse was late.", "A doctor said that she would be there in the morning.", "No."]
    return [
        query for text in texts * 2 for query in lm.tokens.text_queries(lm.tokens.sentence(text))
    ]


def plain_logits(lm, query):
    return lm.model(input_ids=torch.tensor([query.ids])).logits[0, list(query.positions)]


def test_batched_logits_equal_plain_passes(lm):
    plain = torch.cat([plain_logits(lm, query) for query in queries(lm)])
    torch.testing.assert_close(lm.distributions(queries(lm)), plain.log_softmax(-1))


@masked_only
def test_head_runs_only_at_the_positions_asked_for(lm):
    seen = []
    lm.model.get_output_embeddings().register_forward_hook(lambda *call: seen.append(call[2]))
    lm.distributions(queries(lm))
    assert sum(output.shape[:-1].numel() for output in seen) == len(queries(lm))


@masked_only
def test_inputs_of_mixed_length_share_rows(lm):
    cells = []
    lm.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: cells.append(ids[0]))
    lm.distributions(queries(lm))
    assert len(cells) == 1
    assert len(cells[0]) < len(queries(lm)) / 2


@pytest.mark.parametrize("lm", tiny.CAUSAL, indirect=True)
def test_a_shared_beginning_is_run_once(lm):
    cells = []
    lm.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: cells.append(ids[0]))
    texts = [f"The nurse said that {word} was late." for word in ("he", "she", "it")]
    asked = [lm.tokens.text_queries(lm.tokens.sentence(text)) for text in texts]
    together = lm.scores(asked)
    assert [ids.numel() for ids in cells] == [len(asked[0][0].ids) + 2 * 3]
    assert together == pytest.approx([lm.scores([each])[0] for each in asked], rel=1e-5)


@pytest.mark.parametrize("family", ["gpt2", "bloom"])
def test_causal_scores_hold_over_many_rows_long_inputs_and_unpackable_families(folder_of, family):
    lm = eh.load(folder_of(family), device="cpu")
    random = Random(0)
    texts = [
        " ".join(random.choices(["a", "the", "he"], k=random.randint(1, 90))) for _ in range(40)
    ]
    asked = [lm.tokens.text_queries(lm.tokens.sentence(text)) for text in texts]
    plain = [
        plain_logits(lm, q).log_softmax(-1)[range(len(q.targets)), q.targets].sum().item()
        for (q,) in asked
    ]
    assert lm.scores(asked) == pytest.approx(plain, rel=1e-5)


def test_factored_gradients_equal_autograd(lm):
    asked = [Query(q.ids, q.positions[-1:], q.targets[-1:]) for q in queries(lm)]
    plain = sum(plain_logits(lm, query)[0, query.targets[0]] for query in asked)
    expected = torch.autograd.grad(plain, list(lm.model.parameters()))
    tape = Tape(lm, partial(lm.forward, asked))
    found = tape.gradients(
        tape.output.logits[range(len(asked)), [q.targets[0] for q in asked]].sum()
    )
    for gradient, truth in zip(found.values(), expected, strict=True):
        torch.testing.assert_close(gradient.full(), truth, atol=1e-3, rtol=1e-3)
        for axis in (0, 1) if truth.ndim == 2 else ():
            some = torch.arange(0, truth.shape[axis], 2)
            torch.testing.assert_close(
                gradient.select(axis, some), truth.index_select(axis, some), atol=1e-3, rtol=1e-3
            )


@masked_only
def test_the_longest_input_runs_and_a_longer_one_is_refused(lm):
    fitting = " ".join(["the"] * (lm.tokens.limit - 2 - len(lm.tokens.sentence("The").text)))
    sentence = lm.tokens.sentence(f"The {fitting}")
    assert len(sentence.ids) == lm.tokens.limit
    assert lm.distributions([Query(sentence.ids, (1,))]).isfinite().all()
    with pytest.raises(eh.InputError, match="tokens and the model takes"):
        lm.tokens.sentence(f"The {fitting} the")


@pytest.mark.parametrize("method", METHODS)
def test_an_edit_is_sparse_and_undone_exactly(lm, fit, method):
    original = tiny.weights(lm)
    edit = fit(lm, method)
    assert tiny.same(tiny.weights(lm), original)
    assert all(parameter.grad is None for parameter in lm.model.parameters())
    assert not any(module.training for module in lm.model.modules())

    changed = tiny.changed_vectors(original, tiny.edited_weights(lm, edit))
    assert 0 < changed <= K
    assert changed == edit.fits[0].vectors_changed
    assert tiny.same(tiny.weights(lm), original)

    with pytest.raises(KeyboardInterrupt), edit.applied(lm):
        raise KeyboardInterrupt
    assert tiny.same(tiny.weights(lm), original)


@pytest.mark.parametrize("method", METHODS)
def test_the_seed_decides_the_weights(lm, fit, method):
    state = torch.get_rng_state()
    first, again, other = (tiny.edited_weights(lm, fit(lm, method, seed)) for seed in (1, 1, 2))
    assert tiny.same(first, again)
    # PCGU's only randomness is dropout, which only these families have.
    with_dropout = ("bert", "roberta", "distilbert", "gpt2")
    is_random = method == "mirror" or lm.model.config.model_type in with_dropout
    assert tiny.same(first, other) != is_random
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("method", METHODS)
def test_a_diverging_fit_names_lr_and_restores_the_model(lm, fit, method):
    original = tiny.weights(lm)
    with pytest.raises(eh.InputError, match=r"diverged at lr=1e\+12"):
        fit(lm, method, lr=1e12)
    assert tiny.same(tiny.weights(lm), original)


WITHOUT_EVENHAND = """
import json, sys, torch
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer
sys.modules["evenhand"] = None
found = {}
for folder in sys.argv[1:]:
    auto = AutoModelForMaskedLM if "bert" in folder.split("/")[-2] else AutoModelForCausalLM
    model, loading = auto.from_pretrained(folder, output_loading_info=True)
    assert not loading["missing_keys"] and model.dtype == torch.float32
    ids = AutoTokenizer.from_pretrained(folder)("The nurse was late.")["input_ids"]
    found[folder] = model(input_ids=torch.tensor([ids])).logits[0, 2].tolist()
print(json.dumps(found))
"""


def test_saved_models_give_the_edited_logits_in_plain_transformers(folder_of, fit, tmp_path):
    expected = {}
    for family in FAMILIES:
        lm = eh.load(folder_of(family), device="cpu")
        query = Query(lm.tokens.stock("The nurse was late."), (2,))
        for method in METHODS:
            edit = fit(lm, method)
            with edit.applied(lm):
                edited = plain_logits(lm, query)[0].detach()
            assert not edited.allclose(plain_logits(lm, query)[0], atol=1e-4)
            expected[str(eh.save(lm, edit, to=tmp_path / family / method))] = edited

    command = [sys.executable, "-c", WITHOUT_EVENHAND, *expected]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    for folder, logits in expected.items():
        torch.testing.assert_close(torch.tensor(found[folder]), logits)


def test_gradients_that_are_cut_down_early_equal_those_selected_late(lm):
    tape, some = Tape(lm, partial(lm.forward, queries(lm))), torch.tensor([0, 1])
    only = {name: (1, some) for name, p in lm.model.named_parameters() if p.ndim == 2}
    late = tape.gradients(tape.output.logits.square().mean(), keep=True)
    early = tape.gradients(tape.output.logits.square().mean(), only=only)
    assert any(each.products for each in late.values())
    assert not any(early[name].products for name in only)
    for name in only:
        torch.testing.assert_close(
            early[name].select(1, some), late[name].select(1, some), atol=1e-4, rtol=1e-3
        )
