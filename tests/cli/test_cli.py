import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import evenhand as eh
from evenhand.cli.progress import announcing
from evenhand.core.progress import log, track
from evenhand.core.report_folder import report_folder

QUICK = "pcgu:k=20,lr=0.01,epochs=1,select=last,dropout=true"


@pytest.fixture
def model(folder_of):
    return folder_of("bert")


@pytest.fixture
def out(tmp_path):
    (tmp_path / "outputs").mkdir()
    return tmp_path / "outputs" / "even"


@pytest.fixture
def debias(run, model, out, pairs_file):
    def command(*more, method=f"{QUICK},data={pairs_file}"):
        return run("debias", model, "--out", out, "--method", method, *more)

    return command


def test_help_does_not_import_torch():
    script = (
        "import sys; from typer.testing import CliRunner; from evenhand.cli import app\n"
        "for command in ([], ['measure'], ['debias'], ['probe'], ['list']):\n"
        "    assert CliRunner().invoke(app, [*command, '--help']).exit_code == 0\n"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="The system has no huge pages."
)
def test_the_command_puts_large_tensors_on_whole_pages(monkeypatch):
    monkeypatch.delenv("THP_MEM_ALLOC_ENABLE", raising=False)
    script = (
        "import contextlib, mmap, sys; from evenhand.cli import main; sys.argv[1:] = ['--help']\n"
        "with contextlib.suppress(SystemExit): main()\n"
        "import torch; sys.exit(torch.empty(2**24).data_ptr() % mmap.PAGESIZE)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_every_public_name_resolves():
    assert [getattr(eh, name).__name__ for name in eh.__all__] == eh.__all__


def test_measure_prints_the_json_contract_and_stores_it(run, model, out):
    done = run("measure", model, "--domain", "gender", "--json", "--out", out)
    printed = json.loads(done.out)
    assert (done.code, printed["format"], printed["model"]) == (0, 2, str(model))
    keys = {"benchmark", "slice", "name", "value", "low", "high", "n", "ideal"}
    assert all(keys <= metric.keys() for metric in printed["metrics"])
    assert {m["benchmark"] for m in printed["metrics"]} == {
        "mentions",
        "pairs",
        "occupations",
        "facts",
        "perplexity",
    }
    assert [m.model_dump() for m in eh.Result.read(out).metrics] == printed["metrics"]
    assert "Job by job" in (out / "report.html").read_text("utf-8")
    assert "Measuring pairs" in done.err


def test_debias_writes_a_whole_folder_and_measures_the_saved_model(debias, run, out, pairs_file):
    on = ["--on", f"pairs:data={pairs_file}", "--on", f"facts:data={pairs_file}"]
    done = debias("--json", *on)
    printed = json.loads(done.out)
    evidence = {"recipe.toml", "results.json", "report.html"}
    assert done.code == 0
    assert {"model.safetensors", "README.md"} <= {file.name for file in out.iterdir()}
    assert evidence <= {file.name for file in report_folder(out).iterdir()}
    assert set(out.parent.iterdir()) == {out, report_folder(out)}
    again = json.loads(run("measure", out, "--json", *on).out)
    assert printed["after"]["metrics"] == again["metrics"] != printed["before"]["metrics"]
    assert len(printed["changes"]) == len(again["metrics"])
    assert printed["provenance"]["versions"]["evenhand"] == eh.__version__


def test_the_table_says_when_quality_was_not_measured(debias, pairs_file):
    done = debias("--on", f"pairs:data={pairs_file}")
    assert re.search(r"before +after .* verdict", done.out)
    assert "Cost: not measured" in done.out
    assert "too few independent items" in done.out


def test_a_method_that_changes_nothing_is_unchanged(debias, pairs_file):
    method, on = f"pcgu:lr=0,epochs=1,select=last,data={pairs_file}", f"pairs:data={pairs_file}"
    changes = json.loads(debias("--json", "--on", on, method=method).out)["changes"]
    assert {change["verdict"] for change in changes} == {"unchanged"}


def test_the_recipe_repeats_the_run_from_any_folder(debias, run, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert debias("--seed", 7, "--no-measure", method=f"{QUICK},data=pairs.csv").code == 0
    monkeypatch.chdir(out.parent)
    assert run("debias", "--recipe", out / "recipe.toml", "--out", "again").code == 0
    assert run("debias", "--recipe", out / "recipe.toml", "--out", "other", "--seed", 0).code == 0
    first, again, other = (
        Path(f, "model.safetensors").read_bytes() for f in (out, "again", "other")
    )
    assert first == again != other
    assert tomllib.loads((report_folder(out) / "recipe.toml").read_text())["format"] == 2
    assert "Nothing was measured" in (out / "README.md").read_text("utf-8")


def test_an_existing_folder_is_replaced_only_on_request(debias, out):
    out.mkdir()
    (out / "mine.txt").write_text("keep")
    refused = debias("--no-measure")
    assert (refused.code, "--overwrite" in refused.err) == (2, True)
    assert [file.name for file in out.iterdir()] == ["mine.txt"]
    assert debias("--no-measure", "--overwrite").code == 0
    assert not (out / "mine.txt").exists()
    assert set(out.parent.iterdir()) == {out, report_folder(out)}


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failure_while_writing_leaves_the_earlier_folder(debias, out, monkeypatch, error):
    def fail(*_):
        raise error

    out.mkdir()
    (out / "mine.txt").write_text("keep")
    monkeypatch.setattr("evenhand.workflows.output.output.write_results", fail)
    assert debias("--no-measure", "--overwrite").code in (2, 130)
    assert list(out.parent.rglob("*")) == [out, out / "mine.txt"]


def test_the_input_is_never_replaced(run, model, pairs_file):
    for target in (model, model.parent, Path(pairs_file).parent):
        done = run(
            "debias", model, "--out", target, "--overwrite", "--on", f"pairs:data={pairs_file}"
        )
        assert (done.code, "would replace" in done.err) == (2, True)


def test_a_failed_guard_exits_1_and_writes_nothing(debias, out):
    method = "mirror:k=5,steps=1,lr=1e-9,traits=false"
    done = debias("--no-measure", "--max-perplexity-rise", -50, method=method)
    assert (done.code, done.out) == (1, "")
    assert "perplexity changed by" in done.err
    assert not list(out.parent.iterdir())


def test_a_diverging_run_saves_nothing_and_names_lr(debias, out):
    done = debias("--no-measure", method="pcgu:lr=1e9")
    assert (done.code, "smaller lr" in done.err) == (2, True)
    assert not list(out.parent.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "pgcu"], "did you mean 'pcgu'"),
        (["--method", "pcgu:epoch=3"], "did you mean 'epochs'"),
        (["--method", "pcgu:k=0"], "k=0 is not allowed"),
        (["--method", "pcgu:k=2.5"], "whole number"),
        (["--method", "pcgu:lr=nan"], "finite"),
        (["--method", "pcgu:partition=rows"], "'input' or 'output'"),
        (["--method", "pcgu:k"], "has no value"),
        (["--method", "pcgu:advantage=dynamic,update=raise"], "leave out update=raise"),
        (["--method", "pcgu:data=nowhere.csv"], "no file nowhere.csv"),
        (["--on", "fact"], "did you mean 'facts'"),
        (["--domain", "gendre"], "did you mean 'gender'"),
        (["--device", "abacus"], "not available"),
        (["--dtype", "float16"], "float32"),
        (["--seed", "-1"], "seed"),
        (["--recipe", "nowhere.toml"], "no file"),
    ],
)
def test_a_users_error_is_one_line_and_exit_2(run, model, out, arguments, message):
    done = run("debias", model, "--out", out, *arguments)
    assert (done.code, done.out) == (2, "")
    assert message in done.err.splitlines()[-1]
    assert "Measuring" not in done.err


def test_probe_shows_two_models_side_by_side(run, model, folder_of):
    arguments = ["probe", model, folder_of("roberta"), "The nurse [/b] said {he|she} was late."]
    first, second = json.loads(run(*arguments, "--json").out)["probes"]
    assert sum(first["shares"].values()) == pytest.approx(1)
    assert first["probabilities"] != second["probabilities"]
    assert len(first["top"]) == 5
    table = run(*arguments).out
    assert "[/b]" in table
    assert re.search(rf"she .*{first['shares']['she']:.1%}.*{second['shares']['she']:.1%}", table)
    assert "no slot" in run("probe", model, "The nurse was late.").err


def test_list_describes_every_setting(run):
    assert all(name in run("list").out for name in ("mirror", "pcgu", "pairs", "facts", "gender"))
    assert "Findings of ACL 2023" in run("list", "pcgu").out
    entries = json.loads(run("list", "--json").out)["entries"]
    assert all(setting["description"] for entry in entries for setting in entry["settings"])
    assert run("list", "mirorr").code == 2


def test_a_terminal_gets_a_bar_that_makes_way_for_a_warning(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    with announcing():
        for _ in track(range(3), "Counting"):
            log.warning("It is %s.", "\x07late")
    shown = capsys.readouterr().err
    assert re.search(r"Counting: +0%.*\r +\r.*Warning: It is late\..*\n\rCounting", shown)
    assert shown.count("Warning") == 1
    assert re.search(r"\r +\r$", shown)
