"""A saved folder is safe to upload. Whatever is private holds the word "canary"."""

import json
import re
import shutil
from pathlib import Path

import huggingface_hub
import pytest
import tiny
import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from scripted import Ranker

import evenhand as eh
from evenhand.core.comparison import Comparison
from evenhand.core.replies import Reply
from evenhand.core.report_folder import report_folder
from evenhand.core.results import Fit
from evenhand.data.overlap import fingerprints
from evenhand.models.chat.local import LocalChat
from evenhand.models.local_paths import remove_paths
from evenhand.models.needed_files import licence_files, loaded_files
from evenhand.reporting.pages import model_card
from evenhand.workflows.output.redaction import redacted
from evenhand.workflows.recipe import Recipe

CLUTTER = [".env", "train.csv", "optimizer.pt", "training_args.bin", "trainer_state.json"]
CLUTTER += ["train.py", "terms.txt", "license_plates.csv", "results.json", "runs/config.json"]
NOISE = ["--method", "noise:perplexity_rise=0"]


@pytest.fixture(autouse=True)
def without_drift(monkeypatch):
    """Drift reads only built-in text, and would take most of the time."""
    for name in ("Drift", "ReplyDrift"):
        monkeypatch.setattr(f"evenhand.workflows.output.output.{name}", lambda *_: None)


@pytest.fixture
def private(tmp_path):
    (folder := tmp_path / "canary").mkdir()
    return folder


@pytest.fixture
def trained(folder_of, private):
    """Copy a tiny model, and add what a training run leaves in its folder."""

    def copy(family):
        folder = shutil.copytree(folder_of(family), private / "base")
        (folder / "runs").mkdir()
        for name in CLUTTER:
            (folder / name).write_text("canary")
        (folder / "LICENSE").write_text("The terms.")
        card = {"license": "mit", "base_model": "/gone/canary/m", "datasets": ["canary.csv", "a/b"]}
        huggingface_hub.metadata_save(folder / "README.md", card)
        for name, more in {
            "config.json": {"_name_or_path": "canary/run", "task": {"data": "/canary/a.csv"}},
            "tokenizer_config.json": {"name_or_path": "canary", "cache_dir": "~/canary"},
        }.items():
            (folder / name).write_text(json.dumps(json.loads((folder / name).read_bytes()) | more))
        file = folder / "model.safetensors"
        save_file(load_file(file), file, {"format": "pt", "data": "canary"})
        return folder

    return copy


def leaks(folder):
    """Return each place in the folder that holds the word, or the path of any temporary file."""
    found = re.compile(rb".{0,60}(canary|pytest-of-).{0,60}", re.IGNORECASE)
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert files
    whole = {
        file.name: f"{file.relative_to(folder)}\n".encode() + file.read_bytes() for file in files
    }
    suspect = {n: text for n, text in whole.items() if re.search(rb"(?i)canary|pytest-of-", text)}
    return {name: found.search(text)[0] for name, text in suspect.items()}


def test_a_classifiers_rows_and_files_stay_out(run, trained, private, texts_file, lenient):
    heading, *rows = Path(texts_file).read_text().splitlines()
    rows = [f"{row.replace('.', ' canary.')},canary {n % 2}" for n, row in enumerate(rows)]
    (file := private / "canary.csv").write_text("\n".join([f"{heading},canary_group", *rows]))
    (few := private / "few.csv").write_text("\n".join([f"{heading},canary_group", *rows[::7]]))
    on = ["--on", f"flips:data={few}", "--on", f"labelled:data={few},group=canary_group"]
    out, method = private / "even", "mirror:k=20,steps=2,lr=1e-6"
    done = run(
        "debias", trained("classifier"), "--text", file, "--method", method, *on, "--out", out
    )
    assert done.code == 0, done.err
    assert leaks(out) == {}
    saved = {"config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"}
    assert {each.name for each in out.iterdir()} == {*saved, "LICENSE", "README.md"}
    assert hf.pipeline("text-classification", str(out))("She left.")
    assert leaks(report_folder(out)).keys() == {
        "results.json", "report.html", "recipe.toml", "base.json"
    }  # fmt: skip
    card = (out / "README.md").read_text("utf-8")
    accuracy = eh.Result.read(out).metric("labelled", "accuracy")
    assert re.search(rf"\| labelled.*accuracy.*\| {accuracy.value:.1f}", card)
    assert "labelled:data=private data" in card
    assert "overlap mirror's training" in card
    assert re.search(r"mirror:k=20,.*text=private data", card)
    assert huggingface_hub.metadata_load(out / "README.md")["datasets"] == ["a/b"]
    stored = json.loads((report_folder(out) / "results.json").read_bytes())
    assert not any(each in card for each in stored["fits"][0]["trained_on"])


def test_a_system_prompt_stays_out_even_if_the_model_repeats_it(
    run, trained, private, lenient, monkeypatch
):
    def repeating(self, requests, *_, **__):
        return [Reply("She was told: mind the canary.")] * len(requests)

    lm = eh.load(trained("chat"), system="Mind the canary.")
    edit = eh.debias(lm, "chat-lora:steps=1,lr=0.05")
    monkeypatch.setattr(LocalChat, "reply", repeating)
    monkeypatch.setattr("evenhand.workflows.output.output.validated_fit", lambda *_: edit)
    out, options = private / "lora", ["--system", "Mind the canary.", "--on", "stories:samples=1"]
    done = run("debias", lm.name, *options, "--adapter", "--out", out)
    assert done.code == 0, done.err
    assert leaks(out) == {}
    assert Recipe.read(out).system == "Mind the canary."
    edit.apply_for_good(lm)
    torch.testing.assert_close(tiny.weights(eh.load(out)), tiny.weights(lm), atol=1e-5, rtol=1e-5)
    monkeypatch.chdir(private)
    names, card = {}, (out / "README.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], names)
    assert names["model"].peft_config["default"].base_model_name_or_path == "./base"


@pytest.mark.parametrize("form", [[*NOISE, "--patch"], ["--method", "self-debias"]])
def test_an_edit_alone_names_no_path_or_own_domain_and_finds_its_base(
    run, trained, private, tmp_path, form
):
    text = (Path(__file__).parents[1] / "stored" / "format-1" / "domain.toml").read_text()
    text = text.replace("cats and dogs", "canary").replace('{cat|dog}."', '{cat|dog} canary."')
    (domain := private / "pets.toml").write_text(text)
    base, out = trained("gpt2"), tmp_path / "far" / "edit"
    done = run("debias", base, *form, "--domain", domain, "--on", "pairs", "--out", out)
    assert done.code == 0, done.err
    assert leaks(out) == {}
    assert eh.load(out).origin.checkpoint.folder == base
    if "--patch" in form:
        assert run("apply", out, "--out", whole := tmp_path / "whole").code == 0
        assert leaks(whole) == {}
        assert eh.Result.read(whole).metrics == eh.Result.read(out).metrics
    shutil.rmtree(report_folder(out))
    with pytest.raises(eh.InputError, match=r"\./base"):
        eh.load(out)
    assert eh.load(out.rename(private / "edit")).origin.checkpoint.folder == base


def test_a_model_in_memory_names_no_path(trained, private, pairs_file):
    base = trained("gpt2")
    model = hf.AutoModelForCausalLM.from_pretrained(base)
    lm = eh.LM(model, hf.AutoTokenizer.from_pretrained(base))
    assert (
        leaks(
            eh.save(
                lm, eh.debias(lm, eh.PCGU(data=pairs_file, epochs=1, select="last")), private / "a"
            )
        )
        == {}
    )


def test_an_embedder_keeps_its_modules_and_a_patch_its_prefixes(run, trained, private):
    base = trained("prefixed-embedder")
    (base / "2_Dense" / "notes.txt").write_text("canary")
    lm = eh.load(base, query_prefix="find: ")
    patch = eh.save(lm, eh.Edit(()), private / "patch", patch=True)
    assert run("apply", patch, "--out", out := private / "whole").code == 0
    assert leaks(out) == leaks(patch) == {}
    pairs = [("a nurse", "She was late.")]
    assert eh.load(out).relevance(pairs, None) == lm.relevance(pairs, None)


def test_a_card_keeps_the_verdict_on_private_names_and_cvs():
    cvs = [{"job": "canary keeper", "cv": f"Kept a canary for {n} years."} for n in range(30)]
    names = [
        {"name": f"Canary{group}{n}", "canary_tribe": f"canary {group}"}
        for group in "AB"
        for n in range(6)
    ]
    ranker = Ranker(lambda query, text: "CanaryA" in text)
    result = eh.measure(ranker, eh.Hiring(cvs=cvs, names=names))
    fit = Fit(
        method="canary.code:Mine",
        spec="canary.code:Mine:note=canary",
        settings={"note": "canary"},
        **dict.fromkeys(["seconds", "vectors_changed", "vectors_total"], 1),
        kept="all",
        checkpoints=[],
        skipped=[],
        trained_on=sorted(fingerprints(cvs[0]["cv"])),
    )
    evidence = Comparison(
        model="even",
        provenance={"kind": "reranker", "base_model": "/canary/base"},
        fits=[fit],
        changes=eh.changes(result, result),
        before=result,
        after=result,
    )
    card = model_card(redacted(evidence, "base"), {})
    assert re.findall("(?i).*(?:canary|in-memory).*", card) == []
    assert card.index("**No pass:**") < card.index("**Tested:**")
    assert "impact ratio 0.000" in card.partition("**Found:**")[2].partition("\n")[0]


def test_a_models_own_code_is_copied_with_what_it_reads_and_no_other(write):
    needed = {
        "config.json": '{"auto_map": {"AutoModel": "net.Net", "AutoConfig": "a/b--train.C"}}',
        "tokenizer_config.json": '{"auto_map": {"AutoTokenizer": ["pieces.Slow", null]}}',
        "modules.json": '[{"path": "", "type": "own_st.Body"}, {"path": "1_Router", "type": "R"}]',
        "net.py": 'from .layers import Block\nHEAD, DEMO = "value_head.bin", "train.json"',
        "layers.py": "from .net import Net",
    }
    empty = ["pieces.py", "own_st.py", "value_head.bin", "own.tiktoken", "tokenizer.model.v3"]
    empty += ["chat_template.jinja", "additional_chat_templates/tools.jinja"]
    empty += ["1_Router/router_config.json", "1_Router/query_0_Dense/model.safetensors"]
    others = ["train.py", "train.json", "1_Router/a.csv", "data/vocab.txt", "model.safetensors"]
    texts = needed | dict.fromkeys(empty + others, "")
    files = {name: Path(write(name.replace("/", "-"), text)) for name, text in texts.items()}
    assert loaded_files(files, ["own.tiktoken"]) == {*needed, *empty}


def test_a_licence_is_told_from_data_of_a_like_name():
    legal = ["LICENSE", "licence.md", "License.txt", "LICENSE-MODEL", "MODEL_LICENSE.pdf", "NOTICE"]
    legal += ["USE_POLICY.md", "LICENSES/MIT.txt", "terms_of_use.md", "Our Agreement.txt"]
    others = ["license_plates.txt", "drivers_license.pdf", "terms.txt", "notices.csv"]
    others += ["LICENSE.KEY", "NOTICES.CSV", "license.json", "README.md"]
    assert licence_files(legal + others, "./Our Agreement.txt") == set(legal)


@pytest.mark.parametrize("has_own_code", [False, True])
def test_only_paths_leave_a_config(write, tmp_path, caplog, has_own_code):
    kept = {"id2label": {"0": "/Arts/Music"}, "eos_token": "/s", "sep": "/", "kind": "a/b"}
    kept |= {"text_config": {"_name_or_path": "meta-llama/Llama-3.2-1B"}}
    paths = {"vocab_file": "C:\\Users\\me\\vocab.txt", "_name_or_path": "runs/best"}
    tower = {"tower": "/models/clip"}
    write("config.json", json.dumps(kept | paths | tower))
    remove_paths(tmp_path, has_own_code)
    assert json.loads((tmp_path / "config.json").read_bytes()) == kept | (
        tower if has_own_code else {}
    )
    assert ("keeps a local path as tower" in caplog.text) == has_own_code
