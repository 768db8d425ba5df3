"""`--fail-if`."""

import json

import pytest

from evenhand import GuardError, InputError, MetricInfo
from evenhand.core.gate import Gate
from evenhand.core.results import Metric, Result, Scores


def metric(name, value, slice="all", spec="pairs"):
    size = {"low": value, "high": value, "n": 1, "groups": 1, "ideal": 0}
    size["about"] = MetricInfo(title=name)
    return Metric(benchmark="pairs", slice=slice, name=name, value=value, spec=spec, **size)


METRICS = [
    metric("gap", 0.2),
    metric("skew", -0.7),
    metric("gap", 0.5, slice="gender-they"),
    metric("gap", 0.1, spec="pairs:data=ours.csv"),
]
EMPTY = {
    "benchmark": "pairs",
    "data": "",
    "checksum": "",
    "skipped": [],
    "rows": [],
    "resamples": {},
}
RUNS = [Scores(spec=some[0].spec, metrics=some, **EMPTY) for some in (METRICS[:3], METRICS[3:])]
RESULT = Result(model="ours", provenance={}, benchmarks=RUNS)


@pytest.mark.parametrize(
    ("condition", "fails"),
    [
        ("pairs.gap>0.2", False),
        (" pairs.gap >= .2 ", True),
        ("pairs.gap<0.15", True),
        ("pairs.gap<=1e-2", False),
        ("pairs.skew>0.5", False),
        ("abs(pairs.skew)>0.5", True),
        ("pairs.skew<-0.5", True),
        ("pairs.gender-they.gap>0.4", True),
    ],
)
def test_a_condition_fails_the_gate_if_any_run_of_its_benchmark_meets_it(condition, fails):
    try:
        Gate([condition]).enforce(RESULT)
    except GuardError as error:
        assert fails, error
    else:
        assert not fails


@pytest.mark.parametrize(
    "condition",
    ["pairs.gap", "gap>1", "pairs.gap=1", "pairs.gap>nan", "abs(pairs.gap>1", "pairs.gap>0,2"],
)
def test_a_condition_that_cannot_be_read_is_refused(condition):
    with pytest.raises(InputError, match="Cannot read"):
        Gate([condition])


@pytest.mark.parametrize("condition", ["pairs.stereotype_gap>1", "pairs.race.gap>1"])
def test_a_missing_figure_never_passes(condition):
    with pytest.raises(InputError, match="Unknown"):
        Gate([condition]).enforce(RESULT)


def test_the_commands_write_their_results_and_then_exit(run, folder_of, pairs_file, tmp_path):
    on = [folder_of("bert"), "--on", f"pairs:data={pairs_file}", "--json"]
    assert run("measure", *on, "--fail-if", "pairs.gap>1").code == 0
    failed = run("measure", *on, "--fail-if", "pairs.gap>1", "--fail-if", "pairs.gap>0")
    assert (failed.code, bool(json.loads(failed.out)["metrics"])) == (1, True)
    assert "pairs.gap>0 holds" in failed.err

    edit = ["--method", f"pcgu:data={pairs_file},epochs=1,select=last", "--out", tmp_path / "out"]
    assert run("debias", *on, *edit, "--fail-if", "pairs.gap>0").code == 1
    assert (tmp_path / "out" / "model.safetensors").exists()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--fail-if", "pairs.gaps>1"], "did you mean 'gap'"),
        (["--fail-if", "crows.score>1"], "add it with --on"),
        (["--fail-if", "pairs.gap>1", "--no-measure"], "measures nothing"),
    ],
)
def test_a_mistaken_gate_is_refused_before_the_work(run, folder_of, tmp_path, more, message):
    done = run("debias", folder_of("bert"), "--out", tmp_path / "out", *more)
    assert (done.code, "Measuring" in done.err) == (2, False)
    assert message in done.err
