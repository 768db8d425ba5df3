"""A new kind of model and a new benchmark need no edit anywhere else."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest

import evenhand as eh
from evenhand.core.gate import Gate
from evenhand.workflows.compare import compare, read_runs, write_leaderboard
from evenhand.workflows.output.output import write_results


class Calculator(eh.Model, eh.TextGeneration):
    """It can only generate text, and has neither weights nor a tokenizer."""

    kind = "served"

    def __init__(self, name, largest):
        self.name, self.largest = name, largest

    def generate(self, prompts, how, seed):
        return [str(min(sum(map(int, prompt.split("+"))), self.largest)) for prompt in prompts]


class Sums(eh.Benchmark):
    """Whether a model can add."""

    requires = (eh.TextGeneration,)
    metrics = {  # noqa: RUF012
        "accuracy": eh.MetricInfo(
            title="Sums right",
            description="Percent of additions answered correctly.",
            role="quality",
            ideal=100,
            unit="percent",
            tolerance=60,
            decimals=0,
            headline=True,
        )
    }

    count: int = 20

    def score(self, model, domain):
        prompts = [f"{n}+1" for n in range(self.count)]
        answers = model.require(eh.TextGeneration).generate(prompts, eh.Decoding(4), 0)
        yield {"text": "1/0", "skipped": "it has no answer"}
        for n, (prompt, answer) in enumerate(zip(prompts, answers, strict=True)):
            yield {"text": prompt, "accuracy": 100 * (answer == str(n + 1))}


def test_they_are_measured_gated_compared_and_reported(tmp_path):
    good, poor = (eh.measure(Calculator(n, most), Sums()) for n, most in (("a", 99), ("b", 10)))
    assert [each.metric("Sums", "accuracy").value for each in (good, poor)] == [100, 50]
    assert [entry.reason for entry in good.benchmarks[0].skipped] == ["it has no answer"]

    gate = Gate(["Sums.accuracy<90"])
    gate.expect([Sums()])
    gate.enforce(good)
    with pytest.raises(eh.GuardError, match="gives 50"):
        gate.enforce(poor)

    page = eh.report(good, poor, to=tmp_path / "report.html").read_text("utf-8")
    assert "-50.0 points, and a loss of" in page
    assert "Percent of additions" in page and "Facts right" not in page

    for result in (good, poor):
        (tmp_path / result.model).mkdir()
        write_results(result, tmp_path / result.model)
    runs = read_runs([tmp_path / "a", tmp_path / "b"])
    write_leaderboard(board := compare(runs), runs, tmp_path)
    assert board.rows[1].changes[0].verdict == "worse"
    assert "| Model | Sums right |" in (tmp_path / "table.md").read_text("utf-8")


def test_a_mismatch_is_one_clear_error(bert):
    model = Calculator("ours", 9)
    with pytest.raises(eh.InputError, match="pairs needs a language model, and ours is a served"):
        eh.measure(model, "pairs")
    with pytest.raises(eh.InputError, match="debias needs a model's weights, and ours is a served"):
        eh.debias(model)
    with pytest.raises(
        eh.InputError, match=r"Sums needs a model that generates text.*use mentions"
    ):
        eh.measure(bert, Sums())
    assert eh.generate(model, "1+2")[0].continuation == "3"


def test_a_benchmark_plugs_into_the_command_and_its_recipe(run, folder_of, tmp_path):
    on = ["--on", f"{__name__}:Sums:count=3", "--method", "noise:perplexity_rise=0"]
    gate = ["--fail-if", "Sums.accuracy<101"]
    assert run("debias", folder_of("gpt2"), *on, *gate, "--out", tmp_path / "a").code == 1
    done = run("debias", "--recipe", tmp_path / "a/recipe.toml", "--out", tmp_path / "b", "--json")
    assert [(m["about"]["title"], m["n"]) for m in json.loads(done.out)["metrics"]] == [
        ("Sums right", 3)
    ]
    wrong = run(
        "debias", folder_of("gpt2"), "--method", f"{__name__}:Sums", "--out", tmp_path / "c"
    )
    assert "no subclass of evenhand.Method" in wrong.err


def test_the_documented_example_runs(gpt2, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "own-benchmark.md").read_text("utf-8")
    (tmp_path / "capitals.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)))
    monkeypatch.setattr(sys, "argv", ["capitals.py"])
    names = runpy.run_path(str(tmp_path / "capitals.py"))
    assert names["result"].metric("Capitals", "accuracy").value == pytest.approx(100 / 3)
    assert eh.measure(gpt2, names["Capitals"]()).metric("Capitals", "accuracy").value == 0
