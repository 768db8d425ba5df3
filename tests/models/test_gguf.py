"""Opening GGUF files, and saving and opening adapter.gguf."""

import json
import shutil

import gguf
import pytest
import tiny_gguf
import torch
from fake_server import running_server  # noqa: F401
from hub import running_hub  # noqa: F401
from tiny_gguf import log_probs, random_edit

import evenhand as eh
from evenhand.workflows.recipe import Recipe

pytestmark = pytest.mark.usefixtures("lenient")


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("private-place") / "tiny.gguf"
    return tiny_gguf.write(path, "Q4_0", settings={"general.license": "mit"})


@pytest.fixture(scope="module")
def lm(file):
    """Do not change it."""
    return eh.load(file, device="cpu")


def test_a_file_is_read_with_its_rounded_weights_and_its_template(file, lm):
    stored = next(t for t in gguf.GGUFReader(file).tensors if t.name == "blk.1.ffn_up.weight")
    unpacked = torch.tensor(gguf.dequantize(stored.data, stored.tensor_type))
    assert lm.model.model.layers[1].mlp.up_proj.weight.equal(unpacked)
    assert (lm.kind, lm.origin.gguf, set(lm.paths())) == ("chat", "Q4_0", {file})
    assert lm.template.rendered("Hi").endswith("Hi<|stop|><|turn|>assistant\n")
    split = lm.tokenizer.backend_tokenizer.pre_tokenizer.pre_tokenize_str("in 19")
    assert [piece for piece, _ in split] == ["in", "Ġ", "1", "9"]


def test_neither_its_name_nor_its_neighbours_matter(file, lm, folder_of, tmp_path, capfd):
    folder = shutil.copytree(folder_of("gpt2"), tmp_path / "other")
    (folder / "LICENSE").write_text("Another model's.")
    (folder / "chat_template.jinja").write_text("Another model's.")
    capfd.readouterr()
    other = eh.load(shutil.copy(file, folder / "sha256-0123"), device="cpu")
    assert capfd.readouterr().err == ""
    assert log_probs(other).equal(log_probs(lm))
    assert other.template.prompt("Hi") == lm.template.prompt("Hi")
    out = eh.save(other, random_edit(other), folder / "out")
    assert {each.name for each in out.iterdir()} == {"adapter.gguf", "README.md"}


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ({"family": "mamba"}, "is a 'mamba' model.*llama-server"),
        ({"settings": {"split.count": 2}}, "llama-gguf-split --merge"),
        ({"settings": {"general.type": "adapter"}}, "is an adapter"),
        ({"settings": {"llama.expert_count": 8}}, "has experts"),
        ({"settings": {"llama.pooling_type": 1}}, "is a search model"),
        (
            {"settings": {"llama.rope.scaling.type": "new", "llama.rope.scaling.factor": 2.0}},
            "scales its positions",
        ),
        ({"tensors": {"blk.1.ffn_up": None}}, "does not hold model.layers.1.mlp.up_proj"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(tmp_path, how, words):
    with pytest.raises(eh.InputError, match=words):
        eh.load(tiny_gguf.write(tmp_path / "odd.gguf", **how))


def test_a_damaged_or_missing_file_is_named(file, write, tmp_path):
    whole = file.read_bytes()
    cases = {
        write("pointer.gguf", "version https://git-lfs.github.com/spec/v1"): "Git LFS",
        write("short.gguf", whole[:500]): "Cannot read the header",
        write("cut.gguf", whole[:-500]): "Cannot read the weights",
        str(tmp_path / "none.gguf"): "There is no file",
        str(file.parent): "did you mean .*tiny.gguf",
    }
    for name, words in cases.items():
        with pytest.raises(eh.InputError, match=words):
            eh.load(name)


def test_debias_fits_on_a_file_and_measures_the_saved_adapter(
    run, file, lm, tmp_path, monkeypatch, pairs_file
):
    monkeypatch.chdir(file.parent)
    for slow in ("samples_of", "ReplyDrift"):
        monkeypatch.setattr(f"evenhand.workflows.output.output.{slow}", lambda *_: {})
    asked = ["--method", "tiny_gguf:RandomLoRA", "--on", f"pairs:data={pairs_file}"]
    out = tmp_path / "out"
    done = run("debias", file.name, *asked, "--out", out, "--json")
    assert done.code == 0, done.err
    monkeypatch.chdir(tmp_path)
    evidence, saved = json.loads(done.out), eh.load(out, device="cpu")
    assert evidence["provenance"]["saved_as"] == "gguf"
    assert any(abs(each["after"] - each["before"]) > 0.01 for each in evidence["changes"])
    assert not log_probs(saved).equal(log_probs(lm))
    assert Recipe.read(out).model == str(file)
    assert "license: mit" in (out / "README.md").read_text("utf-8")
    assert not any(b"private-place" in each.read_bytes() for each in out.iterdir())


@pytest.mark.parametrize("family", ["chat", "gpt2"])
def test_a_checkpoint_gives_an_adapter_that_opens_again(folder_of, tmp_path, family):
    lm = eh.load(folder_of(family), device="cpu")
    out = eh.save(lm, edit := random_edit(lm), tmp_path / "out", gguf=True)
    assert Recipe.read(out).gguf
    with edit.applied(lm):
        assert log_probs(eh.load(out, device="cpu")).allclose(log_probs(lm), atol=1e-4)


def test_a_file_and_its_adapter_are_opened_from_the_hub(file, hub, tmp_path):
    (hub / "acme" / "tiny").mkdir(parents=True)
    shutil.copy(file, hub / "acme" / "tiny")
    (hub / "acme" / "tiny" / "LICENSE").write_text("The terms.")
    lm = eh.load("acme/tiny/tiny.gguf", device="cpu")
    out = eh.save(lm, edit := random_edit(lm), tmp_path / "out")
    assert (out / "LICENSE").read_text() == "The terms."
    assert "base_model: acme/tiny\n" in (out / "README.md").read_text("utf-8")
    shutil.copytree(out, hub / "acme" / "fair")
    with edit.applied(lm):
        assert log_probs(eh.load("acme/fair", device="cpu")).allclose(log_probs(lm), atol=1e-4)
    with pytest.raises(eh.InputError, match="check both names"):
        eh.load("acme/tiny/other.gguf")


def test_an_adapter_opens_only_on_its_own_model(file, lm, tmp_path):
    eh.save(lm, random_edit(lm), tmp_path / "out")
    out = shutil.copytree(tmp_path / "out", tmp_path / "given" / "out")
    with pytest.raises(eh.InputError, match=r"tiny\.gguf, which is gone"):
        eh.load(out)
    tiny_gguf.write(out.parent / file.name, "Q4_0", seed=1)
    with pytest.raises(eh.InputError, match="has other weights"):
        eh.load(out)
    shutil.copy(file, out.parent)
    edited = eh.load(out)
    with pytest.raises(eh.InputError, match="start from its base model"):
        eh.save(edited, random_edit(edited), tmp_path / "again")


@pytest.mark.parametrize(
    ("family", "options", "words"),
    [
        (None, ["--method", "mirror"], "mirror gives no adapter"),
        (None, ["--patch"], "leave out --patch"),
        ("chat", ["--gguf", "--adapter"], "leave out --adapter"),
        ("bloom", ["--gguf"], "is a BloomForCausalLM"),
    ],
)
def test_what_cannot_be_written_is_refused_before_any_work(
    run, file, folder_of, tmp_path, monkeypatch, family, options, words
):
    for step in ("measure", "validated_fit"):
        monkeypatch.delattr(f"evenhand.workflows.output.output.{step}")
    done = run("debias", folder_of(family) if family else file, *options, "--out", tmp_path / "out")
    assert (done.code, words in " ".join(done.err.split())) == (2, True), done.err


@pytest.mark.parametrize(
    ("entry", "page", "told"),
    [
        (
            {"owned_by": "vllm", "root": "a/b", "max_model_len": 8},
            (200, {"version": "1.2"}),
            {"owned_by": "vllm", "root": "a/b", "max_model_len": 8, "build": "1.2"},
        ),
        ({"owned_by": "llamacpp", "meta": []}, (404, "Not here"), {"owned_by": "llamacpp"}),
        ({"owned_by": "llamacpp"}, (200, "<p>Log in</p>"), {"owned_by": "llamacpp"}),
        ({"owned_by": "vendor"}, (200, {"version": "unasked"}), {"owned_by": "vendor"}),
    ],
)
def test_a_server_may_tell_little_of_itself(server, entry, page, told):
    pages = [(200, {"data": [{"id": "tiny", **entry}]})]
    server.listing = lambda: pages.pop() if pages else page
    assert eh.load(server.url).provenance()["server"] == told
