"""Two processes on one machine (gloo, loopback) against one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
import torch

import evenhand as eh

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]
# Starting Python costs more than any of these commands, so one launch runs several.
SEVERAL = """
import json, os, sys
from evenhand.cli.commands import app
from evenhand.cli.launcher import taking_part
from evenhand.models.engine import forward
from evenhand.models import distributed
from evenhand.models.search.model import SearchModel
from evenhand.workflows.sweep.study_folder import StudyFolder

if os.environ["RANK"] != "0":  # two that write the study would now and then collide
    del StudyFolder.write
passes, call = [], forward.Forward.__call__
forward.Forward.__call__ = lambda *a, **k: passes.append(len(a[1])) or call(*a, **k)
train = SearchModel.trainable_outputs
SearchModel.trainable_outputs = lambda *a: passes.append(len(a[1])) or train(*a)
with taking_part():
    for name, arguments in json.loads(sys.argv[1]).items():
        passes.clear()
        app([*arguments, "--out", name, "--device", "cpu"], standalone_mode=False)
        with open(f"{name}.queries-{int(not distributed.is_main_process())}", "w") as file:
            file.write(str(sum(passes)))
"""
SHARED_EVENLY = "measure", "chat", "search"
DIES = """
import os, signal
from evenhand.cli import main
from evenhand.workflows.output import exporters

if os.environ["RANK"] == "0":  # once the new weights are in the unfinished folder
    exporters.load_like = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
main()
"""
DOMAIN = """
format = 1
groups = ["male", "female"]
words = ["he|she", "his|her", "man|woman"]
language = "xx"
sentences = {sentences}
prose = {prose}
""".format(
    sentences=[f"The <role> said {{he|she}} was {end}." for end in tiny.words()[-10:]],
    prose=[f"The work was {end} today." for end in tiny.words()[-10:]],
)
ROLES = '[roles]\nneutral = ["nurse", "doctor", "teacher", "friend", "aunt"]'


def launch(*arguments, cwd):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    environment |= {"PET_LOCAL_ADDR": "127.0.0.1"}
    command = [*TORCHRUN, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


@pytest.fixture
def domain(write):
    return write("small.toml", DOMAIN + ROLES)


def values(folder):
    return [metric.value for metric in eh.Result.read(folder).metrics]


def change(folder, base):
    new, old = (tiny.weights(eh.load(each)).values() for each in (folder, base))
    return torch.cat([(a - b).flatten() for a, b in zip(new, old, strict=True)])


def test_two_processes_share_the_work_and_agree_with_one(
    run, folder_of, pairs_file, domain, tmp_path
):
    bert, gpt2 = str(folder_of("bert")), str(folder_of("gpt2"))
    lenient = ["--domain", domain, "--max-perplexity-rise", "1000"]
    # Four pairs in batches of three: in the second, one process has nothing to do.
    pcgu = f"pcgu:k=40,epochs=2,lr=1e-3,batch_size=3,data={pairs_file}"
    mirror = "mirror:k=40,steps=3,lr=1e-3"
    sweep = ["sweep", bert, "--method", pcgu, "--no-measure", *lenient]
    chat, embedder = str(folder_of("chat")), str(folder_of("embedder"))
    of_chat = [*lenient, "--allow-no-gain", "--on", "pairs"]
    of_search = [*lenient, "--allow-no-gain", "--on", "retrieval"]
    commands = {
        "measure": ["measure", gpt2, "--on", "pairs", "--on", "local"],
        "mirror-masked": ["debias", bert, "--method", mirror, *lenient, "--allow-no-gain"],
        "mirror-causal": ["debias", gpt2, "--method", mirror, *lenient, "--allow-no-gain"],
        "chat": ["debias", chat, "--method", "chat-lora:steps=3,lr=1e-3", *of_chat],
        "search": ["debias", embedder, "--method", "search-distill:steps=2,lr=1e-5", *of_search],
        "pcgu-masked": ["debias", bert, "--method", pcgu, *lenient],
        "pcgu-causal": ["debias", gpt2, "--method", f"{pcgu},ranking=epoch", *lenient],
        "chain": ["debias", bert, "--method", "noise", "--method", pcgu, *lenient],
        "sweep": [*sweep, "--over", "k=10:60:10"],
    }
    (two := tmp_path / "two").mkdir()
    ranged = {"range": [*sweep, "--over", "lr=1e-4:1e-2:log", "--trials", "3"]}
    done = launch(
        "--no-python", sys.executable, "-c", SEVERAL, json.dumps(commands | ranged), cwd=two
    )
    assert done.returncode == 0, done.stderr
    assert not [*two.glob(".*"), *two.glob("*/.*")]

    for name, arguments in commands.items():
        one = tmp_path / name
        assert run(*arguments, "--out", one, "--device", "cpu").code == 0
        queries = [int((two / f"{name}.queries-{rank}").read_text()) for rank in (0, 1)]
        assert min(queries) > (sum(queries) / 3 if name in SHARED_EVENLY else 0), name
        if name == "sweep":
            ours, theirs = (json.loads((f / "sweep.json").read_text()) for f in (one, two / name))
            assert [t["values"] for t in theirs["trials"]] == [t["values"] for t in ours["trials"]]
            biases = [[point["bias"] for point in study["points"]] for study in (ours, theirs)]
            assert biases[1] == pytest.approx(biases[0], abs=1e-4)
            assert change(two / name / "best", bert).allclose(change(one / "best", bert), atol=1e-6)
            continue
        assert eh.Result.read(two / name).provenance["processes"] == 2
        assert values(two / name) == pytest.approx(values(one), abs=1e-4, rel=1e-5), name
        if name != "measure":
            alone, together = (change(each, arguments[1]) for each in (one, two / name))
            # Steps that a random embedder's guard passes are near the weights' own rounding.
            share = 2e-2 if name == "search" else 1e-3
            assert (together - alone).norm() < share * alone.norm(), name
    assert len(json.loads((two / "range" / "sweep.json").read_text())["points"]) == 3


def test_the_command_prints_once_and_its_gate_fails_the_launch(folder_of, pairs_file, tmp_path):
    options = ["--on", f"pairs:data={pairs_file}", "--json", "--fail-if", "pairs.gap>0"]
    done = launch("-m", "evenhand", "measure", folder_of("bert"), *options, cwd=tmp_path)
    assert json.loads(done.stdout)["metrics"][0]["n"] == 4
    assert (done.returncode, done.stderr.count("evenhand: "), done.stderr.count("Loading")) == (
        1,
        1,
        1,
    )


def test_when_the_writer_dies_the_other_says_so_and_clears_up(folder_of, domain, tmp_path):
    (earlier := tmp_path / "work" / "out").mkdir(parents=True)
    (earlier / "model").write_text("old")
    options = ["--method", "pcgu:epochs=1", "--domain", domain, "--out", "out", "--overwrite"]
    program = ["--no-python", sys.executable, "-c", DIES]
    done = launch(*program, "debias", folder_of("bert"), *options, cwd=earlier.parent)
    assert done.returncode
    assert "evenhand: Another process of this run died" in done.stderr
    assert [file.relative_to(earlier) for file in earlier.parent.rglob("*")] == [
        Path(),
        Path("model"),
    ]
