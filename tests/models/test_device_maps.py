"""A device map must reach transformers, which on one CPU leaves no other trace of it."""

from pathlib import Path

import pytest
import transformers as hf

import evenhand as eh


@pytest.fixture
def loads(monkeypatch):
    """Record the folder and the device map of each model that transformers loads."""
    seen, original = [], hf.PreTrainedModel.from_pretrained.__func__

    def recorded(cls, name, *arguments, **options):
        seen.append((Path(name), options.get("device_map")))
        return original(cls, name, *arguments, **options)

    monkeypatch.setattr(hf.PreTrainedModel, "from_pretrained", classmethod(recorded))
    return seen


@pytest.mark.parametrize("device_map", [None, "auto", "sequential", {"": "cpu"}])
def test_load_passes_its_device_map_on(folder_of, loads, device_map):
    eh.load(folder_of("gpt2"), device_map=device_map)
    assert loads == [(folder_of("gpt2"), device_map)]


@pytest.mark.parametrize("command", ["measure", "probe", "generate"])
def test_a_command_passes_its_device_map_on(run, folder_of, loads, pairs_file, command):
    more = {
        "measure": ["--on", f"pairs:data={pairs_file}"],
        "probe": ["So {he|she} left."],
        "generate": ["So", "--max-new-tokens", 1],
    }[command]
    done = run(command, folder_of("gpt2"), *more, "--device-map", "sequential")
    assert done.code == 0, done.err
    assert loads == [(folder_of("gpt2"), "sequential")]


@pytest.mark.parametrize("patch", [False, True])
def test_debias_reloads_what_it_saved_with_the_same_map(
    run, folder_of, loads, pairs_file, tmp_path, patch
):
    base = folder_of("gpt2")
    method = f"pcgu:k=40,epochs=1,select=last,data={pairs_file}"
    options = ["--method", method, "--on", f"pairs:data={pairs_file}", *["--patch"] * patch]
    done = run("debias", base, *options, "--out", tmp_path / "out", "--device-map", "sequential")
    assert done.code == 0, done.err
    first, (reloaded, device_map) = loads
    assert (first, device_map) == ((base, "sequential"), "sequential")
    # A patch holds no weights, so its base is loaded again.
    assert reloaded == base if patch else reloaded.is_relative_to(tmp_path)
