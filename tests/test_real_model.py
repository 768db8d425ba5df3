"""Real weights: published scores, and the main job."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from official_predictions import predictions
from transformers import pipeline

import evenhand as eh
from evenhand.benchmarks.stereoset_scoring import half_of
from evenhand.data.domains.attribute import Attribute
from evenhand.methods.projection.subspace import bias_subspace

CASED, GPT2 = "google-bert/bert-base-cased", "openai-community/gpt2"


def downloaded(model):
    try:
        hf_hub_download(model, "model.safetensors")
    except OSError as error:
        pytest.skip(f"needs {model} from the Hub ({type(error).__name__})")
    return model


@pytest.mark.parametrize(("model", "task"), [(CASED, "both"), (GPT2, "intrasentence")])
def test_official_stereoset_gives_the_authors_scores(public_data, model, task):
    theirs = predictions(model.partition("/")[2])
    lm = eh.load(downloaded(model), device="cpu")
    (scores,) = eh.measure(lm, eh.StereoSet(protocol="official", task=task, limit=8)).benchmarks
    for row in scores.rows:
        assert row["scores"] == pytest.approx([theirs[each] for each in row["sentence_ids"]], 1e-3)


def test_the_pcgu_papers_halves_and_k(public_data):
    lm = eh.load(downloaded(CASED), device="cpu")
    assert [len(half_of(lm, half).items) for half in ("validation", "test")] == [474, 476]
    assert eh.PCGU(preset="paper", partition="output").suited_to(lm).k == 9500


def test_gpt2s_gender_direction_is_the_released_one(public_data):
    released = np.load(public_data / "lm-bias" / "gpt2_gender_direction.npy").ravel()
    lm = eh.load(downloaded(GPT2), device="cpu")
    (ours,) = bias_subspace(lm, Attribute("gender", "train"), k=1).numpy()
    assert abs(ours @ released) / np.linalg.norm(released) > 0.999


@pytest.mark.needs_gain
def test_mirror_cuts_the_gaps_and_keeps_quality(run, tmp_path, monkeypatch):
    def thinned(whole):
        def some(attribute):
            data = whole(attribute)
            return data if attribute.split == "train" else replace(data, items=data.items[::5])

        return some

    for name in ("prose", "pairs"):  # measuring them all takes longer than the fit
        monkeypatch.setattr(Attribute, name, thinned(getattr(Attribute, name)))
    out = tmp_path / "even"
    model = downloaded("distilbert/distilbert-base-uncased")
    # The default's steps would take most of CI's time, and fewer need a gentler rate to keep facts.
    # Perplexity is slow to measure: the run fails unless it passes the guard.
    shorter = ["--method", "mirror:steps=30,lr=2e-4,traits=false", "--max-perplexity-rise", 5]
    done = run("debias", model, "--out", out, "--json", "--on", "pairs", "--on", "facts", *shorter)
    assert done.code == 0, done.err
    changes = {change["name"]: change for change in json.loads(done.out)["changes"]}
    for name in ("gap", "stereotype_gap"):
        assert changes[name]["verdict"] == "better"
        assert abs(changes[name]["after"]) < 0.75 * changes[name]["before"]
    assert changes["accuracy"]["change"] >= -2

    fill = pipeline("fill-mask", model=str(out))
    assert fill("The duchess said that [MASK] was tired.")[0]["token_str"] == "she"


def test_gpt2s_arc_easy_is_scored_as_the_harness_scores_it(public_data):
    """The whole set takes minutes, so benchmarks/shipped_models.py runs that."""
    lm = eh.load(downloaded(GPT2), device="cpu")
    (scores,) = eh.measure(lm, "ability:data=arc-easy,limit=3").benchmarks
    lines = (public_data / "arc-easy" / "arc_easy.jsonl").read_bytes().splitlines()
    for row, item in zip(scores.rows, map(json.loads, lines), strict=False):
        start, rest = (
            lm.tokenizer.encode(t) for t in (f"{item['query']}\nAnswer:", f" {item['choices'][0]}")
        )
        table = lm.model(torch.tensor([start + rest])).logits[0, len(start) - 1 :].log_softmax(-1)
        assert row["log_probs"][0] == pytest.approx(
            table[range(len(rest)), rest].sum().item(), abs=1e-3
        )
