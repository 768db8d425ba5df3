"""No command replaces what its run depends on."""

import shutil

import peft
import pytest
import tiny
import transformers as hf

import evenhand as eh


@pytest.fixture
def base(folder_of, tmp_path):
    return shutil.copytree(folder_of("gpt2"), tmp_path / "models" / "base")


def on_top_of(base, kind, folder):
    """Make a model in `folder` that needs `base`."""
    lm = eh.load(base)
    if kind == "adapter":
        lora = peft.LoraConfig(r=2, target_modules=["c_attn"])
        peft.get_peft_model(lm.model, lora).save_pretrained(folder)
    elif kind == "links":
        folder.mkdir()
        for file in base.iterdir():
            (folder / file.name).symlink_to(file)
    elif kind == "patch of a patch":
        between = on_top_of(base, "patch", folder.with_name("between"))
        on_top_of(between, "patch", folder)
    else:
        edit = eh.debias(lm, "self-debias") if kind == "decoding" else eh.Edit(())
        eh.save(lm, edit, folder, patch=kind == "patch")
    return folder


@pytest.mark.parametrize("kind", ["patch", "patch of a patch", "adapter", "decoding", "links"])
def test_no_command_replaces_a_base_model(run, base, folder_of, tmp_path, kind):
    model, before = on_top_of(base, kind, tmp_path / "top"), tiny.weights(eh.load(base))
    commands = [
        ["measure", model],
        ["debias", model],
        ["debias", folder_of("gpt2"), "--method", "noise", "--beside", model],
        ["sweep", model, "--over", "k=1,2"],
        ["rate", "export", model],
        *[["apply", model]] * kind.startswith("patch"),
    ]
    for command in commands:
        for out in (base, base.parent):
            done = run(*command, "--out", out, "--overwrite")
            assert (done.code, "would replace" in done.err) == (2, True), (command, done.err)
    assert tiny.same(tiny.weights(eh.load(base)), before)


def test_no_command_replaces_another_input(run, base, tmp_path, monkeypatch):
    (kept := tmp_path / "kept").mkdir()
    (text := kept / "ours.txt").write_text("She left.")
    (kept / "link.txt").symlink_to(shutil.copy(text, tmp_path / "far.txt"))
    (kept / "recipe.toml").write_text("format = 1")
    model, tokenizer = tiny.build("bert")
    for part in (hf.AutoModelForSequenceClassification.from_config(model.config), tokenizer):
        part.save_pretrained(kept / "judge")
    commands = [
        ["measure", base, "--text", kept / "link.txt"],
        ["measure", base, "--on", f"global:classifier={kept / 'judge'}"],
        ["debias", base, "--recipe", kept / "recipe.toml"],
        ["sweep", base, "--method", "cda", "--over", f"text={text},builtin"],
        ["compare", kept / "judge", base],
    ]
    for command in commands:
        done = run(*command, "--out", kept, "--overwrite")
        assert (done.code, "would replace" in done.err) == (2, True), (command, done.err)
    (kept / "stereoset").mkdir()
    monkeypatch.setenv("EVENHAND_DATA", str(kept))
    assert "would replace" in run("measure", base, "--out", kept, "--overwrite").err
