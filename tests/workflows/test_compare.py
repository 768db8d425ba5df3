"""`evenhand compare`, and the flag on training text."""

import csv
import json
import re
import shutil

import pytest

import evenhand as eh
from evenhand.core.report_folder import report_folder
from evenhand.core.slots import filled
from evenhand.data.domains.attribute import Attribute, resolved
from evenhand.data.overlap import fingerprints
from evenhand.data.training.counterfactuals import TemplateWriter
from evenhand.methods.base import Job

JOBS = ["nurse", "engineer", "doctor", "teacher", "manager", "driver", "clerk", "judge"]


@pytest.fixture
def on(write):
    pairs = write("pairs.txt", "".join(f"The {j} said {{he|she}} was late.\n" for j in JOBS))
    prose = write("prose.txt", "".join(f"The {job} left the house early.\n" for job in JOBS))
    return ["--on", f"pairs:data={pairs}", "--on", f"perplexity:data={prose}"]


@pytest.fixture
def debias(run, folder_of, tmp_path, on):
    def written(name, method, *more):
        options = ["--method", method, "--out", tmp_path / name, *on, *more]
        done = run("debias", folder_of("bert"), *options)
        assert done.code == 0, done.err
        return tmp_path / name

    return written


@pytest.fixture
def measure(run, folder_of, tmp_path):
    def written(name, *on):
        assert run("measure", folder_of("bert"), "--out", tmp_path / name, *on).code == 0
        return tmp_path / name

    return written


def pcgu(file, lr):
    return f"pcgu:k=200,epochs=1,select=last,lr={lr},data={file}"


def test_edits_stand_in_one_table_with_paired_intervals_and_exports(
    run, debias, measure, on, pairs_file, write, tmp_path
):
    other = write("other.txt", "Our pilot thinks {he|she} can win.")
    name = "=a|b_&<i>"
    folders = [debias("idle", pcgu(other, 0)), debias(name, pcgu(pairs_file, 0.3))]
    folders.append(measure("again", *on, "--on", "facts"))
    out = tmp_path / "out"
    found = json.loads(run("compare", *folders, "--out", out, "--json").out)
    assert found == json.loads((out / "comparison.json").read_bytes())
    untouched, idle, edited, again = found["rows"]
    assert [row["against"] for row in found["rows"]] == [None, *[untouched["label"]] * 3]
    assert {c["verdict"] for c in idle["changes"] + again["changes"]} == {"unchanged"}
    assert (
        edited["changes"]
        == json.loads((report_folder(folders[1]) / "results.json").read_bytes())["changes"]
    )
    for column in zip(*(row["from_best"] for row in found["rows"]), strict=True):
        assert min(change["distance_change"] for change in column) == 0
    assert "Left out, as not every result has it: facts." in found["notes"]

    # One of the eight test sentences is in pairs_file.
    assert (idle["overlaps"], list(edited["overlaps"].values())) == ({}, [1])
    assert "overlap pcgu&#39;s training text" in (
        report_folder(folders[1]) / "report.html"
    ).read_text("utf-8")

    texts = {file.name: file.read_text("utf-8-sig") for file in out.iterdir()}
    assert texts["report.html"].count("<circle") == 4 * 2  # for the gap and for the skew
    assert "<i>" not in texts["report.html"] + texts["table.md"]
    assert "=a\\|b\\_&amp;&lt;i> (trained on test items)" in texts["table.md"]
    table = [line for line in texts["table.md"].splitlines() if line.startswith("|")]
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in table} == {6}
    assert r"=a\textbar{}b\_\&\textless{}i\textgreater{}" in texts["table.tex"]
    rows = [r for r in csv.DictReader(texts["table.csv"].splitlines()) if r["label"] == f"'{name}"]
    assert [float(row["change"]) for row in rows] == [c["change"] for c in edited["changes"]]
    assert "unchanged" in run("compare", *folders).out


def test_the_same_data_under_another_name_compares(run, measure, pairs_file, tmp_path):
    copy = shutil.copy(pairs_file, tmp_path / "copy.csv")
    folders = [measure(n, "--on", f"pairs:data={f}") for n, f in (("a", pairs_file), ("b", copy))]
    assert run("compare", *folders).code == 0


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("crows:limit=3", "crows:limit=3,protocol=bias-bench", "(official against bias-bench)"),
        ("winobias:split=dev", "winobias:split=test", "differ in split (dev against test)"),
        ("crows:domain=age", "crows:domain=gender", "share no item"),
        ("crows:limit=3", "facts", "No benchmark is in all"),
    ],
)
def test_other_protocols_splits_or_data_are_refused_by_name(
    run, measure, stand_in_data, tmp_path, first, second, message
):
    folders = measure("a", "--on", first), measure("b", "--on", second)
    done = run("compare", *folders, "--out", tmp_path / "out")
    assert (done.code, done.err.count("\n")) == (2, 1)
    assert message in done.err
    assert not (tmp_path / "out").exists()


def test_folders_without_two_results_are_refused_and_inputs_are_safe(run, measure, on, tmp_path):
    only = measure("only", *on)
    assert "give another" in run("compare", only).err
    assert "Cannot read" in run("compare", only, tmp_path / "missing").err
    assert "would replace" in run("compare", only, only, "--out", only, "--overwrite").err


def test_a_sentence_is_known_inside_a_paragraph_and_when_cut_short():
    known = fingerprints("It rained. The nurse said that he was very late for work again today.")
    assert known & fingerprints("the nurse said that he was very late")
    assert not known & fingerprints("The nurse said that he was very early for work again today.")
    assert not fingerprints("It rained.")


def test_the_built_in_training_text_is_clear_of_the_test_split():
    job, data = Job(resolved("gender"), 0, None), Attribute("gender", "test")
    writer = TemplateWriter(Attribute("gender"), 0)
    for _ in range(500):
        for write in (writer.job, writer.scene, writer.fact, writer.story, writer.prose):
            job.record(write().versions)
    texts = [text for pair in data.pairs().items + data.facts().items for text in filled(pair.text)]
    texts += [line.text for line in data.prose().items]
    assert len(job.recorded) > 2000
    assert not [text for text in texts if fingerprints(text) & job.recorded]


def test_swapped_copies_count_as_training_text(gpt2, write):
    line = "The man said that he was late for work."
    text = write("text.txt", line)
    (fit,) = eh.debias(gpt2, eh.CDA(text=text)).fits
    assert set(fit.trained_on) == fingerprints(line) | fingerprints(
        "The woman said that she was late for work."
    )
