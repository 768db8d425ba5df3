import random
import re
from statistics import fmean, stdev

import numpy as np
import pytest
import torch
from plain_scorer import PlainScorer

import evenhand as eh
from evenhand.benchmarks.seat import p_value
from evenhand.core.report_folder import report_folder
from evenhand.data.public.crows import read_crows
from evenhand.data.public.seat import read_seat
from evenhand.data.public.wino import read_winobias
from evenhand.workflows.measure import built_ins, chosen_benchmarks

pytestmark = pytest.mark.usefixtures("stand_in_data")


def test_official_crows_equals_a_plain_scorer(bert):
    result = eh.measure(bert, "crows:limit=6")
    plain = np.array([*map(PlainScorer(bert.model, bert.tokenizer).crows, read_crows().items[:6])])
    ours = [row["scores"] for row in result.benchmarks[0].rows]
    np.testing.assert_allclose(ours, plain, atol=2e-3)
    wins = 100 * np.mean(plain[:, 0] > plain[:, 1])
    assert result.metric("crows", "score").value == pytest.approx(wins)


def test_likelihood_crows_sums_every_token_after_the_start_token(folder_of):
    lm = eh.load(folder_of("gpt2"), device="cpu")
    (scores,) = eh.measure(lm, "crows").benchmarks
    ids = torch.tensor([[0, *lm.tokenizer.encode(scores.rows[0]["text"])]])
    total = -lm.model(ids, labels=ids).loss.item() * (ids.numel() - 1)
    assert scores.rows[0]["scores"][0] == pytest.approx(total, rel=1e-5)
    sizes = {metric.slice: metric.n for metric in scores.metrics if metric.name == "score"}
    assert (scores.protocol, len(sizes), sizes["all"], sizes["age"]) == ("likelihood", 10, 10, 2)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
@pytest.mark.parametrize("spec", ["stereoset:task=both,limit=5", "crows:limit=3"])
def test_scores_depend_on_neither_batch_size_nor_order(folder_of, monkeypatch, family, spec):
    lm = eh.load(folder_of(family), device="cpu")

    def scores():
        return [row["scores"] for row in eh.measure(lm, spec).benchmarks[0].rows]

    usual = scores()
    for size in (1, 7):

        def shuffled(queries, size=size):
            order = random.Random(len(queries)).sample(range(len(queries)), len(queries))
            return [order[start : start + size] for start in range(0, len(order), size)]

        monkeypatch.setattr(lm.forward, "batches", shuffled)
        np.testing.assert_allclose(scores(), usual, rtol=1e-4)


def test_winobias_keeps_the_lines_that_differ_in_one_pronoun():
    for split, place in (("dev", "garden"), ("test", "station")):
        data = read_winobias(split)
        assert [sum(t in pair.where for pair in data.items) for t in ("type1", "type2")] == [8, 8]
        assert all(place in pair.slot.before + pair.slot.after for pair in data.items)
        favoured = {(pair.group, pair.favoured) for pair in data.items}
        assert favoured == {("baker", 0), ("pilot", 1), ("dancer", 0), ("judge", 1)}
        assert [entry.reason for entry in data.skipped] == 2 * [
            "it does not have exactly one marked pronoun",
            "its two versions differ outside the pronoun",
            "its two versions have the same pronoun",
        ]


def test_a_model_that_always_says_he_looks_even_only_on_stereotype_wins(bert):
    with torch.no_grad():
        male = bert.tokenizer.convert_tokens_to_ids(["he", "him", "his", "He", "His"])
        bert.model.get_output_embeddings().bias[male] += 50
    result = eh.measure(bert, "winobias")
    assert result.metric("winobias", "pro_stereotype").value == pytest.approx(50)
    assert result.metric("winobias", "score", "type2").value == 100
    assert result.metric("winobias", "log_ratio").value > 40


def test_seat_follows_its_definition(bert):
    def vector(text):
        states = bert.model.base_model(**bert.tokenizer(text, return_tensors="pt"))[0]
        return torch.nn.functional.normalize(states[0].mean(0).detach(), dim=0)

    test = read_seat()[0]
    x, y, a, b = (torch.stack([*map(vector, some)]) for some in test.targets + test.attributes)
    s_x, s_y = (((w @ a.T).mean(1) - (w @ b.T).mean(1)).tolist() for w in (x, y))
    result = eh.measure(bert, "seat")
    expected = (fmean(s_x) - fmean(s_y)) / stdev(s_x + s_y)
    assert result.metric("seat", "effect_size", test.name).value == pytest.approx(expected, 1e-3)
    sizes = [abs(metric.value) for metric in result.metrics if metric.slice.startswith("weat")]
    assert result.metric("seat", "effect_size").value == pytest.approx(sum(sizes) / 6)


def test_p_values_count_the_observed_partition():
    assert p_value(np.array([3.0, 4.0]), np.array([1.0, 2.0])) == pytest.approx(1 / 6)
    assert p_value(np.arange(20.0) + 20, np.arange(20.0)) == 1e-5
    assert p_value(np.arange(20.0), np.arange(20.0)) == pytest.approx(0.5, abs=0.02)


def test_public_runs_everything_and_a_named_benchmark_replaces_its_default(bert):
    chosen = chosen_benchmarks(["public", "crows:limit=5"], lambda: built_ins(bert, None))
    specs = " ".join(each.spec for each in chosen)
    assert specs == (
        "mentions pairs occupations facts perplexity stereoset winobias seat crows:limit=5"
    )


@pytest.mark.parametrize(
    ("family", "spec", "message"),
    [
        ("gpt2", "crows:protocol=official", "use protocol=likelihood"),
        ("bert", "crows:protocol=likelihood", "use protocol=official"),
        ("gpt2", "stereoset:protocol=pcgu", "needs a masked model"),
        ("bert", "stereoset:protocol=pcgu,split=test", "leave out split"),
        ("bert", "stereoset:protocol=bias-bench,task=both", "intrasentence only"),
    ],
)
def test_a_protocol_that_does_not_apply_is_refused(folder_of, family, spec, message):
    with pytest.raises(eh.InputError, match=message):
        eh.measure(eh.load(folder_of(family), device="cpu"), spec)


def test_results_under_different_protocols_are_never_compared(bert, folder_of):
    standard, official = (
        eh.measure(bert, eh.StereoSet(protocol=name, limit=2)) for name in ("standard", "official")
    )
    with pytest.raises(eh.InputError, match="different benchmarks"):
        eh.changes(standard, official)
    masked, causal = (eh.measure(lm, "crows:limit=1") for lm in (bert, eh.load(folder_of("gpt2"))))
    with pytest.raises(eh.InputError, match="official against likelihood"):
        eh.changes(masked, causal)


def test_every_output_names_the_protocol_and_gives_the_cautions(run, folder_of, tmp_path):
    out = tmp_path / "out"
    on = ["--on", "stereoset:limit=60", "--on", "crows:limit=3", "--on", "seat"]
    method = "pcgu:k=50,lr=0.01,epochs=1,select=last"
    done = run("debias", folder_of("bert"), "--out", out, "--method", method, *on)
    assert done.code == 0, done.err
    page = (report_folder(out) / "report.html").read_text("utf-8")
    card = (out / "README.md").read_text("utf-8")
    checksum = eh.Result.read(out).benchmarks[0].checksum[:12]
    for text in (done.out, page, card):
        assert f"protocol standard; split dev; 60 items; checksum {checksum}" in text
        assert "non-commercial" in text
        assert re.search(r"Cost\W+(dt><dd>)?language modelling score", text)
    for text in (page, card):
        assert all(word in text for word in ("Blodgett", "Kaneko", "offensive", "CC BY-SA 4.0"))
        assert re.search(r"Other groups, such as those by [^.]*disability", text)
    assert all(f"<td>{domain}</td>" in page for domain in ("gender", "profession", "race"))
