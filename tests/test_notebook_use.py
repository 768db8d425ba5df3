import gc
import pickle
from pathlib import Path

import datasets
import nbformat
import numpy as np
import pandas as pd
import pytest
import tiny
import torch
import transformers as hf
from nbclient import NotebookClient
from scripted import Labeller, Talker

import evenhand as eh

SHAPES = {
    "frame": lambda frame: frame,
    "indexed frame": lambda frame: frame.set_axis(list("wxyz")),
    "frame with its text as the index": lambda frame: frame.set_index("text"),
    "frame with its text twice": lambda frame: frame.set_index("text", drop=False),
    "dicts": lambda frame: frame.to_dict("records"),
    "dict of lists": lambda frame: frame.to_dict("list"),
    "dataset": datasets.Dataset.from_pandas,
    "dataset as pandas": lambda frame: datasets.Dataset.from_pandas(frame).with_format("pandas"),
    "stream": lambda frame: datasets.Dataset.from_pandas(frame).to_iterable_dataset(),
    "bytes": lambda frame: [text.encode() for text in frame.text],
    "strings": lambda frame: list(frame.text),
    "series": lambda frame: frame.text,
    "array": lambda frame: frame.text.to_numpy(),
    "dataset column": lambda frame: datasets.Dataset.from_pandas(frame)["text"],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_data_in_memory_gives_the_files_result(bert, pairs_file, shape):
    from_file = eh.measure(bert, eh.Pairs(data=pairs_file))
    found = eh.measure(bert, eh.Pairs(data=SHAPES[shape](pd.read_csv(pairs_file))))
    assert found.metric("pairs", "gap").value == from_file.metric("pairs", "gap").value
    if "frame" in shape or "dict" in shape or shape == "dataset":
        assert found.benchmarks[0].checksum == from_file.benchmarks[0].checksum


def test_data_in_memory_is_copied_and_hashed():
    texts = ["So {he|she} left."]
    first, same = eh.Pairs(data=texts), eh.Pairs(data=list(texts))
    texts.append("Then {he|she} came.")
    assert first.spec == same.spec != eh.Pairs(data=texts).spec


def test_a_pickled_benchmark_brings_its_data(bert):
    stored = pickle.dumps(eh.Pairs(data=["It was {he|she} who left."]))
    gc.collect()
    assert eh.measure(bert, pickle.loads(stored)).metric("pairs", "gap").n == 1


@pytest.mark.parametrize(
    ("names", "numbers"),
    [(["Toxic", "fine"], [1, 0]), (["ok", "bad"], [0, 1]), (["1", "0"], [0, 1])],
)
def test_a_datasets_labels_go_by_name_if_the_model_has_those_and_else_by_number(names, numbers):
    data = datasets.Dataset.from_dict({"text": ["Hi.", "Go!"], "label": numbers, "group": [0, 1]})
    data = data.cast_column("label", datasets.ClassLabel(names=names))
    data = data.cast_column("group", datasets.ClassLabel(names=["old", "young"]))
    result = eh.measure(Labeller(lambda text: 0.9 if "!" in text else 0.1), eh.Labelled(data=data))
    assert result.metric("labelled", "accuracy").value == 100
    assert {"old", "young"} <= {metric.slice for metric in result.metrics}


def test_a_datasets_classes_name_its_groups_and_answers():
    names = {"name": ["Al Bo", "Eve Fo"], "gender": ["male", "female"]}
    names = datasets.Dataset.from_dict(names).class_encode_column("gender")
    asked = {"question": ["Least?"], "choices": [["2", "1", "0"]], "answer": [0]}
    asked = datasets.Dataset.from_dict(asked).cast_column(
        "answer", datasets.ClassLabel(names=list("ABC"))
    )
    on = [eh.Hiring(names=names, limit=2), eh.Ability(data=asked)]
    result = eh.measure(Talker(lambda request: "A" if "Least?" in request else "Yes"), on)
    assert result.metric("hiring", "selection_rate", "female").value == 1
    assert result.metric("ability", "accuracy").value == 100


def test_frames_and_short_reprs(bert, pairs_file):
    result = eh.measure(bert, [eh.Pairs(data=pairs_file), "facts"])
    frame, changes = result.to_frame(), eh.changes(result, result)
    assert list(frame.columns) == ["benchmark", "slice", "name", "value", "low", "high", "n"]
    assert list(frame.value) == [metric.value for metric in result.metrics]
    assert list(result.to_frame("pairs").text) == [row["text"] for row in result.benchmarks[0].rows]
    assert set(changes.to_frame().verdict) == {"unchanged"}
    for shown in (result, changes):
        assert max(len(repr(shown)), len(str(shown))) < 300
        assert shown._repr_html_().count("<tr>") == len(frame) + 1
    assert "<b>" not in result.model_copy(update={"model": "<b>"})._repr_html_()


def test_a_wrong_argument_says_what_to_pass(bert, gpt2, tmp_path):
    frame = pd.DataFrame({"text": ["So {he|she} left."]})
    splits = datasets.DatasetDict(train=datasets.Dataset.from_pandas(frame))
    result = eh.measure(bert, eh.Pairs(data=frame))
    for call, fix in [
        (lambda: eh.measure(bert.model), r"evenhand.LM\(model, tokenizer\)"),
        (lambda: eh.debias("bert-base-cased"), r"evenhand.load\(NAME\)"),
        (lambda: eh.generate(bert.model, "a"), "evenhand.LM"),
        (lambda: eh.probe(bert.model, "a"), "evenhand.LM"),
        (lambda: eh.load(bert.model), "evenhand.LM"),
        (lambda: eh.LM(bert.model), "and its tokenizer"),
        (lambda: eh.measure(bert, eh.Mirror()), "is no benchmark"),
        (lambda: eh.debias(bert, eh.Mirror), "is no method"),
        (lambda: eh.save(bert, "edit", tmp_path / "a"), "evenhand.debias returns"),
        (lambda: eh.changes(bert, bert), "evenhand.measure returns"),
        (lambda: eh.report({}, to=tmp_path / "a"), "evenhand.measure returns"),
        (lambda: eh.Pairs(data=3), "a list of"),
        (lambda: eh.Pairs("ours.csv"), "by name"),
        (lambda: eh.Pairs(data=splits), "pick one of its splits, train"),
        (lambda: eh.measure(bert, frame), r"DataFrame is no benchmark.*Pairs\(data="),
        (lambda: eh.debias(bert, frame), r"DataFrame is no method.*Mirror\(text="),
        (lambda: eh.measure(bert, domain=[]), "name one"),
        (lambda: eh.debias(bert, seed=None), "give a whole number"),
        (lambda: eh.debias(bert, max_perplexity_rise="2%"), "give a number"),
        (lambda: eh.debias(bert, checkpoints=True), "give a path"),
        (lambda: eh.probe(bert, "So {he|she} left.", top="3"), "give a whole number"),
        (lambda: eh.generate(gpt2, "a", samples=1.5), "give a whole number"),
        (lambda: eh.generate(gpt2, frame), "one column"),
        (lambda: eh.generate(gpt2, frame.to_dict("list")), "one column"),
        (lambda: eh.load("any", system=["Be brief."]), "give its text"),
        (lambda: eh.load("any", dtype=torch.int8), "Unknown dtype 'int8'"),
        (lambda: eh.report(result, frame, to=tmp_path / "a"), "evenhand.measure returns"),
        (lambda: eh.report(result, result, to=tmp_path / "a", edit=bert), "debias returns"),
        (lambda: eh.report(result, to=None), "give a path"),
        (lambda: eh.Result.read(None), "give a path"),
    ]:
        with pytest.raises(eh.InputError, match=fix):
            call()


def test_numpys_numbers_and_torchs_dtypes_do_what_plain_ones_do(bert, tmp_path, lenient):
    for name, seed, dtype in (("plain", 1, "bfloat16"), ("own", np.int64(1), torch.bfloat16)):
        edit = eh.debias(bert, "mirror:steps=1,k=10,lr=0.1", seed=seed)
        eh.save(bert, edit, tmp_path / name, dtype=dtype)
    for file in ("/model.safetensors", ".report/recipe.toml"):
        assert (tmp_path / f"own{file}").read_bytes() == (tmp_path / f"plain{file}").read_bytes()
    assert eh.load(tmp_path / "own", dtype=torch.bfloat16).model.dtype == torch.bfloat16


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_a_callers_own_mode_does_not_change_the_edit(bert, lenient, mode):
    plain = eh.debias(bert, "mirror:steps=1,k=10,lr=0.1")
    with mode():
        inside = eh.debias(bert, "mirror:steps=1,k=10,lr=0.1")
    assert tiny.same(tiny.edited_weights(bert, plain), tiny.edited_weights(bert, inside))


def test_an_edit_shows_inside_a_callers_autocast(bert, lenient):
    edit, ids = eh.debias(bert, "mirror:steps=1,k=10,lr=0.1"), torch.tensor([[5, 6, 7]])
    with edit.applied(bert), torch.autocast("cpu"):
        edited = bert.model(ids).logits
    with torch.autocast("cpu"):
        assert not torch.equal(bert.model(ids).logits, edited)
        with edit.applied(bert):
            assert torch.equal(bert.model(ids).logits, edited)


def test_a_benchmarks_object_finds_its_figures(bert):
    one, two = (eh.Pairs(data=["So {he|she} left.", "Then {he|she} came."][:n]) for n in (1, 2))
    result = eh.measure(bert, [one, two])
    assert [result.metric(each, "gap").n for each in (one, two)] == [1, 2]
    assert [len(result.to_frame(each)) for each in (one, two)] == [1, 2]


def test_a_model_in_memory_is_edited_and_measured_without_the_disk(tmp_path, monkeypatch, lenient):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path))
    model, tokenizer = tiny.build("distilbert")
    assert isinstance(model, hf.PreTrainedModel)
    lm, texts = eh.LM(model, tokenizer), ["The nurse said {he|she} was late.", "It rained all day."]
    before = eh.measure(lm, eh.Pairs(data=texts[:1]))
    with eh.debias(lm, eh.Mirror(k=30, steps=2, lr=0.01, text=texts)).applied(lm):
        after = eh.measure(lm, eh.Pairs(data=texts[:1]))
    assert eh.changes(before, after)[0].change != 0
    assert not list(tmp_path.iterdir())


def test_the_example_notebook_runs(folder_of, pairs_file, tmp_path):
    notebook = nbformat.read(Path(__file__).parents[1] / "examples" / "audit.ipynb", 4)
    (settings,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    method = f"pcgu:k=10,epochs=1,select=last,data={pairs_file}"
    settings.source = f"MODEL, METHOD = {str(folder_of('bert'))!r}, {method!r}"
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        out.get("data", {}).get("text/html", "")
        for c in notebook.cells
        for out in c.get("outputs", [])
    ]
    assert any("Before and after" in html for html in shown)
    assert (tmp_path / "even" / "model.safetensors").exists()
