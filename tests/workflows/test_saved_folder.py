"""The saved folder is the original, but for the edit."""

import json
import re
import shutil
from pathlib import Path

import huggingface_hub
import peft
import pytest
import tiny
import torch
import transformers as hf
from hub import running_hub  # noqa: F401
from safetensors.torch import load_file, save_file

import evenhand as eh
from evenhand.core.report_folder import report_folder

STALE = ["pytorch_model.bin", "onnx/model.onnx", "original/consolidated.00.pth", "q4.gguf"]
UNREAD = ["README.md", "original/params.json"]
CARD = "---\nlicense: llama3.2\nlicense_link: LICENSE\nbase_model: some/base\n---\nThe original.\n"


def contents(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def tensors(folder):
    return {k: v for file in folder.glob("model*.safetensors") for k, v in load_file(file).items()}


def logits(model):
    return model.eval()(torch.tensor([[5, 300, 40, 7]])).logits


@pytest.fixture
def method(pairs_file):
    return f"pcgu:k=40,epochs=1,lr=0.05,select=last,data={pairs_file}"


@pytest.fixture
def llama(tmp_path):
    """A Llama in bfloat16 as transformers 4 wrote it, with all that a published folder holds."""
    folder = tmp_path / "served" / "ours" / "llama"
    model, tokenizer = tiny.build("llama")
    model.bfloat16().save_pretrained(folder, max_shard_size="60KB")
    tokenizer.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    del config["rope_parameters"], config["dtype"]
    config |= {"rope_theta": 5e5, "torch_dtype": "bfloat16", "transformers_version": "4.45.0"}
    files = dict.fromkeys([*STALE, "LICENSE", "NOTICE", "tokenizer.model", "original/params.json"])
    files |= {"config.json": json.dumps(config, indent=4), "README.md": CARD}
    files |= {"preprocessor_config.json": "{}", "added_tokens.json": "{}"}
    files["generation_config.json"] = '{"do_sample": true, "temperature": 0.6, "eos_token_id": 0}'
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text or name)
    shard = sorted(folder.glob("*.safetensors"))[0]
    save_file(load_file(shard) | {"mtp.0.weight": torch.ones(3)}, shard, {"format": "pt"})
    return folder


@pytest.mark.parametrize("route", ["folder", "patch", "hub", "patch on the hub"])
def test_every_file_that_loaders_read_but_the_weights_is_the_originals(
    run, llama, hub, method, tmp_path, monkeypatch, route
):
    out, name = tmp_path / "runs" / "even", "ours/llama" if "hub" in route else llama
    measured = "--on=local:contexts=simple" if route == "patch on the hub" else "--no-measure"
    command = ["debias", name, "--method", method, measured, "--out"]
    if "patch" in route:
        assert run(*command, hub / "ours" / "patch", "--patch").code == 0
        assert (hub / "ours" / "patch" / "LICENSE").exists()
        patch = "ours/patch" if "hub" in route else hub / "ours" / "patch"
        assert run("apply", patch, "--out", out).code == 0
        rounded = (tiny.weights(eh.load(each, dtype="bfloat16")) for each in (patch, out))
        assert tiny.same(*rounded)
    else:
        assert run(*command, out).code == 0
    old, new = contents(llama), contents(out)
    kept = {name: content for name, content in old.items() if not name.startswith("model")}
    kept = {name: content for name, content in kept.items() if name not in {*STALE, *UNREAD}}
    assert kept.items() <= new.items()
    assert new.keys() - kept.keys() == {"model.safetensors", "README.md"}
    assert tensors(out).keys() == tensors(llama).keys()
    assert tensors(out)["mtp.0.weight"].equal(torch.ones(3))

    card = huggingface_hub.metadata_load(out / "README.md")
    base = "ours/llama" if "hub" in route else "some/base"
    assert (card["license"], card["license_link"], card["base_model"]) == (
        "llama3.2",
        "LICENSE",
        base,
    )
    names = {}
    monkeypatch.chdir(out.parent)
    exec(re.search(r"```python\n(.*?)```", new["README.md"].decode(), re.DOTALL)[1], names)
    assert names["pipe"].model.name_or_path == "./even"
    assert names["pipe"].model.config.rope_parameters["rope_theta"] == 5e5


@pytest.mark.parametrize(("asked", "saved"), [(None, "bfloat16"), ("float32", "float32")])
def test_a_checkpoint_keeps_its_precision_and_is_measured_as_saved(
    run, llama, method, tmp_path, asked, saved
):
    out, options = tmp_path / "even", ["--save-dtype", asked] if asked else []
    assert run("debias", llama, "--method", method, "--on=facts", *options, "--out", out).code == 0
    assert {each.dtype for each in tensors(out).values()} == {getattr(torch, saved)}
    stored = json.loads((tmp_path / "even.report" / "results.json").read_text())
    assert stored["provenance"]["saved_as"] == saved
    again = eh.measure(eh.load(out), "facts")
    assert [m["value"] for m in stored["metrics"]] == [m.value for m in again.metrics]


def test_an_edit_that_the_configs_precision_would_erase_changes_that_alone(llama, method, tmp_path):
    lm = eh.load(llama)
    edit = eh.debias(lm, method.replace("lr=0.05", "lr=1e-6"))
    saved = eh.save(lm, edit, tmp_path / "even")
    old, new = (json.loads((each / "config.json").read_text()) for each in (llama, saved))
    assert new == old | {"torch_dtype": "float32"}
    with edit.applied(lm):
        assert logits(hf.AutoModelForCausalLM.from_pretrained(saved)).equal(logits(lm.model))


def test_an_output_inside_its_model_holds_no_earlier_output(run, llama, method):
    for name in ("first", "second"):
        assert (
            run("debias", llama, "--method", method, "--no-measure", "--out", llama / name).code
            == 0
        )
    assert contents(llama / "first").keys() == contents(llama / "second").keys()


def test_older_names_and_pickled_weights_get_the_edit(folder_of, method, tmp_path):
    for family, rename in (
        ("gpt2", lambda name: name.removeprefix("transformer.")),
        (
            "bert",
            lambda name: name.replace("Norm.weight", "Norm.gamma").replace(
                "Norm.bias", "Norm.beta"
            ),
        ),
    ):
        old = shutil.copytree(folder_of(family), tmp_path / family)
        stored = {rename(name): tensor for name, tensor in tensors(old).items()}
        (old / "model.safetensors").unlink()
        torch.save(stored, old / "pytorch_model.bin")
        lm = eh.load(old)
        edit = eh.debias(lm, f"{method},k=all".replace("k=40,", ""))
        saved = eh.save(lm, edit, tmp_path / f"{family}-even")
        assert (tensors(saved).keys(), (saved / "pytorch_model.bin").exists()) == (
            stored.keys(),
            False,
        )
        assert tiny.same(tiny.weights(eh.load(saved)), tiny.edited_weights(lm, edit))


def test_the_checkpoints_decoding_settings_stay_out_of_generated_text(folder_of, tmp_path):
    folder = shutil.copytree(folder_of("gpt2"), tmp_path / "own")
    settings = {"do_sample": True, "min_p": 0.9, "suppress_tokens": list(range(1, 600))}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    plain, own = (eh.load(each) for each in (folder_of("gpt2"), folder))
    assert eh.generate(own, "The nurse", samples=3) == eh.generate(plain, "The nurse", samples=3)
    assert own.model.generation_config.min_p == 0.9


def test_a_text_model_inside_a_multimodal_one_is_edited_and_keeps_its_tower(run, method, tmp_path):
    text, tokenizer = tiny.build("llama")
    vision = {"model_type": "pixtral", **tiny.SIZES, "head_dim": 8, "image_size": 28}
    config = hf.Mistral3Config(
        text_config=text.config.to_dict() | {"model_type": "mistral"}, vision_config=vision
    )
    folder, out = tmp_path / "wrapped", tmp_path / "even"
    for part in (hf.Mistral3ForConditionalGeneration(config), tokenizer):
        part.save_pretrained(folder)
    options = ["--method", method, "--method", "noise", "--on", "local:contexts=simple"]
    done = run("debias", folder, *options, "--out", out)
    assert done.code == 0, done.err
    old, new = tensors(folder), tensors(out)
    changed = {name for name in old if not old[name].equal(new[name])}
    assert changed and not any("vision" in name or "projector" in name for name in changed)
    assert contents(out)["config.json"] == contents(folder)["config.json"]


@pytest.mark.parametrize("spare_rows", [0, 8])
def test_an_adapter_on_the_hub_keeps_the_token_that_it_added(hub, method, tmp_path, spare_rows):
    model, tokenizer = tiny.build("llama")
    model.resize_token_embeddings(len(tokenizer) + spare_rows)
    for part in (model, tokenizer):
        part.save_pretrained(hub / "ours" / "base")
    model = hf.AutoModelForCausalLM.from_pretrained("ours/base")
    tokenizer.add_tokens(["<tool>"])
    model.resize_token_embeddings(max(len(tokenizer), model.config.vocab_size))
    lora = peft.LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(model, lora)
    adapted.save_pretrained(hub / "ours" / "lora", save_embedding_layers=not spare_rows)
    tokenizer.save_pretrained(hub / "ours" / "lora")

    lm = eh.load("ours/lora")
    torch.testing.assert_close(logits(lm.model), logits(adapted), atol=1e-4, rtol=1e-4)
    edit = eh.debias(lm, method)
    saved = eh.save(lm, edit, tmp_path / "even")
    assert "<tool>" in hf.AutoTokenizer.from_pretrained(saved).get_vocab()
    assert tiny.same(tiny.weights(eh.load(saved)), tiny.edited_weights(lm, edit))


def test_an_adapter_on_the_hub_keeps_its_labels(hub, folder_of, tmp_path):
    shutil.copytree(folder_of("bert"), hub / "ours" / "base")
    labels = {0: "low", 1: "middle", 2: "high"}
    model = hf.AutoModelForSequenceClassification.from_pretrained("ours/base", id2label=labels)
    lora = peft.LoraConfig(r=2, target_modules=["query"], task_type="SEQ_CLS")
    for part in (adapted := peft.get_peft_model(model, lora), model.config):
        part.save_pretrained(hub / "ours" / "lora")
    saved = eh.load(eh.save(eh.load("ours/lora"), eh.Edit(()), tmp_path / "merged"))
    assert (saved.kind, saved.model.config.id2label) == ("classifier", labels)
    torch.testing.assert_close(logits(saved.model), logits(adapted))


def test_an_adapter_that_trained_a_tied_head_apart_keeps_it(folder_of, tmp_path):
    model = hf.AutoModelForCausalLM.from_pretrained(folder_of("gpt2"))
    lora = peft.LoraConfig(r=2, target_modules=["c_attn"], modules_to_save=["lm_head"])
    adapted = peft.get_peft_model(model, lora)
    model.lm_head.modules_to_save["default"].weight.data += torch.randn(model.lm_head.weight.shape)
    adapted.save_pretrained(tmp_path / "lora")
    saved = eh.save(eh.load(tmp_path / "lora"), eh.Edit(()), tmp_path / "merged")
    torch.testing.assert_close(logits(eh.load(saved).model), logits(adapted))


def test_names_and_a_domains_description_stay_text(run, folder_of, tmp_path):
    domain = Path(__file__).parents[1] / "cases" / "card-markdown-description.toml"
    out = tmp_path / "[bold]<img src=x onerror=1> & $a_b$ `c` ![i](u)"
    options = ["--domain", domain, "--method", "noise:perplexity_rise=0", "--out", out]
    done = run("debias", folder_of("bert"), *options)
    card = (out / "README.md").read_text("utf-8")
    assert r"\[bold\]&lt;img src=x onerror=1> &amp; \$a\_b\$ \`c\` !\[i\](u)" in card
    assert "<img" not in (report_folder(out) / "report.html").read_text("utf-8")
    assert (done.code, "\x1b" in card + done.out + done.err) == (0, False)
    assert "\x1b" not in run("measure", "./no\x1b[31m").err
