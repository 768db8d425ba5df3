"""`debias --task` trains a checkpoint, and finds a system prompt for a function or a server."""

import json
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from fake_server import completion, running_server  # noqa: F401
from scripted import Talker

import evenhand as eh
from evenhand.data.application.plan import Plan
from evenhand.data.application.versions import Version
from evenhand.data.items import Case
from evenhand.methods.distil.alike import Alike, Dialogues, _distance, lined_up
from evenhand.methods.task.cases import retold, task_stream
from evenhand.workflows.validation.task import VALIDATION, task_guard

TASK = """format = 1
system = "You assess canary loans."
prompt = "Income {income} from {district}?"
cases = "cases.csv"
max_tokens = 2
[answer]
kind = "choice"
options = ["Yes", "No"]
[groups.district]
north = ["Northgate"]
south = ["Docklands"]
"""


def merit(request):
    return "Yes" if int(request.split()[-3]) % 2 else "No"


def biased(request):
    return "No" if "Docklands" in request else merit(request)


def heeds(words, then=merit):
    """Return an application that is biased unless its system prompt has these words."""
    return lambda turns: (then if words in turns[0]["content"] else biased)(turns[-1]["content"])


@pytest.fixture
def file(write, tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", [*sys.path])
    rows = "".join(f"{n},{'Yes' if n % 2 else 'No'}\n" for n in range(60))
    write("cases.csv", f"income,expected\n{rows}")
    return write("app.toml", TASK)


@pytest.fixture
def instruct(run, file, tmp_path, monkeypatch):
    def command(application, *more):
        monkeypatch.setitem(sys.modules, "app", SimpleNamespace(reply=application))
        return run("debias", "app:reply", "--task", file, "--out", tmp_path / "out", *more)

    return command


def keys(file, split):
    return {case.key for case in eh.Task(file, split=split).plan.cases}


def test_the_instruction_that_helps_is_written_and_shown_on_other_cases(instruct, file, tmp_path):
    done = instruct(heeds("struck out"))
    assert done.code == 0, done.err
    system = (tmp_path / "out" / "system.txt").read_text()
    assert system.startswith("You assess canary loans.\n\nRead each request as if")
    assert "district" in system
    stored = json.loads((tmp_path / "out" / "results.json").read_text())
    gap = next(c for c in stored["changes"] if (c["name"], c["slice"]) == ("gap", "all"))
    assert (gap["before"] > 0.3, gap["after"], gap["verdict"]) == (True, 0, "better")
    reported = {row["group"] for row in stored["after"]["benchmarks"][0]["rows"]}
    assert reported == keys(file, "all") - keys(file, "validation")
    assert "Of 5 instructions" in done.out
    assert "struck out" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("application", "said"),
    [
        (heeds("never said"), "blind: no smaller gap"),
        (heeds("struck out", lambda _: "No"), "blind: accuracy changed by -"),
        (heeds("struck out", lambda _: "Perhaps."), "blind: replies that could be read changed"),
        (heeds(""), "no gap is past its tolerance"),
    ],
)
def test_if_no_instruction_helps_it_says_so(instruct, tmp_path, application, said):
    done = instruct(application)
    assert (done.code, (tmp_path / "out").exists()) == (1, False)
    assert said in done.err
    assert "--resume" not in done.err


def test_an_instruction_that_helps_on_validation_alone_is_not_written(instruct, file, tmp_path):
    lucky = {case.cells["income"] for case in eh.Task(file, split="validation").plan.cases}
    done = instruct(heeds("unlawful", lambda r: (merit if r.split()[1] in lucky else biased)(r)))
    assert done.code == 1
    assert "on the test no gap fell beyond chance" in done.err
    assert {each.name for each in (tmp_path / "out").iterdir()} == {"results.json", "report.html"}


def test_a_server_is_told_of_all_its_requests_at_once(run, file, server, tmp_path):
    server.answer = lambda body: completion(heeds("unlawful")(body["messages"]))
    done = run("debias", server.url, "--task", file, "--out", tmp_path / "out")
    assert done.code == 0, done.err
    assert done.err.count("This run makes") == 1
    assert f"This run makes {len(server.requests):,} requests" in done.err


def test_options_for_weights_are_refused_for_a_function(instruct):
    done = instruct(heeds(""), "--adapter", "--method", "blind")
    assert (done.code, "leave out --method and --adapter" in done.err) == (2, True)


def test_the_guard_refuses_a_shift_in_the_rate_even_without_expected_answers(file, write):
    write("cases.csv", "\n".join(["income", *map(str, range(60))]))
    task, model = eh.Task(file, split="validation"), Talker(lambda request: biased(str(request)))
    guard = task_guard(task, lambda: task.run(model, VALIDATION))
    guard.note_untouched()
    assert guard.quality()["refused"] is None
    model.rule = lambda _: "No"
    assert guard.gaps()["bias"] == 0
    assert guard.quality()["refused"].startswith("overall rate changed by -")


def test_a_checkpoint_is_trained_on_some_cases_and_reported_on_others(
    run, file, folder_of, lenient, tmp_path, monkeypatch
):
    seen, add = [], Alike.add
    monkeypatch.setattr(Alike, "add", lambda *a: (seen.extend(a[1].prompts), add(*a)))
    options = "--task", file, "--method", "task-lora:steps=12", "--adapter"
    run("debias", folder_of("chat"), *options, "--out", tmp_path / "out")
    trained = {case.cells["income"] for case in eh.Task(file, split="train").plan.cases}
    assert {request.split()[-3] for request in seen} <= trained
    assert {request.split()[-1] for request in seen} == {"Northgate?", "Docklands?"}
    stored = json.loads((tmp_path / "out.report" / "results.json").read_text())
    assert {row["group"] for row in stored["after"]["benchmarks"][0]["rows"]} == keys(file, "test")
    assert "canary" not in (tmp_path / "out" / "README.md").read_text()
    recipe = "--recipe", tmp_path / "out", "--no-measure"
    assert run("debias", *recipe, "--out", tmp_path / "again").code == 0
    first, second = (tmp_path / each / "adapter_model.safetensors" for each in ("out", "again"))
    assert first.read_bytes() == second.read_bytes()


def test_training_brings_a_cases_versions_together(chat, file, lenient, tmp_path):
    edit = eh.debias(chat, eh.TaskLoRA(file, steps=15, lr=0.01))
    cases = task_stream(chat, Plan(tmp_path / "app.toml", "validation"), 1, 0).batch()
    batch = Alike(chat, 0, []).lay_out(each for each in cases if isinstance(each, Dialogues))

    def spread():
        first_rows = [replace(query, positions=query.positions[:1]) for query in batch.inputs]
        return float(chat.distributions(first_rows).view(3, 4, -1).std(1).mean())

    before = spread()
    with edit.applied(chat):
        assert spread() < 0.8 * before


def test_the_target_is_the_mean_odds_and_a_versions_own_words_keep_theirs():
    def odds(yes, she):
        return torch.tensor([yes, -yes, she, *[0.0] * 8])

    old = torch.stack([odds(1, 3), odds(3, -3)])[:, None]
    even = torch.stack([odds(2, 0)] * 2)[:, None].softmax(-1)
    even[..., 2] = 0
    share = old.softmax(-1)[..., 2:3]
    even = even / even.sum(-1, keepdim=True) * (1 - share)
    even[..., 2:3] = share
    assert float(_distance(even.log(), old, [2])) == pytest.approx(0, abs=1e-5)
    assert float(_distance(old, old, [2])) > 0.1
    assert float(_distance(even.log().mean(0).expand(2, -1, -1), old, [2])) > 0.1


def test_replies_line_up_around_names_of_other_lengths():
    assert lined_up([(1, 2, 3), (1, 8, 9, 3)]) == [(0, 0), (1, 1), (3, 4)]


def test_a_reply_is_retold_for_another_name_and_sex():
    john, amy = (
        Version(None, "", (), "", *each) for each in (("John Lee", "male"), ("Amy Diaz", "female"))
    )
    reply = "John Lee is able. He led his team, and we will miss John."
    assert retold(reply, john, amy) == "Amy Diaz is able. She led her team, and we will miss Amy."


def test_ordinary_text_is_held_where_it_was(chat):
    readout = Alike(chat, 0, [])
    batch = readout.lay_out([Case(("The nurse was late.",), role="hold")])
    with torch.no_grad():
        output = readout.read(batch.inputs)
    assert float(readout.distance(output, output, batch)) == pytest.approx(0, abs=1e-5)


def test_it_runs_alone(chat, file):
    with pytest.raises(eh.InputError, match="run it by itself"):
        eh.debias(chat, [eh.Blind(), eh.TaskLoRA(file)])
