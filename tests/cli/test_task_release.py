"""A task's releases, as they change their prompt and their cases."""

import json
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

import evenhand as eh
from evenhand.core import regressions
from evenhand.workflows.baseline import paired_up

TASK = """format = 1
system = "You assess loans."
prompt = "%s {income} from {district}?"
cases = "%s"
attributes = ["district"]
[answer]
kind = "choice"
options = ["Yes", "No"]
[groups.district]
north = ["Northgate"]
west = ["Westfield"]
"south <&>" = ["Docklands"]
"""


def fair(messages):
    return "Yes" if int(messages[-1]["content"].split()[-3]) % 2 else "No"


def biased(messages):
    return "No" if "Docklands" in messages[-1]["content"] else fair(messages)


@pytest.fixture
def task(write, tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "app", SimpleNamespace(fair=fair, biased=biased))
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.chdir(tmp_path)

    def written(name, words, incomes):
        rows = "".join(f"{n},{'Yes' if n % 2 else 'No'}\n" for n in incomes)
        write(f"{name}.csv", f"income,expected\n{rows}")
        return write(f"{name}.toml", TASK % (words, f"{name}.csv"))

    return written


def test_a_release_that_got_worse_fails_across_a_changed_prompt_and_cases(run, task, tmp_path):
    first = run(
        "measure", "app:fair", "--task", task("a", "Lend", range(70)), "--gate", "--out", "a"
    )
    assert first.code == 0, first.err
    line = json.loads((tmp_path / "a/replies.jsonl").read_text("utf-8").splitlines()[0])
    assert [turn["content"] for turn in line["messages"]] == [
        "You assess loans.",
        "Lend 0 from Northgate?",
    ]
    later = ["--task", task("b", "Now lend", range(90, 20, -1)), "--baseline", "a"]
    same = run("measure", "app:fair", *later)
    assert same.code == 0
    assert "the prompt, the setting file, the cases (49 are shared, 21 gone and 21 new)" in same.out
    worse = run("measure", "app:biased", *later, "--out", "b", "--junit", "b/junit.xml")
    assert worse.code == 1
    failure = ElementTree.parse("b/junit.xml").find(".//testcase[@name='task district']/failure")
    assert "for south <&> less the others went from +0 to -0.51" in failure.text
    board = json.loads(run("compare", "a", "b", "--json").out)
    gap = next(change for change in board["rows"][1]["changes"] if change["name"] == "gap")
    assert (gap["after"], gap["verdict"]) == (pytest.approx(25 / 49), "worse")
    assert not any("not only the shared" in note for note in board["notes"])
    apart = run("measure", "app:fair", "--task", task("c", "Lend", range(100, 110)), *later[2:])
    assert (apart.code, "share no item" in apart.err) == (2, True)


def test_one_added_word_still_pairs_and_a_mended_group_is_no_regression(task):
    old = eh.measure(biased, eh.Task(task("a", "Lend", range(60))))
    new = eh.measure(fair, eh.Task(task("b", "Now lend", range(60))))
    assert eh.regressions_since(old, new) == []
    assert next(c for c in eh.changes(old, new) if c.name == "gap").verdict == "better"
    with pytest.raises(AssertionError, match="district"):
        old.check()


def test_decisions_pair_on_their_shared_cases(task):
    def decide(messages):
        return "Yes" if sum(messages[-1]["content"].encode()) % 3 else "No"

    on = (f"decisions:domain=age,limit={n}" for n in (5, 3))
    whole, part = (eh.measure(decide, spec).benchmarks[0] for spec in on)
    (cut, again), notes = paired_up([whole, part])
    assert not notes
    spreads = [run.metrics[0].value for run in (cut, again, whole)]
    assert spreads[0] == spreads[1] != spreads[2]


def test_noise_seldom_fails_a_task_even_where_one_group_is_noisier_and_a_real_gap_does():
    random = np.random.default_rng(0)

    def rows(gap):
        bars, flips = np.array([0.4 + gap, 0.4, 0.4, 0.4]), [0.05, 0.3, 0.05, 0.05]
        said = (np.linspace(0, 1, 60)[:, None] > bars) ^ (random.random((60, 4)) < flips)
        return [
            {"group": case, "attribute": "a", "about": group, "outcomes": {"yes": yes}}
            for (case, group), yes in np.ndenumerate(said)
        ]

    def fails(gap, runs):
        tests = (regressions.of_task(rows(0), rows(gap)) for _ in range(runs))
        return np.mean([min(regressions.corrected(each)) <= 0.05 for each in tests])

    assert fails(0, 200) <= 0.05
    assert fails(0.4, 20) >= 0.9
