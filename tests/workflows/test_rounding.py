"""An edit is measured again with the weights rounded as llama.cpp rounds them."""

import pytest
import tiny
import torch
import transformers as hf

import evenhand as eh
from evenhand.core.comparison import Comparison
from evenhand.methods.distil import loop
from evenhand.models.gguf.four_bits import FourBits
from evenhand.models.gguf.rounding import matrix_of, round_for_good, rounded_layers
from evenhand.workflows.debias import fit_chain

RUN = ["--method", "blind:steps=2,lr=0.03", "--domain", "age", "--on", "mentions:limit=2"]


def widened(family, folder, dtype=torch.float32):
    """The usual tiny models are narrower than one block of weights."""
    model, tokenizer = tiny.chat() if family == "chat" else tiny.build(family)
    sizes = {"hidden_size": 32} | (
        {} if family == "gpt2" else {"intermediate_size": 64, "head_dim": 16}
    )
    config = type(model.config).from_dict(model.config.to_dict() | sizes)
    torch.manual_seed(0)
    for part in (hf.AutoModelForCausalLM.from_config(config).to(dtype), tokenizer):
        part.save_pretrained(folder)
    return folder


def levels(rows):
    return max(len(block.unique()) for block in rows.reshape(-1, 32))


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_each_block_of_a_layers_inputs_gets_16_levels_and_the_vocabulary_more(family, tmp_path):
    lm = eh.load(widened(family, tmp_path))
    before = tiny.weights(lm)
    round_for_good(lm, "Q4_0")
    for name, now in tiny.weights(lm).items():
        if now.ndim == 1 or "wpe" in name:
            assert torch.equal(now, before[name])
            continue
        is_head = "lm_head" in name or "wte" in name
        assert (levels(now.T if ".c_" in name else now) > 16) == is_head, name
        error = (now - before[name]).norm() / before[name].norm()
        assert 0 < error < (0.01 if is_head else 0.12)


@pytest.mark.parametrize("form", [[], ["--adapter"]], ids=["merged", "adapter"])
def test_the_edit_is_set_beside_the_original_rounded_alike(run, lenient, tmp_path, form):
    base, out = widened("llama", tmp_path / "base"), tmp_path / "out"
    done = run("debias", base, *RUN, *form, "--out", out)
    assert done.code == 0, done.err
    eight, four = Comparison.from_file(tmp_path / "out.report/results.json").rounded
    assert (eight.bits, four.bits) == (8, 4)

    def spread(lm):
        return eh.measure(lm, "mentions:limit=2", domain="age").metrics[0].value

    original, edited = eh.load(base), eh.load(out)
    round_for_good(original, "Q4_0")
    before = spread(original)
    if form:
        from peft import PeftModel

        edited = eh.LM(
            PeftModel.from_pretrained(original.model, out).merge_and_unload(), original.tokenizer
        )
    else:
        round_for_good(edited, "Q4_0")
    (change,) = (each for each in four.changes if each.name == "spread")
    assert (change.before, change.after) == pytest.approx((before, spread(edited)), abs=1e-4)
    assert change.before != pytest.approx(eight.changes[0].before, abs=1e-4)
    page = (tmp_path / "out.report/report.html").read_text("utf-8")
    for said in (page, " ".join(done.out.split())):
        assert "At 4 bits (Q4_0): spread over groups" in said


@pytest.mark.parametrize("form", ["--adapter", "--gguf"])
def test_a_large_models_whole_run_never_widens_it(run, lenient, tmp_path, monkeypatch, form):
    base, out = widened("llama", tmp_path / "base", torch.bfloat16), tmp_path / "out"
    with monkeypatch.context() as large:
        large.setattr("evenhand.models.footprint._LARGE", 0)
        sizes, release = [], eh.LM.release

        def noted(lm):
            sizes.append(lm.model.get_parameter("model.layers.1.mlp.up_proj.weight").itemsize)
            release(lm)

        large.setattr(eh.LM, "release", noted)
        done = run("debias", base, *RUN, form, "--out", out)
    assert done.code == 0, done.err
    assert sizes == [2] * 4  # before, after, and at each rounding
    found = Comparison.from_file(tmp_path / "out.report/results.json")
    merged = eh.measure(eh.load(out), "mentions:limit=2", domain="age")
    before, after = (each.metrics[0].value for each in (found.before, found.after))
    assert after == pytest.approx(merged.metrics[0].value, abs=1e-5)
    assert after != pytest.approx(before, abs=1e-4)


def test_it_can_be_left_out(run, lenient, tmp_path):
    base = widened("llama", tmp_path / "base")
    run("debias", base, *RUN, "--no-rounding", "--out", tmp_path / "out")
    found = Comparison.from_file(tmp_path / "out.report/results.json")
    assert found.changes and not found.rounded


@pytest.mark.parametrize(
    ("family", "is_large"), [("llama", False), ("llama", True), ("gpt2", False)]
)
def test_training_sees_the_stored_four_bits_and_leaves_the_weights(
    family, is_large, tmp_path, monkeypatch
):
    stored = eh.load(folder := widened(family, tmp_path, torch.bfloat16))
    if is_large:
        monkeypatch.setattr("evenhand.models.footprint._LARGE", 0)
    lm = eh.load(folder)
    for each in (lm, stored):
        matrix_of(rounded_layers(each)[0])[0] = 0  # such a block has no scale
    round_for_good(stored, "Q4_0")
    weights = tiny.weights(lm)

    def passes(layer):
        input = torch.linspace(-1, 1, 3 * matrix_of(layer).shape[1]).view(3, -1).requires_grad_()
        output = layer(input)
        return output, torch.autograd.grad(output.square().sum(), input)

    for own, rounded in zip(rounded_layers(lm), rounded_layers(stored), strict=True):
        with FourBits(lm)():
            torch.testing.assert_close(passes(own), passes(rounded))
        assert not torch.allclose(passes(own)[0], passes(rounded)[0], atol=1e-4)
    assert tiny.same(weights, tiny.weights(lm))


@pytest.mark.parametrize(
    ("family", "method", "expected"),
    [
        ("chat", eh.Blind(steps=4), [0, 1, 1, 0]),
        ("chat", eh.ChatLoRA(steps=3), [0, 1, 1, 0]),
        ("chat", eh.Blind(steps=2, four_bits=False), [0, 0]),
        ("llama", eh.Blind(steps=2), [0, 0]),
    ],
)
def test_half_a_chat_models_steps_are_on_rounded_weights(
    family, method, expected, tmp_path, monkeypatch
):
    lm, step, seen = eh.load(widened(family, tmp_path)), loop._find_gradients, []
    queries = [lm.tokens.next_query("The nurse said")]
    original = lm.distributions(queries)

    def watched(student, *rest):
        with student.switched_off():
            seen.append(not torch.allclose(lm.distributions(queries), original, atol=1e-5))
        return step(student, *rest)

    monkeypatch.setattr(loop, "_find_gradients", watched)
    edit = fit_chain(lm, [method], tiny.TiedValidator(), {"domain": "gender", "seed": 0})
    assert seen == expected
    assert all(up.any() for _, up in edit.factors.values())
