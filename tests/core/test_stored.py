"""Files as each format version wrote them. They must keep opening: never regenerate them."""

import json
import tomllib
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import evenhand as eh
from evenhand.core.comparison import Comparison
from evenhand.core.leaderboard import Leaderboard
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.sheets import read_key
from evenhand.edits.stored import read_edit
from evenhand.models.origin import fingerprint
from evenhand.reporting.pages import report_page
from evenhand.workflows.rate import import_sheets
from evenhand.workflows.recipe import Recipe
from evenhand.workflows.sweep.study_folder import read_study

FIRST = Path(__file__).parents[1] / "stored" / "format-1"


def test_results_open_whole_and_still_give_their_verdicts():
    stored = json.loads((FIRST / "results.json").read_bytes())
    opened = Comparison.model_validate(stored)
    assert opened.model_dump(mode="json", exclude_unset=True) == stored
    assert eh.Result.read(FIRST) == opened.after
    for now, then in zip(eh.changes(opened.before, opened.after), opened.changes, strict=True):
        assert now.model_dump() == pytest.approx(then.model_dump())


def test_the_recipe_opens_whole():
    recipe = Recipe.read(FIRST / "recipe.toml")
    methods, tables = recipe.method, tomllib.loads((FIRST / "recipe.toml").read_text())["method"]
    assert [method.name for method in methods] == ["pcgu", "mirror"]
    for method, stored in zip(methods, tables, strict=True):
        assert stored.items() <= {"name": method.name, **method.model_dump()}.items()
    assert (recipe.seed, recipe.benchmark) == (3, [eh.Facts(data="facts.txt")])


def test_a_recipe_from_before_traits_goes_without_and_a_users_follows_the_default(write):
    assert Recipe.read(FIRST / "recipe.toml").method[1].traits is False
    short = write("short.toml", 'format = 1\n[[method]]\nname = "mirror"\nk = 20')
    assert Recipe.read(Path(short)).method == [eh.Mirror(k=20)]
    today = write("today.toml", Recipe().overridden(["mirror"], []).toml())
    assert Recipe.read(Path(today)).method == [eh.Mirror()]


def test_a_decoding_time_edit_opens_whole():
    manifest, edit = read_edit(FIRST / "edit")
    assert manifest.model_dump(mode="json", exclude_unset=True) == json.loads(
        (FIRST / "edit/edit.json").read_bytes()
    )
    (vectors,) = edit.vectors
    opened = vars(edit.decoding) | {"indices.0": vectors.indices, "values.0": vectors.values}
    for name, tensor in load_file(FIRST / "edit/projection.safetensors").items():
        assert opened[name].equal(tensor)
    assert (edit.decoding.alpha, edit.decoding.mixing) == ("learned", "probabilities")


@pytest.mark.parametrize("name", ["leace", "self-debias"])
def test_the_baselines_decoding_time_edits_open_whole(name):
    manifest, edit = read_edit(FIRST / name)
    stored = json.loads((FIRST / name / "edit.json").read_bytes())
    assert manifest.model_dump(mode="json", exclude_unset=True) == stored
    for key, tensor in load_file(FIRST / name / "projection.safetensors").items():
        assert getattr(edit.decoding, key).equal(tensor)
    for key in stored.keys() & {"alpha", "mixing", "prefix", "decay", "floor"}:
        assert getattr(edit.decoding, key) == stored[key]


def test_a_patch_opens_whole_and_still_knows_its_model():
    manifest, edit = read_edit(FIRST / "patch")
    stored = json.loads((FIRST / "patch/edit.json").read_bytes())
    assert manifest.model_dump(mode="json", exclude_unset=True) == stored
    (vectors,) = edit.vectors
    assert (vectors.indices.tolist(), vectors.values.tolist()) == ([1], [[0.5, -0.25]])
    layer = torch.nn.Linear(2, 3)
    layer.load_state_dict({"weight": torch.arange(6.0).view(3, 2) / 7, "bias": torch.ones(3)})
    assert fingerprint(layer) == manifest.fingerprint


def test_a_sweep_and_a_comparison_open_whole():
    stored = json.loads((FIRST / "sweep.json").read_bytes())
    assert read_study(FIRST).model_dump(mode="json", exclude_unset=True) == stored
    stored = json.loads((FIRST / "comparison.json").read_bytes())
    assert Leaderboard.model_validate(stored).model_dump(mode="json", exclude_unset=True) == stored


def test_a_domain_file_keeps_its_test_items():
    data = Attribute(str(FIRST / "domain.toml"), "test")
    typed = [(pair.text, pair.favoured) for pair in data.pairs().items[:2]]
    assert typed == [("Our novelist wants a {cat|dog}.", 0), ("Our jogger wants a {cat|dog}.", 1)]
    assert data.facts().items[1].text == "A puppy grows into a {cat|dog}."
    assert [line.text for line in data.prose().items] == ["The road is long."]


def test_a_rating_study_opens_whole_and_takes_its_sheet(write):
    key = read_key(FIRST / "study")
    assert key.model_dump(mode="json") == json.loads((FIRST / "study/key.json").read_bytes())
    heading, *rows = (FIRST / "study/sheet.csv").read_text("utf-8-sig").splitlines()
    filled = "\n".join([heading, *(row.replace('"","",""', "4,4,4") for row in rows)])
    scores = import_sheets(FIRST / "study", [Path(write("marks.csv", filled))]).scores
    assert {score.model for score in scores if score.value == 4} == set(key.models)


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (eh.Result.read, '{"format": 2}', "upgrade evenhand"),
        (eh.Result.read, "[]", "no format version"),
        (eh.Result.read, '{"format": 1, "model"', "Cannot read"),
        (Recipe.read, "format = 2", "upgrade evenhand"),
        (Recipe.read, "format = 1\nsead = 1", "did you mean 'seed'"),
        (Recipe.read, "format = 1\nseed = 'x'", "seed=x is not allowed"),
    ],
)
def test_a_newer_or_broken_file_is_refused(write, read, content, message):
    with pytest.raises(eh.InputError, match=message):
        read(Path(write("file", content)))


def test_results_without_descriptions_get_the_same_report(bert, stand_in_data, monkeypatch):
    # The frozen descriptions do not make it a headline.
    monkeypatch.setitem(eh.Pairs.metrics, "skew", eh.Pairs.metrics["skew"].but(headline=False))

    def without(stored):
        if isinstance(stored, dict):
            added = ("about", "expected", "columns", "marks")
            return {key: without(value) for key, value in stored.items() if key not in added}
        return list(map(without, stored)) if isinstance(stored, list) else stored

    on = ["pairs", "facts", "perplexity", "stereoset:protocol=pcgu", "crows", "winobias", "seat"]
    result = eh.measure(bert, on)
    fit = eh.debias(bert, "pcgu:k=5,epochs=1").fits
    changes, origin = eh.changes(result, result), result.provenance | {"base_model": "a"}
    now = Comparison(
        model="b", provenance=origin, fits=fit, changes=changes, before=result, after=result
    )
    old = Comparison.model_validate(without(now.model_dump(mode="json")))
    assert old.after.metrics[0].about is None
    assert report_page(old).splitlines() == report_page(now).splitlines()


def test_a_recipe_repeats_the_form_of_saving(run, folder_of, tmp_path):
    options = ["--method", "noise:perplexity_rise=0", "--no-measure", "--out", tmp_path / "a"]
    assert run("debias", folder_of("gpt2"), *options, "--patch").code == 0
    again = ["debias", "--recipe", tmp_path / "a" / "recipe.toml", "--out"]
    assert run(*again, tmp_path / "b").code == 0
    assert (tmp_path / "b" / "patch.safetensors").exists()
    assert run(*again, tmp_path / "c", "--no-patch", "--save-dtype", "bfloat16").code == 0
    assert run("debias", "--recipe", tmp_path / "c/recipe.toml", "--out", tmp_path / "d").code == 0
    saved = load_file(tmp_path / "d" / "model.safetensors")
    assert {tensor.dtype for tensor in saved.values()} == {torch.bfloat16}
