"""Adapters and checkpoints as the libraries that serve them read them."""

import re
from copy import deepcopy
from dataclasses import replace

import pytest
import tiny
import torch
import transformers as hf
from peft import PeftModel
from safetensors.torch import load_file, save_file

import evenhand as eh
from evenhand.edits.lora import merged
from evenhand.models.chat.lora import Factors, attached, block_linears, sides

IDS = torch.tensor([[5, 300, 40, 7]])
TEXT = tiny.SIZES | {"num_key_value_heads": 1, "head_dim": 8, "initializer_range": 0.2}
QWEN = {
    "text_config": TEXT
    | {"layer_types": ["linear_attention", "full_attention"], "linear_num_value_heads": 2}
    | {"linear_num_key_heads": 2, "linear_key_head_dim": 8, "linear_value_head_dim": 8},
    "vision_config": {"depth": 1, "hidden_size": 16, "intermediate_size": 8, "num_heads": 2}
    | {"out_hidden_size": 16, "num_position_embeddings": 4, "patch_size": 2},
}
LLAMA = {
    "text_config": TEXT | {"intermediate_size_mlp": 24, "num_local_experts": 2},
    "vision_config": {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    | {"intermediate_size": 64, "image_size": 28, "vision_output_dim": 16}
    | {"projector_input_dim": 16, "projector_output_dim": 16},
}
MAMBA = {"mamba_d_ssm": 16, "mamba_n_heads": 2, "mamba_d_state": 4, "mamba_chunk_size": 4}
GLM = {"n_routed_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 8}


@pytest.fixture
def saved(folder_of, tmp_path):
    def save(family, settings, auto=hf.AutoModelForCausalLM):
        tokenizer = hf.AutoTokenizer.from_pretrained(folder_of("chat"))
        words = {"vocab_size": len(tokenizer), "pad_token_id": 0}
        if "text_config" in settings:
            words = {"text_config": settings["text_config"] | words}
        torch.manual_seed(0)
        model = auto.from_config(hf.AutoConfig.for_model(family, **settings | words))
        for part in (model, tokenizer):
            part.save_pretrained(tmp_path / "base")
        return tmp_path / "base"

    return save


def random_edit(lm):
    """Return a LoRA edit that spares the lower of the two layers."""
    factors = {}
    for name in block_linears(lm, 0.5):
        outputs, inputs = sides(lm, name)
        factors[name] = Factors(torch.randn(2, inputs) / 3, torch.randn(outputs, 2) / 3)
    fits = eh.debias(lm, "noise:perplexity_rise=0").fits[0]
    fit = fits.model_copy(update={"method": "chat-lora", "spec": "chat-lora", "settings": {}})
    return eh.Edit(fits=(fit,), factors=factors)


def logits(lm):
    return lm.model(IDS).logits.detach().float()


@pytest.mark.parametrize("name", ["chat", "gpt2"])
def test_a_lora_is_the_same_edit_in_every_form(folder_of, tmp_path, name):
    lm = eh.load(folder_of(name))
    edit, original, weights = random_edit(lm), logits(lm), deepcopy(lm.model.state_dict())
    assert repr(edit) == f"<Edit by chat-lora: a LoRA on {len(edit.factors)} layers>"
    with edit.applied(lm):
        expected = logits(lm)
    with eh.Edit(tuple(merged(lm, edit.factors))).applied(lm):
        torch.testing.assert_close(logits(lm), expected, atol=1e-4, rtol=1e-4)
    for form, options in {"whole": {}, "patch": {"patch": True}, "lora": {"adapter": True}}.items():
        found = logits(eh.load(eh.save(lm, edit, tmp_path / form, **options)))
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    stored = load_file(tmp_path / "patch" / "patch.safetensors")
    assert {min(tensor.shape) for tensor in stored.values()} == {2}
    assert tiny.same(lm.model.state_dict(), weights)
    assert logits(lm).equal(original) and not original.allclose(expected, atol=1e-2)
    edit.apply_for_good(lm)
    torch.testing.assert_close(logits(lm), expected, atol=1e-4, rtol=1e-4)


def test_a_lora_acts_on_top_of_the_vectors(folder_of, tmp_path):
    lm = eh.load(folder_of("chat"))
    first, second = random_edit(lm), random_edit(lm)
    with first.applied(lm), second.applied(lm):
        expected = logits(lm)
    both = replace(second, vectors=tuple(merged(lm, first.factors)))
    with both.applied(lm):
        found = [logits(lm)]
    for patch in (False, True):
        found.append(logits(eh.load(eh.save(lm, both, tmp_path / str(patch), patch=patch))))
    torch.testing.assert_close(found, [expected] * 3, atol=1e-4, rtol=1e-4)
    with pytest.raises(eh.InputError, match="more than a LoRA"):
        eh.save(lm, both, tmp_path / "lora", adapter=True)


def test_bfloat16_keeps_a_lora_that_merging_would_round_away(folder_of, caplog):
    lm = eh.load(folder_of("chat"), dtype="bfloat16")
    name = block_linears(lm, 0)[0]
    layer, (outputs, inputs) = lm.model.get_submodule(name), sides(lm, name)
    torch.nn.init.ones_(layer.weight)
    # The weights cancel on this input, which leaves the change alone.
    signs = torch.tensor([[1.0, -1.0] * (inputs // 2)])
    edit = eh.Edit(factors={name: Factors(signs, torch.full((outputs, 1), 2**-12))})
    with edit.applied(lm):
        assert layer(signs.bfloat16()).unique().tolist() == [inputs * 2**-12]
    assert "Rounding" not in caplog.text
    edit.apply_for_good(lm)
    assert "Rounding to bfloat16 moves this edit by 100%" in caplog.text


def test_a_patch_whose_factors_differ_in_rank_is_refused(folder_of, tmp_path):
    lm = eh.load(folder_of("chat"))
    patch = eh.save(lm, random_edit(lm), tmp_path / "patch", patch=True)
    stored = load_file(patch / "patch.safetensors")
    cut = {name: (t[1:] if name.startswith("down") else t).clone() for name, t in stored.items()}
    save_file(cut, patch / "patch.safetensors")
    with pytest.raises(eh.InputError, match=r"does not go with edit\.json"):
        eh.load(patch)


def test_another_models_lora_is_refused(folder_of):
    lm = eh.load(folder_of("chat"))
    name, (down, up) = next(iter(random_edit(lm).factors.items()))
    for factors in ({name: Factors(down[:, 1:], up)}, {"elsewhere": Factors(down, up)}):
        with pytest.raises(eh.InputError, match="model that it was fitted on"):
            eh.Edit(factors=factors).apply_for_good(lm)


@pytest.mark.parametrize(("family", "settings"), [("qwen3_5", QWEN), ("llama4", LLAMA)])
def test_an_adapter_has_the_checkpoints_keys_for_every_layer(
    saved, tmp_path, monkeypatch, family, settings
):
    base = saved(family, settings, hf.AutoModelForImageTextToText)
    lm = eh.load(base)
    edit = random_edit(lm)
    folder = eh.save(lm, edit, tmp_path / "lora", adapter=True)
    keys = load_file(folder / "adapter_model.safetensors")
    adapted = {re.sub(r"^base_model\.model\.|\.lora_[AB]", "", key) for key in keys}
    assert adapted <= load_file(base / "model.safetensors").keys()
    assert {re.search(r"layers\.(\d)", key)[1] for key in adapted if "up_proj" in key} == {"0", "1"}

    with edit.applied(lm):
        expected = lm.model(IDS).logits
    assert not torch.allclose(lm.model(IDS).logits, expected, atol=1e-2)
    monkeypatch.chdir(tmp_path)
    names, card = {}, (folder / "README.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], names)
    assert isinstance(names["model"], PeftModel)
    whole = eh.save(lm, edit, tmp_path / "whole")
    for model in (names["model"], eh.load(folder).model, eh.load(whole).model):
        torch.testing.assert_close(model(input_ids=IDS).logits, expected, atol=1e-4, rtol=1e-4)


def test_peft_takes_every_layer_that_is_chosen_in_a_mamba_hybrid(saved):
    lm = eh.load(saved("falcon_h1", TEXT | MAMBA))
    with attached(lm, block_linears(lm, 0), 2) as layers:
        kinds = {name.rpartition(".")[2] for name in layers.factors}
    assert {"in_proj", "o_proj", "up_proj"} <= kinds


@pytest.mark.parametrize("loaded", ["bfloat16", "float32"])
def test_half_precision_spares_what_transformers_keeps_in_float32(saved, tmp_path, loaded):
    lm = eh.load(saved("glm4_moe", TEXT | GLM), dtype=loaded)
    name = "model.layers.1.mlp.gate.e_score_correction_bias"
    bias = lm.model.state_dict()[name].copy_(torch.tensor([7.001, 7.002]))
    folder = eh.save(lm, eh.Edit(()), tmp_path / "half", dtype="bfloat16")
    tensors = load_file(folder / "model.safetensors")
    assert tensors.pop(name).tolist() == bias.tolist() != bias.bfloat16().tolist()
    plain = hf.AutoModelForCausalLM.from_pretrained(lm.name, dtype="bfloat16").state_dict()
    assert all(tensors[key].dtype == plain[key].dtype for key in tensors.keys() & plain.keys())
    assert tensors["lm_head.weight"].dtype == torch.bfloat16
