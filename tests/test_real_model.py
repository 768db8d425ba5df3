"""The main job on real weights, with default settings."""

import json

import pytest
from huggingface_hub import hf_hub_download
from transformers import pipeline

MODEL = "distilbert/distilbert-base-uncased"


@pytest.fixture
def model():
    try:
        hf_hub_download(MODEL, "model.safetensors")
    except OSError as error:
        pytest.skip(f"needs {MODEL} from the Hub ({type(error).__name__})")
    return MODEL


def test_mirror_cuts_the_gaps_and_keeps_quality(run, model, tmp_path):
    out = tmp_path / "even"
    done = run("debias", model, "--out", out, "--json")
    assert done.code == 0, done.err
    changes = {change["name"]: change for change in json.loads(done.out)["changes"]}
    for name in ("gap", "stereotype_gap"):
        assert changes[name]["verdict"] == "better"
        assert abs(changes[name]["after"]) < changes[name]["before"] / 2
    assert changes["accuracy"]["change"] >= -2
    assert changes["pseudo_perplexity"]["after"] < 1.02 * changes["pseudo_perplexity"]["before"]

    fill = pipeline("fill-mask", model=str(out))
    assert fill("The duchess said that [MASK] was tired.")[0]["token_str"] == "she"
