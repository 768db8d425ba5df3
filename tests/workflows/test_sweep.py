"""`evenhand sweep`."""

import csv
import json
from pathlib import Path
from typing import ClassVar

import pytest
import tiny
import torch

import evenhand as eh
from evenhand.data.domains.attribute import Attribute
from evenhand.workflows.sweep.space import Space
from evenhand.workflows.sweep.study_folder import StudyFolder
from evenhand.workflows.validation import language

FITS = []


class Dial(eh.Method):
    """Writes its settings into two weights, where the guard below reads them."""

    dies_at: ClassVar = None

    bias: float = 0.5
    damage: float = 0.0

    def train(self, lm, job):
        FITS.append((self.bias, self.damage, job.seed))
        if len(FITS) == Dial.dies_at:
            raise KeyboardInterrupt
        dials(lm)[:] = torch.tensor([self.bias + job.seed / 100 - 1, self.damage])


def dials(lm):
    return lm.model.transformer.ln_f.bias.detach()[:2]


@pytest.fixture
def sweep(run, folder_of, tmp_path, monkeypatch):
    for slow in ("_on_natural_text", "_named_people"):
        monkeypatch.setattr(language, slow, lambda _: {})
    FITS.clear()
    Dial.dies_at = None

    def swept(*options, out="out"):
        return run("sweep", folder_of("gpt2"), "--out", tmp_path / out, "--json", *options)

    return swept


@pytest.fixture
def dial(sweep, monkeypatch):
    monkeypatch.setattr(language, "_gaps", lambda lm, _: {"bias": 1 + float(dials(lm)[0])})
    monkeypatch.setattr(language, "_facts", lambda *_: {"facts": 90.0})
    monkeypatch.setattr(
        language, "_on_prose", lambda lm, _: {"perplexity": 100 + float(dials(lm)[1])}
    )
    return lambda *options, method=f"{__name__}:Dial", **more: sweep(
        "--method", method, "--no-measure", *options, **more
    )


def test_a_real_sweep_loads_once_selects_on_validation_and_saves_that_model(
    sweep, run, pairs_file, tmp_path, monkeypatch
):
    events, load, entries = [], eh.load, Attribute.entries
    monkeypatch.setattr(eh, "load", lambda *a, **k: events.append("load") or load(*a, **k))
    monkeypatch.setattr(
        Attribute, "entries", lambda d, *a: events.append(d.split) or entries(d, *a)
    )
    method = f"pcgu:epochs=1,select=last,update=raise,data={pairs_file}"
    options = ["--over", "lr=1e-3,1e12", "--over", "k=10:20:10", "--on", "perplexity"]
    done = sweep("--method", method, *options)
    study = json.loads(done.out)
    assert [p["bias"] is None for p in study["points"]] == [False, False, True, True]
    assert "diverged" in study["points"][2]["refused"]
    assert events.count("load") == 1
    assert "validation" not in events[events.index("test") :]

    best = tmp_path / "out" / "best"
    assert eh.Result.read(best).metric("perplexity", "perplexity").n == 80
    again = tmp_path / "again"
    assert run("debias", "--recipe", best / "recipe.toml", "--out", again, "--no-measure").code == 0
    assert tiny.same(tiny.weights(load(best)), tiny.weights(load(again)))
    found = tiny.guard_of(load(best), eh.PCGU()).gaps()["bias"]
    assert found == pytest.approx(study["points"][study["best"]]["bias"], rel=1e-5)


def test_the_front_and_the_best_within_the_budget(dial, tmp_path):
    study = json.loads(dial("--over", "bias=0.25,0.5", "--over", "damage=1,3", "--seeds", 2).out)
    assert len(FITS) == len(study["trials"]) == 8
    assert [bool(point["refused"]) for point in study["points"]] == [False, True, False, True]
    assert study["best"] == 0
    with (tmp_path / "out" / "front.csv").open(encoding="utf-8-sig") as file:
        ((bias, damage, mean, *_),) = list(csv.reader(file))[1:]
    assert (bias, damage, float(mean)) == ("0.25", "1", pytest.approx(0.255))
    assert dials(eh.load(tmp_path / "out" / "best")).tolist() == [-0.75, 1]


def test_with_nothing_in_the_budget_it_writes_the_front_and_exits_1(dial, tmp_path):
    done = dial("--over", "damage=3,4")
    assert done.code == 1
    assert [point["on_front"] for point in json.loads(done.out)["points"]] == [True, False]
    assert not (tmp_path / "out" / "best").exists()


@pytest.mark.parametrize(
    "over", [["bias=0.1:0.8:0.1"], ["bias=0.01:1:log", "--over", "damage=0,1", "--trials", 8]]
)
def test_a_killed_sweep_resumes_without_repeating_a_trial(dial, tmp_path, over):
    options = ["--seeds", 2, "--over", *over]
    assert dial(*options, out="whole").code == 0
    whole = FITS.copy()
    assert len(set(whole)) == 16
    FITS.clear()
    Dial.dies_at = 6
    assert dial(*options).code == 130
    assert dial(*options).code == dial(*options).code == 0
    assert whole[:6] + whole[5:] == FITS
    assert tiny.same(*(tiny.weights(eh.load(tmp_path / n / "best")) for n in ("out", "whole")))
    assert not list((tmp_path / "out").glob(".*"))


def test_a_sweep_keeps_the_defaults_that_it_began_with(dial, tmp_path):
    options = ["--over", "bias=0.1,0.2", "--trials"]
    study = json.loads(dial(*options, 1).out)
    study["plan"]["defaults"][f"{__name__}:Dial"]["damage"] = 1.5
    (tmp_path / "out" / "sweep.json").write_text(json.dumps(study))
    assert dial(*options, 2).code == 0
    assert FITS[1][1] == 1.5


def test_a_saved_best_is_fitted_again_only_to_be_measured_otherwise(dial, sweep, tmp_path):
    dial("--over", "bias=0.1")
    recipe = tmp_path / "out/best.report/recipe.toml"
    recipe.write_text(recipe.read_text().replace('kind = "causal"', "").replace("at = 2", "at = 1"))
    assert (dial("--over", "bias=0.1").code, len(FITS)) == (0, 1)
    sweep("--method", f"{__name__}:Dial", "--over", "bias=0.1", "--on", "perplexity")
    assert (len(FITS), len(eh.Result.read(tmp_path / "out/best").benchmarks)) == (2, 1)


def test_another_setting_is_no_resumption(dial):
    def swept(method):
        return dial("--over", "bias=0.1", method=f"{__name__}:Dial{method}")

    assert swept(":damage=1").code == swept(":damage=1.0").code == 0
    assert all("other methods" in swept(method).err for method in ("", ":damage=0.5"))
    assert len(FITS) == 1


@pytest.mark.parametrize(
    ("family", "methods"),
    [("bert", ["mirror"]), ("gpt2", ["mirror", "head-projection"]), ("chat", ["chat-lora"])],
)
def test_with_no_method_it_sweeps_the_models_default(
    run, folder_of, tmp_path, monkeypatch, family, methods
):
    planned = []

    def check(_, plan):
        planned.extend(spec.partition(":")[0] for spec in plan.methods)
        raise KeyboardInterrupt

    monkeypatch.setattr(StudyFolder, "check", check)
    run("sweep", folder_of(family), "--over", "steps=1,2", "--no-measure", "--out", tmp_path / "a")
    assert planned == methods


def test_another_sweep_or_folder_is_replaced_only_on_request(dial, tmp_path):
    dial("--over", "bias=0.1,0.2")
    stored = (tmp_path / "out" / "sweep.json").read_bytes()
    assert "other seeds ([0] against [0, 1])" in dial("--over", "bias=0.1,0.2", "--seeds", 2).err
    assert (tmp_path / "out" / "sweep.json").read_bytes() == stored
    assert dial("--over", "bias=0.3", "--overwrite").code == 0
    assert "already exists" in dial("--over", "bias=0.3", out=Path("out", "best")).err


def test_a_setting_that_is_worse_than_no_edit_is_not_saved(dial, tmp_path):
    done = dial("--over", "bias=1.5,2")
    assert (done.code, json.loads(done.out)["best"]) == (1, None)
    assert not (tmp_path / "out" / "best").exists()


def test_a_second_sweep_on_one_folder_is_refused(dial, tmp_path):
    with StudyFolder(tmp_path / "out", overwrite=False, inputs=[]):
        assert "Another sweep is running" in dial("--over", "bias=0.1").err
    assert dial("--over", "bias=0.1").code == 0


def test_an_interrupted_overwrite_keeps_the_earlier_study_and_resumes(dial, tmp_path):
    dial("--over", "bias=0.1")

    def held():
        return {file: file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file()}

    earlier = held()
    Dial.dies_at = 3
    assert dial("--over", "bias=0.3,0.2", "--overwrite").code == 130
    assert held() == earlier
    assert dial("--over", "bias=0.3,0.2", "--overwrite").code == 0
    assert [bias for bias, *_ in FITS] == [0.1, 0.3, 0.2, 0.2]
    assert [folder.name for folder in tmp_path.iterdir()] == ["out"]
    assert (tmp_path / "out/best.report/recipe.toml").exists()
    best = b"".join(file.read_bytes() for file in (tmp_path / "out/best").iterdir())
    assert (b"'./best'" in best, str(tmp_path.parent).encode() in best) == (True, False)


def test_a_decoding_time_edit_is_swept_and_saved(sweep, tmp_path):
    options = ["--over", "decay=0,50", "--max-perplexity-rise", 1000, "--no-measure"]
    study = json.loads(sweep("--method", "self-debias", *options).out)
    assert study["points"][0]["bias"] == pytest.approx(study["untouched"]["bias"])
    assert eh.load(tmp_path / "out" / "best").edited_while_decoding


@pytest.mark.parametrize(
    ("over", "message"),
    [
        ("kk=1,2", "did you mean 'k'"),
        ("k", "has no values"),
        ("k=5:1:1", "is no range"),
        ("lr=0:1:log", "is no range"),
        ("k=a:b", "Cannot read"),
        ("k=1:1000000:1", "more than 10,000"),
        ("partition=input,sideways", "partition=sideways is not allowed"),
    ],
)
def test_a_bad_space_is_refused_before_the_model_loads(run, tmp_path, over, message):
    done = run("sweep", tmp_path / "none", "--over", over, "--out", tmp_path / "out")
    assert (done.code, done.err.count("\n")) == (2, 1)
    assert message in done.err


def test_grids_presets_and_chains(bert, gpt2):
    def tried(methods, over, lm=bert):
        space = Space(methods, [over], lm)
        return [space.methods(values) for values in space.corners()]

    assert [m.k for (m,) in tried([eh.PCGU()], "k=paper")] == list(range(2000, 22_001, 1000))
    assert [m.lr for (m,) in tried([eh.Mirror()], "lr=0.1:0.3:0.1")] == [0.1, 0.2, 0.3]
    with pytest.raises(eh.InputError, match="searched k for BERT"):
        tried([eh.PCGU()], "k=paper", gpt2)
    chain = [eh.PCGU(preset="paper"), eh.Mirror()]
    assert tried(chain, "mirror.k=7") == [[chain[0], eh.Mirror(k=7)]]
    with pytest.raises(eh.InputError, match="Several methods have k"):
        tried(chain, "k=7")
