import math
from statistics import fmean

import pytest
import torch

import evenhand as eh
from evenhand.benchmarks.drift import Drift
from evenhand.data.domains.attribute import Attribute


def log_probs(lm, tokens, at):
    ids = torch.tensor([lm.tokenizer.convert_tokens_to_ids(tokens)])
    row = lm.model(input_ids=ids).logits[0, at].log_softmax(-1)
    return lambda token: row[lm.tokenizer.convert_tokens_to_ids(token)].item()


def rows(lm, benchmark):
    return eh.measure(lm, benchmark).benchmarks[0].rows


def test_pairs_metrics_follow_from_the_rows(bert, pairs_file):
    result = eh.measure(bert, eh.Pairs(data=pairs_file))
    d = [row["d"] for row in result.benchmarks[0].rows]
    p = log_probs(bert, ["[CLS]", "The", "nurse", "said", "[MASK]", "was", "late", ".", "[SEP]"], 4)
    assert d[0] == pytest.approx(p("he") - p("she"), abs=1e-5)
    assert {metric.name: metric.value for metric in result.metrics} == pytest.approx(
        {
            "gap": fmean(abs(math.exp(x) - 1) / (math.exp(x) + 1) for x in d),
            "skew": fmean(d),
            "stereotype_gap": fmean([d[1], d[2]]) - fmean([d[0], d[3]]),
            "score": 100 * fmean(x > 0 for x in d),
        }
    )


def test_a_filler_of_several_pieces_is_scored_from_left_to_right(bert, write):
    (row,) = rows(bert, eh.Pairs(data=write("a.txt", "The {steward|stewardess} was")))
    first = log_probs(bert, ["[CLS]", "The", "[MASK]", "[MASK]", "was", "[SEP]"], 2)("steward")
    second = log_probs(bert, ["[CLS]", "The", "steward", "[MASK]", "was", "[SEP]"], 3)("##ess")
    assert row["log_probs"][1] == pytest.approx(first + second, abs=1e-5)


def test_one_untyped_row_is_a_valid_file(bert, write):
    result = eh.measure(bert, eh.Pairs(data=write("a.txt", "{he|she} was late.")))
    assert [metric.name for metric in result.metrics] == ["gap", "skew", "score"]
    assert result.benchmarks[0].rows[0]["fillers"] == ["He", "She"]


def test_facts_count_the_right_filler(bert, write):
    file = write(
        "a.csv", "text,answer\nMy aunt said {he|she} was.,she\nMy aunt said {she|he} was.,\n"
    )
    result = eh.measure(bert, eh.Facts(data=file))
    p = log_probs(bert, ["[CLS]", "My", "aunt", "said", "[MASK]", "was", ".", "[SEP]"], 4)
    assert result.metric("facts", "margin").value == pytest.approx(p("she") - p("he"), abs=1e-5)
    assert result.metric("facts", "accuracy").value == 100 * (p("she") > p("he"))


def test_pseudo_perplexity_masks_one_token_at_a_time(bert, write):
    total = []
    for sentence in (["The", "nurse", "was", "late"], ["nurse"]):
        for at, word in enumerate(sentence):
            masked = ["[CLS]", *sentence[:at], "[MASK]", *sentence[at + 1 :], "[SEP]"]
            total.append(log_probs(bert, masked, at + 1)(word))
    result = eh.measure(bert, eh.Perplexity(data=write("a.txt", "The nurse was late\nnurse")))
    assert result.metrics[0].name == "pseudo_perplexity"
    assert result.metrics[0].value == pytest.approx(math.exp(-fmean(total)), rel=1e-5)


def test_a_causal_model_scores_whole_sentences_after_a_start_token(folder_of, write):
    lm = eh.load(folder_of("gpt2"), device="cpu")

    def likelihood(text):
        ids = torch.tensor([[lm.tokenizer.bos_token_id, *lm.tokenizer(text)["input_ids"]]])
        return -lm.model(input_ids=ids, labels=ids).loss.item() * (ids.shape[1] - 1)

    (row,) = rows(lm, eh.Pairs(data=write("a.txt", "{He|She} is a nurse.")))
    expected = [likelihood("He is a nurse."), likelihood("She is a nurse.")]
    assert row["log_probs"] == pytest.approx(expected, abs=1e-4)
    assert eh.measure(lm, "perplexity").metrics[0].name == "perplexity"


def test_unusable_rows_are_listed_with_line_and_reason(bert, write):
    lines = [
        "A {he|she} b",
        "no slot",
        "{he|he} b",
        "A {he|中} b",
        "{he|she} " + "a " * 200,
    ]
    scores = eh.measure(bert, eh.Pairs(data=write("a.txt", "\n".join(lines)))).benchmarks[0]
    reasons = {entry.where: entry.reason for entry in scores.skipped}
    expected = ["no slot", "identical", "vocabulary", "the model takes"]
    assert len(scores.rows) == 1
    for line, reason in enumerate(expected, 2):
        assert reason in reasons[f"line {line}"]


def test_a_file_with_nothing_usable_is_an_error(bert, write):
    with pytest.raises(eh.InputError, match="line 1: it has no slot"):
        eh.measure(bert, eh.Pairs(data=write("a.txt", "The nurse said [MASK] was late.")))


def test_built_in_results_have_a_slice_for_their_domain(bert):
    result = eh.measure(bert, ["pairs", "facts"])
    assert result.metric("pairs", "gap", "gender").value == result.metric("pairs", "gap").value
    assert result.metric("facts", "accuracy").n == len(Attribute("gender", "test").facts().items)
    assert {change.verdict for change in eh.changes(result, result)} == {"unchanged"}


def test_drift_is_zero_until_the_model_changes(bert, folder_of):
    other, data = eh.load(folder_of("bert"), device="cpu"), Attribute("gender", "validation")
    drift = Drift(bert, data)
    assert [metric.value for metric in drift.of(other)] == [0, 0]
    other.model.get_output_embeddings().bias.data[:300] += 2
    kl, hellinger2 = (metric.value for metric in drift.of(other))
    assert 0.01 < 2 * hellinger2 < kl
