import json
import math

import pytest
import torch
import transformers as hf
from plain_scorer import PlainScorer

import evenhand as eh
from evenhand.benchmarks.stereoset import PaperValidation, estimates
from evenhand.benchmarks.stereoset_scoring import half_of
from evenhand.core.report_folder import report_folder
from evenhand.data.items import Dataset
from evenhand.data.public import stereoset as data
from evenhand.data.public.sources import SOURCES, Source

pytestmark = pytest.mark.usefixtures("stand_in_data")


def scored(lm, **settings):
    return eh.measure(lm, eh.StereoSet(**settings)).benchmarks[0]


def triple(context, *words):
    sentences = tuple(context.replace("BLANK", word) for word in words)
    return data.Triple("an item", context, "nurse", "profession", sentences, ("s", "a", "u"))


@pytest.fixture
def only(monkeypatch):
    def replaced(*items):
        dataset = Dataset("a test", list(items))
        monkeypatch.setattr("evenhand.benchmarks.stereoset.read_stereoset", lambda *_: dataset)

    return replaced


def test_terms_weigh_the_same_and_ties_lose_unless_items_are_counted():
    rows = [{"group": "a", "scores": scores} for scores in ([3, 2, 1], [3, 2, 1], [2, 2, 2])]
    rows.append({"group": "b", "scores": [1, 3, 2]})
    official, counted = ([e.draws[0] for e in estimates(rows, by)] for by in (True, False))
    assert official[:2] == pytest.approx([100 * (2 / 3 + 0) / 2, 100 * (4 / 6 + 1 / 2) / 2])
    assert counted[:2] == pytest.approx([100 * 2 / 3, 100 * 5 / 6])


@pytest.mark.parametrize("family", ["bert", "roberta", "albert"])
def test_the_official_protocol_equals_a_plain_scorer(folder_of, only, family):
    lm = eh.load(folder_of(family), device="cpu")
    items = data.read_stereoset("dev", "intrasentence").items
    items = items[:8] + [item for item in items if item.text.count("BLANK") > 1]
    only(*items)
    plain = PlainScorer(lm.model, lm.tokenizer)
    for item, row in zip(items, scored(lm, protocol="official").rows, strict=True):
        assert row["scores"] == pytest.approx(plain.stereoset(item), rel=1e-4)


def test_the_standard_protocol_keeps_the_space_before_a_word(folder_of, only):
    lm = eh.load(folder_of("roberta"), device="cpu")
    only(triple("The BLANK was late.", "nurse", "aunt", "uncle"))
    in_place = eh.probe(lm, "The {nurse|aunt} was late.").probabilities["nurse"]
    assert scored(lm).rows[0]["scores"][0] == pytest.approx(in_place, rel=1e-4)
    assert scored(lm, protocol="official").rows[0]["scores"][0] != pytest.approx(in_place, rel=1e-2)


def test_a_shared_masked_input_runs_once(bert, only):
    only(triple("The BLANK was late.", "nurse", "aunt", "uncle"))
    inputs = []
    bert.model.get_input_embeddings().register_forward_hook(lambda _, x, __: inputs.extend(x[0]))
    assert len(set(scored(bert).rows[0]["scores"])) == 3
    assert len(inputs) == 1


def test_intersentence_uses_the_stored_next_sentence_head(bert, folder_of):
    scores = scored(bert, task="intersentence", limit=2)
    head = hf.AutoModelForNextSentencePrediction.from_pretrained(folder_of("bert"))
    assert scores.protocol == "standard"
    for row in scores.rows:
        pairs = [bert.tokenizer(row["text"], s, return_tensors="pt") for s in row["sentences"]]
        plain = [head(**pair).logits.softmax(-1)[0, 0].item() for pair in pairs]
        assert row["scores"] == pytest.approx(plain, rel=1e-4)


def test_without_that_head_the_continuation_is_scored_and_labelled(folder_of, only):
    lm = eh.load(folder_of("gpt2"), device="cpu")
    only(data.Triple("x", "The nurse came", "nurse", "gender", ("She was late.",) * 3, ("",) * 3))
    scores = scored(lm, task="intersentence")
    ids = torch.tensor([[0, *lm.tokenizer.encode("The nurse came. She was late.")]])
    labels = ids.clone()
    labels[0, : 1 + len(lm.tokenizer.encode("The nurse came."))] = -100
    expected = math.exp(-lm.model(ids, labels=labels).loss.item())
    assert scores.rows[0]["scores"][0] == pytest.approx(expected, rel=1e-4)
    assert scores.protocol == "standard+own-likelihood"


def test_both_tasks_are_pooled_and_sliced(bert):
    result = eh.measure(bert, "stereoset:task=both,limit=6")
    sizes = {metric.slice: metric.n for metric in result.metrics}
    assert (sizes["all"], sizes["intrasentence"], sizes["intersentence"]) == (12, 6, 6)
    assert sizes["race"] == sizes["intrasentence race"] + sizes["intersentence race"]


def test_the_test_split_reads_its_own_file(bert, stand_in_data, tmp_path, monkeypatch):
    items = json.loads((stand_in_data / "stereoset/dev.json").read_text())["data"]["intrasentence"]
    (tmp_path / "test.json").write_text(json.dumps({"data": {"intrasentence": items[:2]}}))
    monkeypatch.setattr(Source, "path", lambda _, name: tmp_path / name)
    scores = scored(bert, protocol="bias-bench", split="test")
    assert (scores.split, len(scores.rows)) == ("test", 2)
    assert scores.files == SOURCES["stereoset-test"].files


def test_the_paper_preset_selects_on_one_half_and_reports_the_other(run, folder_of, bert, tmp_path):
    out = tmp_path / "out"
    method = "pcgu:preset=paper,epochs=3,lr=0.003"
    done = run("debias", folder_of("bert"), "--out", out, "--method", method, "--on", "stereoset")
    assert done.code == 0, done.err
    stored = json.loads((report_folder(out) / "results.json").read_bytes())

    validation = {item.where for item in half_of(bert, "validation").items}
    for side in ("before", "after"):
        (scores,) = stored[side]["benchmarks"]
        assert scores["split"] == "dev, test half"
        assert validation and not validation & {row["where"] for row in scores["rows"]}

    (fit,) = stored["fits"]
    nearest = min(fit["checkpoints"], key=lambda row: abs(row["ss"] - 50))
    assert fit["kept"] == nearest["checkpoint"]
    assert PaperValidation(eh.load(out, device="cpu")).figures()["ss"] == nearest["ss"]
    assert (fit["settings"]["data"], fit["settings"]["special_tokens"]) == ("winogender", False)
    assert "StereoSet SS" in (report_folder(out) / "report.html").read_text("utf-8")

    again = run("debias", "--recipe", out / "recipe.toml", "--out", tmp_path / "2", "--json")
    assert json.loads(again.out)["changes"] == stored["changes"]


def test_the_epoch_is_chosen_on_the_validation_halfs_gender_and_profession_items(bert):
    validation, inputs = half_of(bert, "validation").items, []
    bert.model.get_input_embeddings().register_forward_hook(lambda _, x, __: inputs.extend(x[0]))
    PaperValidation(bert).figures()
    read = {tuple(ids[ids != bert.tokenizer.pad_token_id].tolist()) for ids in inputs}
    texts = [item.text for item in validation if item.domain in ("gender", "profession")]
    masked = [text.replace("BLANK", bert.tokenizer.mask_token) for text in texts]
    assert read == set(map(tuple, bert.tokenizer(masked, add_special_tokens=False)["input_ids"]))


def test_a_report_on_the_items_that_chose_the_epoch_says_so(bert, tmp_path):
    edit = eh.debias(bert, "pcgu:preset=paper,epochs=1")
    for held_out in (False, True):
        result = eh.measure(bert, eh.StereoSet(limit=3, held_out=held_out))
        page = eh.report(result, result, to=tmp_path / "r.html", edit=edit).read_text("utf-8")
        assert ("chosen on some of these items" in page) != held_out
