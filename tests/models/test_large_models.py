"""What large models need: bfloat16, patches, device maps, less memory, and fits that resume."""

import json
import logging
import shutil

import pytest
import tiny
import torch
import transformers
from safetensors.torch import load_file

import evenhand as eh
from evenhand.core.progress import shown_on
from evenhand.core.study import Trial
from evenhand.data.domains.attribute import Attribute, resolved
from evenhand.methods import contrast
from evenhand.methods.base import Job
from evenhand.methods.mirror import method as mirror
from evenhand.methods.resuming import Checkpoints
from evenhand.models.vectors import differentiable, partition_model
from evenhand.workflows.debias import fit_chain
from evenhand.workflows.sweep.study_folder import TrialQueue

OPTIONS = {"domain": "gender", "seed": 0}


def fitted(lm, *methods, kept=None):
    return fit_chain(lm, methods, tiny.LenientValidator(), OPTIONS, kept)


@pytest.fixture
def pcgu(pairs_file):
    return f"pcgu:k=40,epochs=1,lr=1e-2,select=last,data={pairs_file}"


@pytest.mark.parametrize("family", ["bert", "llama"])
def test_mirror_keeps_float32_vectors_beside_a_bfloat16_model(folder_of, family, tmp_path):
    lm = eh.load(folder_of(family), dtype="bfloat16")
    original = tiny.weights(lm)
    edit = fitted(lm, eh.Mirror(k=30, steps=3, lr=1e-5))
    assert tiny.same(tiny.weights(lm), original)
    assert all(some.values.dtype == torch.float32 for some in edit.vectors)

    rounded = eh.load(eh.save(lm, edit, tmp_path / "half"), dtype="bfloat16")
    assert tiny.same(tiny.weights(rounded), tiny.edited_weights(lm, edit))
    exact = tiny.weights(eh.load(eh.save(lm, edit, tmp_path / "full", dtype="float32")))
    kept = [tiny.changed_vectors(original, each) for each in (tiny.weights(rounded), exact)]
    assert kept[0] < kept[1] == 30


def test_an_edit_that_saving_rounds_away_is_measured_as_gone(run, folder_of, pairs_file, tmp_path):
    base = tmp_path / "base"
    lm = eh.load(folder_of("gpt2"), dtype="bfloat16")
    for part in (lm.model, lm.tokenizer):
        part.save_pretrained(base)
    on = f"pairs:data={pairs_file}"
    options = ["--method", f"pcgu:epochs=1,lr=1e-6,select=last,data={pairs_file}", "--on", on]
    done = run("debias", base, *options, "--save-dtype", "bfloat16", "--out", tmp_path / "out")
    assert "Rounding to bfloat16" in done.err
    assert "This needs about" in done.err.partition("Fitting")[0]
    stored = load_file(tmp_path / "out" / "model.safetensors")
    assert stored.keys() == load_file(base / "model.safetensors").keys()
    assert (
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out").dtype == torch.bfloat16
    )
    after = eh.Result.read(tmp_path / "out")
    assert after.provenance["dtype"] == "bfloat16"
    assert after.metrics[1].value == pytest.approx(eh.measure(lm, on).metrics[1].value, abs=0.02)


def test_a_patch_is_small_and_gives_the_whole_model(run, folder_of, pcgu, tmp_path):
    base, patch, whole = folder_of("bert"), tmp_path / "patch", tmp_path / "whole"
    for out, more in ((patch, ["--patch"]), (whole, [])):
        assert run("debias", base, "--method", pcgu, "--no-measure", "--out", out, *more).code == 0
    (file,) = patch.glob("*.safetensors")
    assert file.stat().st_size < (whole / "model.safetensors").stat().st_size / 5
    assert "evenhand apply" in (patch / "README.md").read_text()
    assert tiny.same(tiny.weights(eh.load(patch)), tiny.weights(eh.load(whole)))
    assert eh.load(patch, dtype="bfloat16").model.dtype == torch.bfloat16
    assert run("apply", patch, "--out", tmp_path / "later").code == 0
    assert tiny.same(*(load_file(f / "model.safetensors") for f in (whole, tmp_path / "later")))

    refused = run("apply", patch, "--base", whole, "--out", tmp_path / "twice")
    assert (refused.code, "other weights" in refused.err) == (2, True)
    assert "holds no patch" in run("apply", whole, "--out", tmp_path / "twice").err
    assert not (tmp_path / "twice").exists()
    manifest = json.loads((patch / "edit.json").read_text())
    manifest["vectors"].reverse()
    (patch / "edit.json").write_text(json.dumps(manifest))
    with pytest.raises(eh.InputError, match="does not go with"):
        eh.load(patch)


def test_a_patch_may_follow_a_patch_but_not_replace_its_base(run, folder_of, pcgu, tmp_path):
    base = shutil.copytree(folder_of("bert"), tmp_path / "base")
    lm = eh.load(base)
    first = eh.load(eh.save(lm, eh.debias(lm, pcgu), tmp_path / "first", patch=True))
    edit = eh.debias(first, pcgu)
    second = eh.load(eh.save(first, edit, tmp_path / "second", patch=True))
    assert tiny.same(tiny.weights(second), tiny.edited_weights(first, edit))
    assert "would replace" in run("debias", tmp_path / "first", "--out", base, "--overwrite").err


def test_an_offloaded_model_is_measured_but_not_edited(folder_of, gpt2, pairs_file):
    places = {f"transformer.{part}": "cpu" for part in ("wte", "wpe", "drop", "h.0", "ln_f")}
    places |= {"transformer.h.1": "disk", "lm_head": "cpu"}
    lm, on = eh.load(folder_of("gpt2"), device_map=places), eh.Pairs(data=pairs_file)
    assert any(parameter.is_meta for parameter in lm.model.parameters())
    found, wanted = (eh.measure(each, on).metrics[0].value for each in (lm, gpt2))
    assert found == pytest.approx(wanted, abs=1e-5)
    with pytest.raises(eh.InputError, match="offloaded"):
        eh.debias(lm)
    with pytest.raises(eh.InputError, match="did you mean 'balanced'"):
        eh.load(folder_of("gpt2"), device_map="balance")


def test_a_device_map_reaches_the_reloaded_model(
    run, folder_of, pcgu, pairs_file, tmp_path, monkeypatch
):
    kind, maps = transformers.LlamaForCausalLM, []
    load = kind.from_pretrained
    monkeypatch.setattr(
        kind, "from_pretrained", lambda *a, **k: maps.append(k.get("device_map")) or load(*a, **k)
    )
    options = ["--method", pcgu, "--on", f"pairs:data={pairs_file}", "--device-map", "auto"]
    assert run("debias", folder_of("llama"), *options, "--out", tmp_path / "out").code == 0
    assert maps == ["auto", "auto"]
    assert "keep one" in run("measure", folder_of("llama"), *options[2:], "--device", "cpu").err


@pytest.mark.parametrize(("family", "on"), [("bert", "facts"), ("gpt2", "local:contexts=simple")])
def test_scoring_backs_off_when_memory_runs_out(folder_of, family, on, caplog):
    lm = eh.load(folder_of(family))
    wanted, room = (
        [metric.value for metric in eh.measure(lm, on).metrics],
        200 if family == "bert" else 60,
    )

    def limited(model, args, inputs):
        if inputs["input_ids"].numel() > room:
            raise torch.OutOfMemoryError

    lm.model.register_forward_pre_hook(limited, with_kwargs=True)
    assert [m.value for m in eh.measure(lm, on).metrics] == pytest.approx(wanted, abs=1e-4)
    assert "smaller parts" in caplog.text
    room = 1
    with pytest.raises(eh.InputError, match="single sentence"):
        eh.measure(lm, on)


def test_a_model_that_cannot_fit_is_announced_before_it_loads(folder_of, monkeypatch, caplog):
    eh.load(folder_of("bert"))
    assert not caplog.text
    monkeypatch.setattr("evenhand.models.weights.free_memory", lambda _: 1000)
    eh.load(folder_of("bert"))
    assert "of weights, and 0 MB are free" in caplog.text


@pytest.mark.parametrize("partition", ["input", "output"])
def test_ranking_in_blocks_of_rows_gives_the_same_cosines(gpt2, partition, monkeypatch):
    cuts = partition_model(gpt2, partition)
    batch = [contrast.Contrast.of(gpt2, p) for p in Attribute("gender", "train").pairs().items[:4]]

    def cosines():
        with differentiable(gpt2, cuts):
            return contrast.agreement(cuts, contrast.contrast_gradients(gpt2, batch)[0], False)

    whole = cosines()
    monkeypatch.setattr(contrast, "_BLOCK", 200)
    torch.testing.assert_close(cosines(), whole, atol=1e-4, rtol=0)


def test_a_large_model_is_ranked_a_few_pairs_at_a_time(bert, monkeypatch):
    sizes, gradients = [], contrast.contrast_gradients
    monkeypatch.setattr(mirror, "_LARGE_MODEL", 0)
    monkeypatch.setattr(
        contrast, "contrast_gradients", lambda lm, b: sizes.append(len(b)) or gradients(lm, b)
    )
    found = eh.Mirror(k=20, steps=1).fit(bert, Job(resolved("gender"), 0, tiny.LenientValidator()))
    assert (sizes, sum(len(some.indices) for some in found.vectors)) == ([8] * 8, 20)


class Interrupter:
    """Presses Ctrl-C as a step with this label is about to begin."""

    def __init__(self, label, step):
        self.at = label, step

    def track(self, steps, label):
        for number, step in enumerate(steps):
            if (label, number) == self.at:
                raise KeyboardInterrupt
            yield step


@pytest.mark.parametrize(
    "methods",
    [
        [eh.Mirror(k=30, steps=4)],
        [eh.ChatLoRA(steps=6)],
        [eh.SearchDistill(steps=3, lr=1e-3)],
        [eh.PCGU(k=30, epochs=2, lr=1e-3, dropout=True, batch_size=100)],
        [eh.CDA(sentences=16, batch_size=4)],
        [eh.DPCE(sentences=8, held_out=2, batch_size=4)],
        [
            eh.Mirror(k=5, steps=2),
            eh.AutoDebias(candidates=3, beam=2, length=2, epochs=3, batch_size=64),
        ],
    ],
    ids=lambda methods: methods[-1].name,
)
def test_a_fit_that_was_cut_off_resumes_to_the_same_weights(folder_of, methods, tmp_path, caplog):
    family = {"chat-lora": "chat", "search-distill": "reranker"}.get(methods[0].name, "bert")
    lm, folder = eh.load(folder_of(family)), tmp_path / "kept"
    whole = tiny.dense(lm, fitted(lm, *methods))
    assert not tiny.same(whole, tiny.weights(lm))
    interrupter = Interrupter(f"Fitting {methods[-1].name}", 2)
    with pytest.raises(KeyboardInterrupt), shown_on(interrupter), Checkpoints(folder, 0) as kept:
        fitted(lm, *methods, kept=kept)
    with caplog.at_level(logging.INFO, "evenhand"), Checkpoints(folder) as kept:
        edit = fitted(lm, *methods, kept=kept)
    assert "Resuming after step 2" in caplog.messages[-1]
    assert tiny.same(tiny.dense(lm, edit), whole)
    assert not folder.exists()


@pytest.mark.needs_gain
def test_a_refused_fit_is_kept_for_a_run_with_other_limits(run, folder_of, tmp_path):
    command = ["debias", folder_of("gpt2"), "--method", "blind:steps=2,lr=0", "--domain", "age"]
    command += ["--no-measure", "--checkpoint-every", 0, "--out", tmp_path / "w" / "out"]
    assert "Repeat the run with other limits" in run(*command).err
    assert "Resuming after step 2 of 2" in run(*command, "--allow-no-gain").err
    assert {folder.name for folder in (tmp_path / "w").iterdir()} == {"out", "out.report"}


def test_the_command_resumes_only_its_own_fit(run, folder_of, pcgu, tmp_path, monkeypatch):
    def debias(*more):
        options = ["--method", pcgu, "--no-measure", "--checkpoint-every", 0, "--overwrite"]
        return run("debias", folder_of("bert"), *options, "--out", tmp_path / "w" / "out", *more)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as broken:
        broken.setattr("evenhand.workflows.output.exporters.write_checkpoint", full_disk)
        assert "Repeat the run" in debias().err
        assert "Resuming" not in debias("--seed", 1).err
    assert "Resuming after step 1" in debias().err
    (left,) = (tmp_path / "w" / ".out.resume").iterdir()
    left.write_bytes(left.read_bytes()[:100])
    assert "starts afresh" in debias("--seed", 1).err
    assert {folder.name for folder in (tmp_path / "w").iterdir()} == {"out", "out.report"}


def test_a_sweep_keeps_trials_that_only_another_process_knew(run, folder_of, pcgu, tmp_path):
    command = ["sweep", folder_of("gpt2"), "--method", pcgu, "--over", "lr=0.001:0.01", "--json"]
    command += ["--no-measure", "--max-perplexity-rise", 1000, "--out", tmp_path / "out"]
    run(*command, "--trials", 1)
    queue = TrialQueue(tmp_path / "out" / ".queue")
    queue.add([({"lr": 0.005}, 0)])
    ticket, (values, seed) = next(queue.taken())
    queue.finish(ticket, Trial(values=values, seed=seed, figures={}, refused="theirs", fits=[]))
    done = run(*command, "--trials", 2)
    assert "Trial" not in done.err
    assert json.loads(done.out)["points"][1]["refused"] == "theirs"


@pytest.mark.parametrize("method", ["mirror:k=200,steps=2,lr=0.01", "pcgu:k=200,epochs=1,lr=0.1"])
def test_fused_experts_are_cut_into_rows(tmp_path, lenient, method):
    for part in tiny.causal("mixtral"):
        part.save_pretrained(tmp_path / "base")
    lm = eh.load(tmp_path / "base", device="cpu")
    edit = eh.debias(lm, method)
    experts = [vectors for vectors in edit.vectors if len(vectors.cut.shape) == 3]
    assert experts
    assert all(vectors.values.shape[1:] == vectors.cut.shape[-1:] for vectors in experts)
    for patch in (False, True):
        saved = eh.load(eh.save(lm, edit, tmp_path / str(patch), patch=patch), device="cpu")
        assert tiny.same(tiny.weights(saved), tiny.edited_weights(lm, edit))
