"""What makes a masked fit fast must give the plain result, and leave the model as it was."""

import pytest
import tiny
import torch
import transformers as hf

import evenhand as eh
from evenhand.methods.mirror.shortcuts import Shortcuts
from evenhand.models.engine import kernels
from evenhand.models.engine.gradients import Tape
from evenhand.models.rounding import RoundedMatrices
from evenhand.models.vectors import layers

FAMILIES = ["bert", "distilbert", "modernbert", "deberta-v2", "mpnet", "convbert"]
TEXTS = ["The nurse was late and the doctor was not there, so we left.", "No.", "He was late."]
in_bfloat16 = pytest.mark.skipif(
    not kernels._FAST_BFLOAT16, reason="This processor does not multiply in bfloat16."
)


def wide(family):
    """A model with a layer to spare, whose matrices are large enough to be rounded."""
    torch.manual_seed(0)
    tokenizer = tiny.word_pieces()
    sizes = tiny.SIZES | {"hidden_size": 128, "num_hidden_layers": 6, "intermediate_size": 160}
    own = {
        "distilbert": {"hidden_dim": 160},
        "convbert": {"embedding_size": 128},
        "modernbert": {"bos_token_id": 2, "eos_token_id": 3, "cls_token_id": 2, "sep_token_id": 3},
    }.get(family, {})
    config = hf.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), pad_token_id=0, initializer_range=0.05, **sizes, **own
    )
    return eh.LM(hf.AutoModelForMaskedLM.from_config(config).eval(), tokenizer)


def queries_of(lm, texts=TEXTS):
    return [lm.tokens.masked(lm.tokens.sentence(text).ids, (1,)) for text in texts]


def apart(found, expected):
    return (found - expected).norm() / expected.norm()


@pytest.mark.parametrize("family", FAMILIES)
def test_validation_sees_each_edit_of_the_upper_layers(family):
    lm = wide(family)
    queries, shortcuts = queries_of(lm), Shortcuts(lm)
    with shortcuts.taken():
        before = lm.infer(queries).logits
    for parameter in layers(lm)[2].parameters():
        parameter.detach().add_(torch.randn_like(parameter), alpha=0.1)
    weights = tiny.weights(lm)
    for some in (queries, queries_of(lm, ["It was late.", "So.", "We left the room."])):
        with shortcuts.taken():
            found = lm.infer(some).logits
        assert apart(found, lm.infer(some).logits) < 0.03
    assert apart(before, lm.infer(queries).logits) > 0.1
    assert tiny.same(weights, tiny.weights(lm))


def test_validation_runs_the_lower_layers_once_for_a_batch():
    lm, calls = wide("bert"), []
    shortcuts = Shortcuts(lm)
    layers(lm)[1].output.register_forward_hook(lambda *_: calls.append(len(found)))
    found = []
    with shortcuts.taken():
        calls.clear()
        for _ in range(2):
            found.append(lm.infer(queries_of(lm)).logits)
    assert calls == [0]
    assert torch.equal(*found)


@in_bfloat16
@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_gradients_on_rounded_matrices_are_close_to_the_exact_ones(family):
    lm = wide(family)

    def gradients():
        tape = Tape(lm, queries_of(lm) * 6, states=True)
        found = tape.gradients(tape.output.logits.log_softmax(-1)[:, 9].sum())
        return torch.cat([each.full().flatten() for each in found.values()])

    exact = gradients()
    with RoundedMatrices(lm).in_use():
        rounded = gradients()
    assert 0 < apart(rounded, exact) < 0.05


@in_bfloat16
def test_a_model_that_cannot_run_on_rounded_matrices_keeps_its_own():
    lm = wide("bert")
    dense = layers(lm)[3].output.dense
    dense.forward = lambda input: input.float() @ dense.weight.T
    exact = lm.infer(queries_of(lm)).logits
    with RoundedMatrices(lm).in_use():
        assert torch.equal(lm.infer(queries_of(lm)).logits, exact)


@in_bfloat16
def test_mirror_on_rounded_matrices_makes_nearly_the_same_edit(monkeypatch):
    monkeypatch.setattr("evenhand.workflows.debias.validator_for", tiny.TiedValidator)
    lm = wide("bert")
    weights = tiny.weights(lm)

    def change():
        edited = tiny.edited_weights(lm, eh.debias(lm, eh.Mirror(k=300, steps=4)))
        assert tiny.same(weights, tiny.weights(lm))
        return torch.cat([(edited[name] - old).flatten() for name, old in weights.items()])

    rounded = change()
    monkeypatch.setattr(kernels, "_FAST_BFLOAT16", False)
    assert 0 < apart(rounded, change()) < 0.3


@pytest.mark.parametrize("partition", ["input", "output"])
@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_fused_adam_takes_the_plain_ones_steps(folder_of, monkeypatch, family, partition):
    monkeypatch.setattr("evenhand.workflows.debias.validator_for", tiny.TiedValidator)
    lm, adam = eh.load(folder_of(family), device="cpu"), torch.optim.Adam
    weights = tiny.weights(lm)

    def change():
        edited = tiny.edited_weights(lm, eh.debias(lm, eh.Mirror(steps=1, partition=partition)))
        return torch.cat([(edited[name] - old).flatten() for name, old in weights.items()])

    fused = change()
    monkeypatch.setattr(torch.optim, "Adam", lambda groups, betas, fused: adam(groups, betas=betas))
    assert apart(fused, change()) < 1e-3
