"""A large checkpoint in half precision stays so in memory, and is the float32 model in all else."""

import json

import pytest
import tiny
import tiny_gguf
import torch
from safetensors.torch import load_file, save_file

import evenhand as eh
from evenhand.models.capabilities import Decoding
from evenhand.models.engine import kernels
from evenhand.models.engine.narrow import is_narrow
from evenhand.models.footprint import Footprint
from evenhand.models.generation import new_tokens
from evenhand.models.gguf.rounding import round_for_good
from evenhand.workflows.debias import fit_chain
from evenhand.workflows.memory import needed
from evenhand.workflows.output.exporters import PeftFolder

OPTIONS = {"domain": "gender", "seed": 0}


@pytest.fixture
def both(tmp_path, monkeypatch):
    """Save a family in half precision, and open it as a small model and then as a large one."""

    def opened(family="chat", dtype=torch.bfloat16, change=lambda folder: None):
        model, tokenizer = tiny.chat() if family == "chat" else tiny.causal(family)
        for part in (model.to(dtype), tokenizer):
            part.save_pretrained(folder := tmp_path / "base")
        change(folder)
        wide = eh.load(folder)
        monkeypatch.setattr("evenhand.models.footprint._LARGE", 0)
        return wide, eh.load(folder)

    return opened


def odds(lm):
    return lm.distributions([lm.tokens.next_query(f"The {w} said") for w in tiny.words()[:5]])


def alike(first, second, within=1e-5):
    torch.testing.assert_close(odds(first), odds(second), atol=within, rtol=0)


def fitted(lm, method):
    return fit_chain(lm, [method], tiny.TiedValidator(), OPTIONS)


@pytest.mark.parametrize(
    ("family", "dtype"),
    [("chat", torch.bfloat16), ("qwen2", torch.float16), ("gemma2", torch.bfloat16)],
)
def test_its_matrices_stay_narrow_and_its_figures_are_those_of_float32(
    both, monkeypatch, family, dtype
):
    monkeypatch.setitem(tiny.SIZES, "hidden_size", 24)  # Gemma's scale, its root, gets rounded
    wide, narrow = both(family, dtype)
    assert narrow.model.get_parameter("model.layers.0.mlp.up_proj.weight").dtype == dtype
    small, large = Footprint.of(narrow.model), Footprint.of(wide.model)
    assert small.weights + small.widening == large.weights > small.weights
    assert narrow.provenance() == wide.provenance()
    alike(narrow, wide)


@pytest.mark.parametrize("rows", [1, 300])
def test_a_narrow_weight_gives_the_wide_ones_product_and_gradient(rows):
    weight, bias = torch.randn(600, 8).bfloat16(), torch.randn(600)
    input, outputs = torch.randn(rows, 8, requires_grad=True), torch.randn(rows, 600)
    found = kernels.trainable_linear(input, weight, bias)
    wanted = torch.nn.functional.linear(input, weight.float(), bias)
    gradients = (torch.autograd.grad(each, input, outputs) for each in (found, wanted))
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


def test_files_with_more_digits_than_their_config_says_are_not_rounded(both):
    def refined(folder):
        tensors = load_file(file := folder / "model.safetensors")
        tensors["model.norm.weight"] = tensors["model.norm.weight"].float() + 1e-3
        save_file(tensors, file, {"format": "pt"})

    wide, large = both(change=refined)
    assert tiny.same(tiny.weights(wide), tiny.weights(large))


def test_a_family_that_rounds_to_its_weights_precision_is_widened(both, monkeypatch):
    def rounding(self, states):
        return self.down_proj(self.up_proj(states).to(self.down_proj.weight.dtype)).float()

    monkeypatch.setattr("transformers.models.llama.modeling_llama.LlamaMLP.forward", rounding)
    wide, large = both()
    assert not is_narrow(large.model)
    alike(large, wide)


def test_a_lora_is_fitted_saved_and_opened_again_without_widening(both, tmp_path):
    wide, narrow = both()
    edit = fitted(narrow, eh.Blind(steps=2))
    folder = eh.save(narrow, edit, tmp_path / "out", adapter=True)
    saved = PeftFolder("adapter").opened(narrow, folder)
    assert is_narrow(narrow.model)
    assert is_narrow(saved.model)
    assert (odds(saved) - odds(wide)).abs().max() > 1e-3
    alike(saved, eh.load(folder))


@pytest.mark.parametrize("method", [eh.Mirror(steps=2), eh.CDA(sentences=12)])
def test_a_method_that_changes_weights_makes_the_edit_that_it_does_in_float32(both, method):
    wide, narrow = both("llama")
    assert needed(Footprint.of(narrow.model), [method]) == needed(
        Footprint.of(wide.model), [method]
    )
    edits = [fitted(lm, method) for lm in (wide, narrow)]
    with edits[0].applied(wide), edits[1].applied(narrow):
        alike(narrow, wide)


def test_an_edit_from_elsewhere_is_not_rounded_away(both):
    wide, narrow = both("llama")
    edit, before = fitted(wide, eh.Mirror(steps=2)), odds(narrow)
    with edit.applied(wide), edit.applied(narrow):
        alike(narrow, wide)
    torch.testing.assert_close(odds(narrow), before, atol=1e-5, rtol=0)


@pytest.mark.parametrize("dtype", [None, "float32"])
def test_it_saves_the_same_checkpoint(both, tmp_path, dtype):
    wide, narrow = both()
    edit = tiny_gguf.random_edit(wide)
    first, second = (
        eh.save(lm, edit, tmp_path / name, dtype=dtype)
        for name, lm in (("wide", wide), ("narrow", narrow))
    )
    for name in ("model.safetensors", "config.json"):
        assert (first / name).read_bytes() == (second / name).read_bytes()
    assert json.loads((second / "config.json").read_bytes())["dtype"] == (dtype or "bfloat16")


def test_it_is_rounded_to_four_bits_alike(both):
    wide, narrow = both()
    before = odds(wide)
    for lm in (wide, narrow):
        round_for_good(lm, "Q4_0")
    assert is_narrow(narrow.model)
    alike(narrow, wide, (odds(wide) - before).abs().max() / 50)


def test_a_large_model_writes_so_few_texts_at_once_that_their_cache_stays_small(both):
    _, lm = both()
    prompts, sizes = [lm.tokens.prompt(f"The {word}") for word in tiny.words()[:40]], []

    def noted(model, inputs, output):
        layers = output.past_key_values.layers
        sizes.append(sum(each.keys.nbytes + each.values.nbytes for each in layers))

    lm.model.register_forward_hook(noted)
    assert len(new_tokens(lm, prompts, Decoding(new_tokens=5, greedy=True), 0)) == 40
    assert 0.1 < max(sizes) / Footprint.of(lm.model).parameters <= 0.3
