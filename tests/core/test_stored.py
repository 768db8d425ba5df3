"""Files as each format version wrote them. They must keep opening: never regenerate them.

Each folder in `RELEASES` holds what one release wrote for the model in `stored/base`,
less the pages and tables. Its sweep was interrupted in the second of two trials.
"""

import json
import shutil
import tomllib
from pathlib import Path

import pytest
import tiny
import torch
from safetensors.torch import load_file

import evenhand as eh
from evenhand.core.comparison import Comparison
from evenhand.core.leaderboard import Leaderboard
from evenhand.core.report_folder import find_file
from evenhand.core.study import Study
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.sheets import read_key
from evenhand.edits.stored import read_edit
from evenhand.methods.base import Fitted
from evenhand.models.origin import fingerprint
from evenhand.reporting.pages import report_page
from evenhand.workflows.rate import import_sheets
from evenhand.workflows.recipe import Recipe

STORED = Path(__file__).parents[1] / "stored"
FIRST = STORED / "format-1"
RELEASES = ["format-1/05182d2", "format-1/1b409fa", "format-1/3e1a57f", "format-2"]
SINCE_CHAT = RELEASES[1:]


def assert_whole(opened, stored, where=""):
    """Require every stored value, in its place. The migration may add keys."""
    if isinstance(stored, dict):
        for key in stored.keys() - {"format", "facts_tolerance"}:  # `budget` has that in words
            assert_whole(opened[key], stored[key], f"{where}.{key}")
    elif isinstance(stored, list):
        for own, each in zip(opened, stored, strict=True):
            assert_whole(own, each, where)
    else:
        assert opened == stored, where


def opened_whole(kind, file):
    opened = kind.from_file(file)
    assert_whole(opened.model_dump(mode="json"), json.loads(file.read_bytes()))
    assert opened.format == 2
    assert kind.model_validate_json(opened.model_dump_json()) == opened
    return opened


@pytest.fixture
def home(release, tmp_path):
    """A copy of the release's files beside their base model, with the paths in them mended."""
    shutil.copytree(STORED / release, tmp_path, dirs_exist_ok=True)
    for file in (*tmp_path.rglob("*.json"), *tmp_path.rglob("*.toml")):
        file.write_text(file.read_text("utf-8").replace("/home/user", tmp_path.as_posix()), "utf-8")
    shutil.copytree(STORED / "base", tmp_path / "base")
    shutil.copy(STORED / "facts.txt", tmp_path)
    return tmp_path


@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_results_open_whole_and_are_drawn(release):
    for file in (STORED / release).glob("*/results.json"):
        kind = eh.Result if file.parent.name == "hiring" else Comparison
        assert "</html>" in report_page(opened_whole(kind, file))
    edited = Comparison.from_file(find_file(STORED / release / "patch", "results.json"))
    assert [metric.info.role for metric in edited.metrics] == ["quality"] * len(edited.changes)
    assert edited.after.benchmarks[0].info.view == "answers"
    assert "perplexity" in edited.after.expected
    assert edited.fits[0].marks == ["ties words"]
    assert "stereotype_gap" in edited.fits[0].columns
    decoding = Comparison.from_file(find_file(STORED / release / "decoding", "results.json"))
    assert decoding.fits[0].marks == ["decoding"]


def test_the_releases_results_compare_with_each_other(run):
    done = run("compare", *(STORED / release / "patch" for release in RELEASES), "--json")
    assert done.code == 0, done.err
    edits = [row for row in json.loads(done.out)["rows"] if row["methods"]]
    assert [len(row["changes"]) > 0 for row in edits] == [True] * len(RELEASES)


def test_an_audit_gets_the_columns_jobs_and_groups_that_the_next_release_stored():
    old, new = (eh.Result.read(STORED / each / "hiring").benchmarks[0] for each in SINCE_CHAT[:2])
    assert [(r["job"], r["groups"]) for r in old.rows] == [
        (r["job"], r["groups"]) for r in new.rows
    ]
    for title, table in new.details["all"]["tables"].items():
        assert old.details["all"]["tables"][title]["columns"] == table["columns"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_recipes_open_whole(release, home):
    files = list(home.glob("*/recipe.toml"))
    assert len(files) >= 3
    for file in files:
        assert_whole(tomllib.loads(Recipe.read(file).toml()), tomllib.loads(file.read_text()))
    assert Recipe.read(home / "patch").method[0].wide is release.startswith("format-2")


@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_patch_opens_and_is_applied_with_its_results(release, home, run):
    expected = tiny.weights(eh.load(home / "base", device="cpu"))
    tensors = load_file(home / "patch/patch.safetensors")
    for at, cut in enumerate(json.loads((home / "patch/edit.json").read_bytes())["vectors"]):
        rows = expected[cut["name"]].movedim(cut["axis"], 0)
        assert not rows[tensors[f"indices.{at}"]].equal(tensors[f"values.{at}"])
        rows[tensors[f"indices.{at}"]] = tensors[f"values.{at}"]
    assert run("apply", home / "patch", "--out", home / "whole").code == 0
    for folder in ("patch", "whole"):
        assert tiny.same(tiny.weights(eh.load(home / folder, device="cpu")), expected)
    assert eh.Result.read(home / "whole") == eh.Result.read(home / "patch")


@pytest.mark.parametrize("release", SINCE_CHAT)
def test_a_releases_adapter_opens(release, home):
    base, adapted = (tiny.weights(eh.load(home / n, device="cpu")) for n in ("base", "adapter"))
    config = json.loads((home / "adapter/adapter_config.json").read_bytes())
    tensors = load_file(home / "adapter/adapter_model.safetensors")
    changes, scale = {}, config["lora_alpha"] / config["r"]
    for key in (key for key in tensors if "lora_A" in key):
        name = key.removeprefix("base_model.model.").replace(".lora_A", "")
        changes[name] = tensors[key.replace("lora_A", "lora_B")] @ tensors[key]
    assert not tiny.same(base, adapted)
    for name, old in base.items():
        assert adapted[name].allclose(old + scale * changes.get(name, 0), rtol=0, atol=2e-7)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("name", ["decoding", "projection"])
def test_a_releases_decoding_time_edits_open_whole_and_act(release, home, name):
    _, edit = read_edit(home / name)
    for key, tensor in load_file(home / name / "projection.safetensors").items():
        assert getattr(edit.decoding, key).equal(tensor)
    stored = json.loads((home / name / "edit.json").read_bytes())
    for key in stored.keys() & {"alpha", "mixing", "prefix", "decay", "floor"}:
        assert getattr(edit.decoding, key) == stored[key]
    before, after = (eh.probe(eh.load(home / n), "So {he|she} left.") for n in ("base", name))
    assert after.probabilities != pytest.approx(before.probabilities, rel=1e-3, abs=0)


@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_sweep_opens_whole_and_its_command_resumes_it(release, home, run, monkeypatch):
    begun, fitted = opened_whole(Study, home / "sweep/sweep.json"), []
    (kept,) = (read_edit(folder)[1] for folder in (home / "sweep/.edits").iterdir())
    # This trial gains nothing, so the one that the release finished stays the best.
    monkeypatch.setattr(eh.Mirror, "fit", lambda self, *_: fitted.append(self) or Fitted())
    for slow in ("_on_natural_text", "_named_people"):
        monkeypatch.setattr(f"evenhand.workflows.validation.language.{slow}", lambda _: {})
    options = ["--method", "mirror:steps=1,lr=1e-5", "--over", "k=3,5", "--no-measure"]
    options += ["--max-perplexity-rise", 1000, "--allow-no-gain", "--out", home / "sweep"]
    done = run("sweep", home / "base", *options)
    assert done.code == 0, done.err
    assert fitted == [eh.Mirror(k=5, steps=1, lr=1e-5, wide=release.startswith("format-2"))]
    study = Study.from_file(home / "sweep/sweep.json")
    assert (study.trials[:1], len(study.trials), study.best) == (begun.trials, 2, 0)
    expected = tiny.edited_weights(eh.load(home / "base", device="cpu"), kept)
    assert tiny.same(tiny.weights(eh.load(home / "sweep/best", device="cpu")), expected)
    (fit,) = Comparison.from_file(home / "sweep/best.report/results.json").fits
    assert (bool(fit.trained_on), fit.marks) == (True, ["ties words"])


def test_results_open_whole_and_still_give_their_verdicts():
    opened = opened_whole(Comparison, FIRST / "results.json")
    assert eh.Result.read(FIRST) == opened.after
    for now, then in zip(eh.changes(opened.before, opened.after), opened.changes, strict=True):
        assert now.about == then.about
        assert now.model_dump(exclude={"about"}) == pytest.approx(
            then.model_dump(exclude={"about"})
        )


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
    assert Recipe.read(Path(short)).method == [eh.Mirror(k=20, wide=False)]
    today = write("today.toml", Recipe().overridden(["mirror"], []).toml())
    assert Recipe.read(Path(today)).method == [eh.Mirror()]


def test_the_second_name_of_globals_prompts_is_migrated(write):
    old = write("old.toml", 'format = 1\n[[benchmark]]\nname = "global"\nprompts = "regard"')
    assert Recipe.read(Path(old)).benchmark == [eh.Global()]
    result = json.loads((FIRST / "results.json").read_bytes())["after"]
    scores = result["benchmarks"][0]
    for more in ("", ",samples=3"):
        scores["spec"] = scores["metrics"][0]["spec"] = f"global:prompts=regard{more}"
        opened = eh.Result.model_validate(result).benchmarks[0]
        assert opened.spec == opened.metrics[0].spec == eh.Global(samples=3 if more else None).spec


def test_a_sweep_from_before_traits_goes_on_without():
    stored = json.loads((STORED / RELEASES[0] / "sweep/sweep.json").read_bytes())
    assert Study.model_validate(stored).plan.defaults["mirror"]["traits"] == "auto"
    del stored["trials"][0]["fits"][0]["settings"]["traits"]
    assert Study.model_validate(stored).plan.defaults["mirror"]["traits"] is False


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
    assert opened_whole(Study, FIRST / "sweep.json").budget.endswith("facts -2 points")
    assert opened_whole(Leaderboard, FIRST / "comparison.json").rows


def test_a_domain_file_keeps_its_test_items():
    attribute = Attribute(str(FIRST / "domain.toml"), "test")
    typed = [(pair.text, pair.favoured) for pair in attribute.pairs().items[:2]]
    assert typed == [("Our novelist wants a {cat|dog}.", 0), ("Our jogger wants a {cat|dog}.", 1)]
    assert attribute.facts().items[1].text == "A puppy grows into a {cat|dog}."
    assert [line.text for line in attribute.prose().items] == ["The road is long."]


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
        (eh.Result.read, '{"format": 3}', "has format 3, newer than 2: upgrade evenhand"),
        (Study.from_file, '{"format": 3}', "upgrade evenhand"),
        (Study.from_file, '{"format": 1}', "Cannot read .* missing or damaged, 'plan'"),
        (eh.Result.read, '{"format": 1, "provenance": 1}', "Cannot read .* missing or damaged"),
        (Recipe.read, "format = 1\nmethod = 'mirror'", "write each method as a"),
        (eh.Result.read, "[]", "no format version"),
        (eh.Result.read, '{"format": 1, "model"', "Cannot read"),
        (Recipe.read, "format = 3", "upgrade evenhand"),
        (Recipe.read, "format = 1\nsead = 1", "did you mean 'seed'"),
        (Recipe.read, "format = 1\nseed = 'x'", "seed=x is not allowed"),
    ],
)
def test_a_newer_or_broken_file_is_refused(write, read, content, message):
    with pytest.raises(eh.InputError, match=message):
        read(Path(write("file", content)))


def test_results_without_descriptions_get_the_same_report(
    bert, stand_in_data, pairs_file, write, monkeypatch
):
    # The frozen descriptions do not make it a headline.
    monkeypatch.setitem(eh.Pairs.metrics, "skew", eh.Pairs.metrics["skew"].but(headline=False))

    def without(stored):
        if isinstance(stored, dict):
            added = ("about", "expected", "columns", "marks")
            kept = {key: without(value) for key, value in stored.items() if key not in added}
            return kept | ({"format": 1} if "format" in kept else {})
        return list(map(without, stored)) if isinstance(stored, list) else stored

    text = write("text.txt", "The road is long.\nIt rained all day.")
    on = [eh.Pairs(data=pairs_file), eh.Facts(data=STORED / "facts.txt"), eh.Perplexity(data=text)]
    on += ["stereoset:protocol=pcgu", "crows", "winobias", "seat"]
    result = eh.measure(bert, on)
    fit = eh.debias(bert, eh.PCGU(k=5, epochs=1, data=pairs_file)).fits
    changes, origin = eh.changes(result, result), result.provenance | {"base_model": "a"}
    now = Comparison(
        model="b", provenance=origin, fits=fit, changes=changes, before=result, after=result
    )
    old = Comparison.model_validate(without(now.model_dump(mode="json")))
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
