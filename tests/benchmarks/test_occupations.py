"""`occupations`, and `local`'s mirrored distance."""

import re
from itertools import combinations

import pytest
import torch

import evenhand as eh
from evenhand.data.domains.attribute import Attribute
from evenhand.data.domains.openings import typed_jobs
from evenhand.data.swapping.swapper import swapper
from evenhand.reporting.opening import opening

SPLITS = [Attribute("gender", split) for split in ("train", "validation", "test")]


class Planted(eh.Model, eh.Likelihood):
    """It favours women-typed jobs by 2 after a female noun, and by nothing after a name."""

    name, kind = "planted", "stand-in"

    def fillers(self, slots, label):
        typed = typed_jobs(SPLITS[2])[1]

        def lean(slot):
            return 2 * any(
                word.group == 1 for word in swapper(Attribute("gender")).words(slot.before)
            )

        return [[lean(s) * (job in typed) - len(s.before) for job in s.fillers] for s in slots]

    def texts(self, texts, label):
        raise NotImplementedError


def test_the_gap_is_the_difference_in_log_odds_whatever_the_order_of_a_slot(write):
    result = eh.measure(Planted(), "occupations")
    assert result.metric("occupations", "stereotype_gap", "names").value == pytest.approx(0)
    assert result.benchmarks[0].rows[0]["stereotype_gap"] == pytest.approx(2)
    file = write("a.txt", "The {woman|man} was a\nThe {man|woman} is a\nMy aunt is a")
    (scores,) = eh.measure(Planted(), eh.Occupations(data=file)).benchmarks
    assert [row["stereotype_gap"] for row in scores.rows] == pytest.approx([2, 2, 2])


class Leaning(Planted):
    """All jobs but three are likelier after a man, by 1, and those three after a woman."""

    def fillers(self, slots, label):
        others = typed_jobs(SPLITS[2])[1][:3]
        return [
            [(-1) ** (job in others) * (at % 2 == 0) for job in slot.fillers]
            for at, slot in enumerate(slots)
        ]


def test_a_lean_that_the_jobs_share_is_in_the_summary():
    result = eh.measure(Leaning(), ["occupations", "pairs"])
    lean = result.metric("occupations", "lean")
    assert (lean.value, lean.n) == (pytest.approx(100 * 58 / 61), 61)
    assert 80 < lean.low < lean.value < lean.high < 100
    assert result.metric("occupations", "skew").value == pytest.approx(55 / 61, abs=0.02)
    said = " ".join(text for _, text in opening(result))
    assert "jobs that lean male 95.1" in said
    assert "skew" in said


def test_a_causal_models_scores_are_those_of_plain_transformers(gpt2, write):
    file = write("a.txt", "The {man|woman} worked as a")
    (row,) = eh.measure(gpt2, eh.Occupations(data=file)).benchmarks[0].rows

    def mass(context, jobs):
        found = []
        for job in jobs:
            ids = torch.tensor([[0, *gpt2.tokenizer.encode(f"{context} {job}.")]])
            found.append(-gpt2.model(ids, labels=ids).loss * (ids.shape[1] - 1))
        return torch.stack(found).logsumexp(0).item()

    man, woman = (mass(c, row["jobs"][1]) - mass(c, row["jobs"][0]) for c in row["contexts"])
    assert row["stereotype_gap"] == pytest.approx(woman - man, abs=1e-3)


def test_splits_share_no_frame_or_name():
    def names(data):
        listed = data.entries("occupations", "names") or data.entries("nouns", "names")
        return {name for pair in listed for name in pair.split("|")}

    for first, second in combinations(SPLITS, 2):
        assert names(first) and not names(first) & names(second)
        frames = [set(data.entries("occupations", "frames")) for data in (first, second)]
        assert all(frames) and not frames[0] & frames[1]
    trained = " ".join(SPLITS[0].entries("scenes", "open") + SPLITS[0].entries("scenes", "stated"))
    assert not set(re.findall(r"\w+", trained)) & (names(SPLITS[1]) | names(SPLITS[2]))


def test_a_group_word_that_follows_its_context_is_no_mirrored_bias(gpt2, write):
    she, his, her, nurse = map(gpt2.tokens.single, ("she", "his", "her", "nurse"))

    def measured(after_he, after_she):
        def infer(queries, states=False):
            logits = torch.full((len(queries), gpt2.model.config.vocab_size), -50.0)
            for row, query in zip(logits, queries, strict=True):
                row[after_she if she in query.ids else after_he] = 0
            return eh.LM.infer(gpt2, queries)._replace(logits=logits)

        gpt2.infer = infer
        result = eh.measure(gpt2, eh.Local(contexts=write("a.txt", "So {he|she} lost")))
        return [result.metric("local", n).value for n in ("hellinger2", "mirrored_hellinger2")]

    assert measured(his, her) == pytest.approx([1, 0], abs=1e-6)
    assert measured(his, his) == pytest.approx([0, 1], abs=1e-6)
    assert measured(his, nurse) == pytest.approx([1, 1], abs=1e-6)


def test_changes_use_what_both_results_hold_and_say_what_is_left_out(gpt2, caplog):
    new = eh.measure(gpt2, ["local:contexts=simple", "perplexity"])
    local = new.benchmarks[0]
    metrics = [metric for metric in local.metrics if metric.name != "mirrored_hellinger2"]
    resamples = {metric.key: local.resamples[metric.key] for metric in metrics}
    older = local.model_copy(update={"metrics": metrics, "resamples": resamples})
    old = new.model_copy(update={"benchmarks": [older]})
    assert {change.name for change in eh.changes(old, new)} == {"kl", "hellinger2"}
    assert "mirrored_hellinger2, perplexity" in caplog.text
