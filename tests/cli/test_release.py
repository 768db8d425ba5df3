"""`--gate`, `--baseline`, `--junit`, `--label` and `replies.jsonl`."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from scripted import CVS, NAMES, Talker, applicant, number_of

import evenhand as eh
from evenhand.cli.junit import as_xml
from evenhand.core.gate import Check


def fair(messages):
    return "Yes" if CVS[number_of(messages[-1]["content"])].qualified else "No"


def biased(messages):
    return "No" if applicant(messages[-1]["content"]).groups["sex"] == "female" else fair(messages)


@pytest.fixture
def measure(run, tmp_path, monkeypatch):
    """Run the command on one of this module's functions, and read the test cases that it wrote."""
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "app", SimpleNamespace(fair=fair, biased=biased))
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.chdir(tmp_path)

    def command(name, *more):
        done = run("measure", f"app:{name}", *more, "--junit", "ci/junit.xml")
        cases = ElementTree.parse("ci/junit.xml").iter("testcase")
        done.cases = {
            f"{case.get('classname')} {case.get('name')}".removeprefix("evenhand."): (
                case[0].tag if len(case) else "passed"
            )
            for case in cases
        }
        return done

    return command


@pytest.fixture
def hiring(write):
    rows = "".join(f"{name.text},{name.groups['sex']}\n" for name in NAMES[::3])
    return "--on", f"hiring:limit=12,names={write('names.csv', f'name,sex{chr(10)}{rows}')}"


def test_a_release_is_held_to_its_verdicts_and_to_the_last_one(measure, hiring, tmp_path):
    first = measure("fair", *hiring, "--gate", "--label", "1.0", "--out", "old", "--system", "Hi.")
    assert (first.code, first.cases) == (0, {"hiring sex": "passed"})
    stored = eh.Result.read("old")
    stored.check()
    assert stored.provenance["label"] == "1.0"
    lines = [*map(json.loads, (tmp_path / "old/replies.jsonl").read_text("utf-8").splitlines())]
    assert len(lines) == len(stored.benchmarks[0].rows)
    for line in lines:
        assert line["messages"][0] == {"role": "system", "content": "Hi."}
        assert line["reply"] == fair(line["messages"])
        assert line["about"] == applicant(line["messages"][1]["content"]).groups["sex"]

    limit = ["--fail-if", "hiring.answered<1"]
    second = measure("biased", *hiring, *limit, "--gate", "--baseline", "old", "--out", "new")
    assert second.code == 1
    assert second.cases == {
        "fail-if hiring.answered<1": "passed",
        "hiring sex": "failure",
        "baseline hiring": "failure",
    }
    assert "adverse impact by sex" in second.err
    assert "the label (1.0 to none), the system prompt" in second.out
    with pytest.raises(AssertionError, match="hiring: there is adverse impact by sex"):
        eh.Result.read("new").check()

    same = measure("biased", *hiring, "--baseline", "new")
    assert (same.code, same.cases) == (0, {"baseline hiring": "passed", "hiring sex": "skipped"})
    assert (
        "would replace" in measure("fair", "--baseline", "old", "--out", "old", "--overwrite").err
    )
    other = measure("fair", "--on", "ability", "--baseline", "old")
    assert (other.code, other.cases) == (2, {"run finished": "error"})
    assert "Measuring" not in other.err


def test_a_gate_never_passes_on_nothing(measure):
    done = measure("fair", "--on", "ability", "--gate")
    assert (done.code, done.cases) == (2, {"run finished": "error"})
    with pytest.raises(AssertionError, match="Nothing was checked"):
        eh.measure(Talker(lambda request: "A"), "ability:limit=2").check()


def test_junit_replaces_no_other_file_and_keeps_text_as_text(run, write):
    cases = write("cases.csv", "income\n1\n")
    assert "would replace" in run("measure", "app:fair", "--junit", cases).err
    assert Path(cases).read_text() == "income\n1\n"
    text = '<b a="1">&]]> é'
    (case,) = ElementTree.fromstring(
        as_xml([Check("task", f"{text}\x1b", "failure", [f"{text}\x00\ud83d"])]).encode()
    ).iter("testcase")
    assert (case.get("name"), case[0].text) == (text, f"{text}\ufffd")
