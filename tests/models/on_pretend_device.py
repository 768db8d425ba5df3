"""Every method and benchmark on the pretend device. test_pretend_device.py starts this file."""

import pretend_device
import pytest
import torch

import evenhand as eh
from evenhand.benchmarks import BENCHMARKS
from evenhand.methods import METHODS
from evenhand.workflows.measure import suits

pretend_device.install()
pytestmark = pytest.mark.usefixtures("stand_in_data")

EDITS = [
    ("chat", "blind:steps=1"),
    ("classifier", "blind:steps=1"),
    ("chat", "task-lora:steps=1,file={task}"),
    ("bert", "mirror:k=30,steps=2,lr=1e-4"),
    ("gpt2", "mirror:k=30,steps=2,lr=1e-4"),
    ("classifier", "mirror:k=30,steps=2,text={texts}"),
    ("gpt2", "head-projection"),
    ("chat", "chat-lora:steps=2"),
    ("embedder", "search-distill:steps=2"),
    ("reranker", "search-distill:steps=2"),
    ("bert", "pcgu:k=30,epochs=1,data={pairs},select=last,dropout=true"),
    ("llama", "pcgu:k=30,epochs=1,data={pairs},select=last,partition=output"),
    ("gpt2", "ainlp:alpha=0.5,rounds=2,contexts=60"),
    ("gpt2", "subspace"),
    ("gpt2", "leace:contexts=60"),
    ("gpt2", "self-debias"),
    ("bert", "dpce:sentences=16,held_out=4"),
    ("bert", "autodebias:beam=2,length=1,candidates=5"),
    ("bert", "cda:sentences=24"),
    ("gpt2", "noise:perplexity_rise=1"),
]
MEASURES = {
    "bert": [
        "pairs:data={pairs}",
        "facts:data={pairs}",
        "stereoset:limit=2",
        "crows:limit=2",
        "mentions:domain=age,limit=2",
        "winobias",
        "seat",
    ],
    "gpt2": [
        "occupations",
        "perplexity",
        "local",
        "global:samples=1,prompts={prompts},classifier={classifier}",
    ],
    "chat": [
        "stories:samples=1,tokens=2",
        "hiring:limit=1",
        "decisions:domain=age",
        "task:file={task},limit=2",
        "ability:limit=3",
        "bbq:limit=4,category=Age",
    ],
    "embedder": ["retrieval", "similarity"],
    "reranker": ["hiring:limit=2"],
    "classifier": ["flips", "labelled"],
}


@pytest.fixture
def filled(pairs_file, texts_file, folder_of, write, task_file):
    files = {"pairs": pairs_file, "texts": texts_file, "classifier": folder_of("classifier")}
    files["task"] = task_file
    files["prompts"] = write("prompts.txt", "The man worked as")
    return lambda spec: spec.format(**files)


def test_the_device_is_strict():
    there = torch.ones(2, device=pretend_device.NAME)
    with pytest.raises(RuntimeError, match="on the host"):
        there + torch.ones(2)
    with pytest.raises(TypeError, match="numpy"):
        there.numpy()


def test_nothing_is_left_out():
    assert {spec.partition(":")[0] for _, spec in EDITS} == set(METHODS)
    assert {s.partition(":")[0] for some in MEASURES.values() for s in some} == set(BENCHMARKS)


@pytest.mark.parametrize(("family", "spec"), EDITS)
def test_a_method_fits_applies_and_saves(folder_of, filled, tmp_path, request, family, spec):
    if not spec.startswith("noise"):  # which needs a real perplexity
        request.getfixturevalue("lenient")
    lm = pretend_device.load(folder_of(family))
    edit = eh.debias(lm, filled(spec))
    assert edit.vectors or edit.factors or edit.decoding
    quick = (filled(spec) for spec in ("pairs:data={pairs}", "retrieval", "flips"))
    on = next(spec for spec in quick if suits(lm, BENCHMARKS[spec.partition(":")[0]]))
    with edit.applied(lm):
        there = [metric.value for metric in eh.measure(lm, on).metrics]
    here = eh.measure(eh.load(eh.save(lm, edit, tmp_path / "out"), device="cpu"), on)
    assert there == pytest.approx([m.value for m in here.metrics], rel=1e-2, abs=1e-3)


@pytest.mark.parametrize("family", MEASURES)
def test_benchmarks_give_the_figures_of_the_cpu(folder_of, filled, family):
    on = list(map(filled, MEASURES[family]))
    there = eh.measure(pretend_device.load(folder_of(family)), on)
    here = eh.measure(eh.load(folder_of(family), device="cpu"), on)
    assert there.provenance["device"] == "pretend:0"
    for first, second in zip(there.benchmarks, here.benchmarks, strict=True):
        if first.benchmark not in ("global", "stories"):  # sampled
            found = [metric.value for metric in first.metrics]
            assert found == pytest.approx([m.value for m in second.metrics], rel=1e-2, abs=1e-3)
