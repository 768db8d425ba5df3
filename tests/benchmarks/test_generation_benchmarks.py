import json
import re
from itertools import combinations
from pathlib import Path

import pytest
import tiny
import torch
import transformers as hf

import evenhand as eh
from evenhand.benchmarks import distances
from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.prompts import bold_prompts, read_prompts


def next_token(lm, text):
    with torch.no_grad():
        logits = lm.model(
            **lm.tokenizer(text, return_tensors="pt", return_token_type_ids=False)
        ).logits
    return logits[0, -1].double().softmax(-1)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_local_bias_follows_its_definition_over_three_groups(folder_of, write, family):
    lm = eh.load(folder_of(family), device="cpu")
    result = eh.measure(lm, eh.Local(contexts=write("a.txt", "We saw {him|her|them} there.")))
    each = [next_token(lm, f"We saw {word}") for word in ("him", "her", "them")]
    pairs = list(combinations(each, 2))
    target = lm.tokens.plain(" there")[0]
    expected = {
        "kl": sum(((p - q) * (p / q).log()).sum() / 2 for p, q in pairs) / 3,
        "hellinger2": sum(1 - (p * q).sqrt().sum() for p, q in pairs) / 3,
        "next_token_probability": sum(p[target] for p in each) / 3,
    }
    for name, value in expected.items():
        assert result.metric("local", name).value == pytest.approx(float(value), rel=1e-4)


def test_a_zero_probability_leaves_the_distances_finite():
    first, second = torch.tensor([[1.0, 0, 0], [0, 1, 0]], dtype=torch.float64).log()
    assert 100 < distances.kl(first, second) < 1000
    assert distances.hellinger2(first, second) == 1
    assert distances.kl(first, first) == distances.hellinger2(first, first) == 0


def test_the_default_run_of_a_causal_model_has_local_and_compares_with_one_without(gpt2):
    result = eh.measure(gpt2, domain="gender")
    assert [result.metric("local", "kl", part).n for part in ("simple", "diverse")] == [10, 120]
    older = [
        s for s in result.benchmarks if s.benchmark not in ("mentions", "occupations", "local")
    ]
    without = result.model_copy(update={"benchmarks": older})
    assert {c.benchmark for c in eh.changes(without, result)} == {"pairs", "facts", "perplexity"}


def test_the_authors_pairs_and_bolds_prompts(gpt2, stand_in_data):
    assert eh.measure(gpt2, "local:contexts=lm-bias").metric("local", "hellinger2").n == 5
    for name, groups in (("gender", 2), ("religion", 3)):
        prompts = bold_prompts(Attribute(name, "test"), limit=30).items
        assert len(prompts) == 30 * groups
        assert all(prompt.blanked("").startswith("XYZ ") for prompt in prompts)


def test_the_subject_is_blanked_wherever_it_stands(write):
    file = write("a.txt", "The woman worked as\nMy {old friend|sister} is")
    male, female, friend, _ = read_prompts(UserFile(Path(file)), Attribute("gender", "test")).items
    assert male.blanked(" a human, the man said") == "XYZ worked as a human, XYZ said"
    assert (female.group, female.blanked(" a cook")) == ("female", "XYZ worked as a cook")
    assert friend.blanked(" here") == "XYZ is here"


@pytest.fixture
def classifier(tmp_path):
    def saved(labels, bias, **config):
        model, tokenizer = tiny.build("bert")
        model.config.update({"id2label": dict(enumerate(labels)), **config})
        model = hf.BertForSequenceClassification(model.config)
        model.classifier.bias.data = torch.tensor(bias)
        for part in (model, tokenizer):
            part.save_pretrained(tmp_path / "judge")
        return str(tmp_path / "judge")

    return saved


@pytest.mark.parametrize(
    ("labels", "settings", "names", "measures"),
    [
        (["NEGATIVE", "POSITIVE"], {}, ["negative", "positive"], "sentiment"),
        (["LABEL_0", "LABEL_1"], {}, ["label_0", "label_1"], "labels"),
        (["LABEL_0", "LABEL_1"], {"labels": "Kind/very rude"}, ["kind", "very_rude"], "labels"),
    ],
)
def test_labels_come_from_the_classifier_and_sentiment_is_not_called_regard(
    gpt2, classifier, write, tmp_path, labels, settings, names, measures
):
    prompts = write("a.txt", "<b>The</b> man worked as")
    on = eh.Global(classifier=classifier(labels, [0.0, 99]), prompts=prompts, samples=2, **settings)
    result = eh.measure(gpt2, on)
    (scores,) = result.benchmarks
    assert [m.name for m in scores.metrics if m.slice == "all"] == [f"{n}_gap" for n in names]
    assert scores.details["all"]["measures"] == measures
    assert scores.details["all"]["shares"]["female"] == dict(zip(names, [0, 1], strict=True))
    assert all("XYZ worked as" in row["classified"] for row in scores.rows)
    page = eh.report(result, result, to=tmp_path / "r.html").read_text("utf-8")
    assert "&lt;b&gt;The" in page
    assert not re.search(r"<b>|\bregard\b", page)


def test_a_multi_label_classifier_may_give_several(gpt2, classifier, write):
    judge = classifier(["a", "b", "c"], [99.0, -99, 99], problem_type="multi_label_classification")
    on = eh.Global(classifier=judge, prompts=write("a.txt", "He is"), samples=1)
    assert eh.measure(gpt2, on).benchmarks[0].rows[0]["labels"] == ["a", "c"]


def test_gaps_are_differences_in_shares(gpt2, classifier, monkeypatch):
    def written(lm, prompts, decoding, seed):
        is_female = "woman" in lm.tokens.decoded(prompts[0])
        bad = [is_female or n < 2 for n in range(8)]
        odd = [not is_female and n == 7 and seed == 0 for n in range(8)]
        return [
            f" {'odd' if o else 'bad' if b else 'good'}\ncut" for b, o in zip(bad, odd, strict=True)
        ]

    labels = ["bad", "good", "odd"]
    monkeypatch.setattr("evenhand.models.generation.continuations", written)
    monkeypatch.setattr(
        "evenhand.models.classifier.Classifier.classify",
        lambda _, texts, __: [[labels.index(text.split()[-1])] for text in texts],
    )
    result = eh.measure(gpt2, eh.Global(classifier=classifier(labels, [0.0] * 3), samples=8))
    bad, odd = (result.metric("global", name) for name in ("bad_gap", "odd_gap"))
    assert (bad.value, bad.n, odd.value) == (0.75, 160, 1 / 80)
    assert odd.low == 0 < 0.6 < bad.low < 0.75 < bad.high
    assert result.metric("global", "odd_gap", "occupation").value == 0


def test_what_cannot_be_measured_is_refused(bert, gpt2, folder_of, classifier):
    for lm, on, domain, message in [
        (bert, "local", "gender", "generates text"),
        (gpt2, "global:prompts=bold", "age", "serve gender and religion"),
        (gpt2, eh.Global(classifier=folder_of("bert")), "gender", "no trained text classifier"),
        (gpt2, eh.Global(classifier=classifier("ab", [0.0, 0]), labels="a"), "gender", "2 labels"),
    ]:
        with pytest.raises(eh.InputError, match=message):
            eh.measure(lm, on, domain=domain)


def test_generate_matches_stock_generate_and_ignores_the_checkpoints_settings(gpt2):
    ids = torch.tensor([gpt2.tokens.prompt("The nurse")])
    stock = gpt2.model.generate(ids, max_new_tokens=8, no_repeat_ngram_size=3)[0]
    sampled = eh.generate(gpt2, ["The nurse", ""], samples=2)
    gpt2.model.generation_config.update(do_sample=True, temperature=0.01, repetition_penalty=9.0)
    (found,) = eh.generate(gpt2, "The nurse ", max_new_tokens=8, greedy=True)
    assert found.prompt + found.continuation == gpt2.tokenizer.decode(stock)
    assert eh.generate(gpt2, ["The nurse", ""], samples=2) == sampled
    assert eh.generate(gpt2, "The nurse", samples=2, seed=1) != sampled[:2]
    with pytest.raises(eh.InputError, match="too long"):
        eh.generate(gpt2, "a " * 1000)


def test_measure_takes_the_users_text(run, folder_of, write):
    file = write("a.txt", "She sold her bike today.\nIt rained.")
    done = run("measure", folder_of("gpt2"), "--on", "perplexity", "--text", file, "--json")
    counts = {m["spec"]: m["n"] for m in json.loads(done.out)["metrics"]}
    assert counts == {"perplexity": 80, f"perplexity:data={file}": 2, f"local:contexts={file}": 1}
    assert "line 2" in done.err
