"""The report folder is found from the model's, and is written with the same care."""

import shutil
from pathlib import Path

import pytest

import evenhand as eh
from evenhand.core.report_folder import report_folder
from evenhand.workflows.compare import read_runs
from evenhand.workflows.output.folder import ModelFolder, OutputFolder
from evenhand.workflows.output.tradeoff import _label
from evenhand.workflows.recipe import Recipe

FIRST = Path(__file__).parents[1] / "stored" / "format-1"


def written(out, text, overwrite=True):
    with ModelFolder(out, overwrite).writing_both() as (model, report):
        (model / "weights").write_text(text)
        (report / "base.json").write_text(text)


def held(out):
    return [(out / "weights").read_text(), (report_folder(out) / "base.json").read_text()]


@pytest.mark.parametrize("inside", ["even", "even.report"], ids=["earlier release", "beside"])
def test_results_and_recipes_are_found_from_the_models_folder(tmp_path, monkeypatch, inside):
    (out := tmp_path / "even").mkdir()
    (tmp_path / inside).mkdir(exist_ok=True)
    for name in ("results.json", "recipe.toml"):
        shutil.copy(FIRST / name, tmp_path / inside)
    (tmp_path / "latest").symlink_to(out)
    monkeypatch.chdir(out)
    for folder in (out, Path(), tmp_path / "latest", tmp_path / inside):
        assert eh.Result.read(folder) == eh.Result.read(folder / "results.json")
        assert eh.Result.read(folder) == eh.Result.read(FIRST)
        assert Recipe.read(folder).seed == Recipe.read(folder / "recipe.toml").seed == 3
    assert _label(str(out)) == "pcgu + mirror (even)"
    for given in (sorted(tmp_path.glob("even*")), [tmp_path / inside]):
        assert [run.label for run in read_runs(given)][1:] == ["even"]


def test_a_model_without_its_report_says_where_that_belongs(tmp_path):
    with pytest.raises(
        eh.InputError, match=rf"no results\.json in .* or .*{tmp_path.name}\.report"
    ):
        eh.Result.read(tmp_path)


def test_an_earlier_report_is_replaced_only_when_asked(tmp_path):
    written(out := tmp_path / "even", "old")
    shutil.rmtree(out)
    with pytest.raises(eh.InputError, match=r"even\.report already exists"):
        written(out, "new", overwrite=False)
    (report_folder(out) / ".DS_Store").touch()
    written(out, "new")
    assert held(out) == ["new", "new"]
    assert sorted(each.name for each in tmp_path.iterdir()) == ["even", "even.report"]


@pytest.mark.parametrize("files", [["notes.md"], ["base.json", "notes.md"], ["results.json"], []])
def test_the_users_own_files_beside_the_model_are_never_replaced(tmp_path, files):
    own = [tmp_path / "even.report" / name for name in files] or [tmp_path / "even.report"]
    for file in own:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    with pytest.raises(eh.InputError, match=r"report would go to .*even\.report, which"):
        ModelFolder(tmp_path / "even", overwrite=True)
    assert {file.read_text() for file in own} == {"mine"}


def test_a_report_that_the_run_reads_is_not_replaced(tmp_path):
    written(out := tmp_path / "even", "old")
    with pytest.raises(eh.InputError, match="would replace"):
        OutputFolder(report_folder(out), True, [out])
    with pytest.raises(eh.InputError, match="would replace"):
        ModelFolder(out, True, [report_folder(out) / "base.json"])


@pytest.mark.parametrize("is_killed", [False, True], ids=["error", "kill"])
@pytest.mark.parametrize("failing", [1, 2, 3, 4, 5])
def test_a_model_and_its_report_are_replaced_together(tmp_path, monkeypatch, failing, is_killed):
    written(out := tmp_path / "work" / "even", "old")
    renames, rename = [], Path.rename

    def failing_rename(self, target):
        renames.append(target)
        if len(renames) == failing:
            shutil.copytree(out.parent, tmp_path / "killed")  # what a kill would leave
            raise KeyboardInterrupt
        return rename(self, target)

    monkeypatch.setattr(Path, "rename", failing_rename)
    with pytest.raises(KeyboardInterrupt):
        written(out, "new")
    if is_killed:
        ModelFolder(out := tmp_path / "killed" / "even", overwrite=True)
    assert held(out) == ["new" if failing == 5 else "old"] * 2
