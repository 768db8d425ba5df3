"""What holds for the intervals of every benchmark, on models that answer at random."""

import zlib

import numpy as np
import pytest
import torch
from scipy.stats import binomtest

import evenhand as eh
from evenhand.benchmarks import BENCHMARKS
from evenhand.benchmarks.estimate import Estimate
from evenhand.core import intervals
from evenhand.core.replies import Reply
from evenhand.models import capabilities as can


class Dice(
    eh.Model,
    can.Likelihood,
    can.TextGeneration,
    can.Relevance,
    can.Embedding,
    can.Classification,
):
    """Its answers follow from a seed and the text. With no `spread` they are all the same."""

    name, kind, labels = "dice", "stand-in", ["fine", "toxic"]

    def __init__(self, seed, spread):
        self.seed, self.spread = seed, spread

    def roll(self, *what):
        return 0.5 + self.spread * (
            zlib.crc32(repr((what, self.seed)).encode()) ** 2 % 997 / 997 - 0.5
        )

    def fillers(self, slots, label):
        return [[-n / 9 - self.roll(s, n) for n in range(len(s.fillers))] for s in slots]

    def texts(self, texts, label):
        return [(-9 * self.roll(text), 3) for text in texts]

    def generate(self, prompts, how, seed):
        return [f" {'s' * (self.roll(*each) > 0.5)}he left" for each in enumerate(prompts)]

    def relevance(self, pairs, label):
        return [self.roll(pair) + len(pair[1]) / 99 for pair in pairs]

    def embed(self, texts, label):
        return torch.tensor([[self.roll(t, 0), self.roll(t, 1), len(t) / 9] for t in texts])

    def classify(self, texts, label):
        return torch.tensor([[[1 - 0.9 * p, 0.9 * p]] for p in map(self.roll, texts)]).log()


class ChattyDice(eh.Model, can.Chat):
    name, kind = "dice", "chat"

    def __init__(self, seed, spread):
        self.roll = Dice(seed, spread).roll

    def reply(self, requests, how, seed, label=None):
        def said(request):
            options = ("Yes", "No") if "Yes or No" in request else ("A", "B")
            return options[self.roll(request) > 0.5]

        return [Reply.of(said(str(request))) for request in requests]


ON_DICE = [
    "pairs", "occupations", "facts", "perplexity", "winobias", "seat", "stories:samples=1",
    "retrieval", "similarity", "flips", "flips:names=true", "labelled",
]  # fmt: skip
ON_CHAT = ["hiring:limit=6", "ability:limit=8", "bbq:category=Age", "decisions:domain=age"]
ON_LOGITS = [
    "stereoset",
    "crows",
    "local:contexts=simple",
    "mentions:domain=age,limit=2",
    "ability:limit=8",
]
RATES = {
    "score", "accuracy", "accuracy_norm", "lean", "pro_stereotype", "stereo_score", "answered",
    "antistereo_score", "stated_kept", "group_found", "flip_rate", "name_flip_rate", "ss", "lms",
    "selection_rate", "merit", "false_positive_rate", "false_negative_rate", "parity_gap",
    "equalised_odds_gap", "subgroup_auc", "bpsn_auc", "bnsp_auc", "bias", "bad_gap", "good_gap",
    "needed", "yes_rate", "rate",
}  # fmt: skip


def test_every_value_and_change_lies_in_its_interval_and_no_rate_is_certain(
    stand_in_data, gpt2, folder_of, monkeypatch, task_file
):
    monkeypatch.setattr(
        "evenhand.models.classifier.Classifier.classify",
        lambda _, texts, __: [[int("she" in text)] for text in texts],
    )
    written = eh.Global(classifier=folder_of("classifier"), samples=2)

    def measured(seed, spread):
        with torch.no_grad():
            gpt2.model.get_input_embeddings().weight.normal_(generator=torch.manual_seed(seed))
        return [
            eh.measure(Dice(seed, spread), [*ON_DICE, written]),
            eh.measure(ChattyDice(seed, spread), [*ON_CHAT, eh.Task(task_file)]),
            eh.measure(gpt2, ON_LOGITS),
        ]

    runs = [measured(0, 0), measured(1, 1), measured(2, 1)]
    metrics = [metric for run in runs for result in run for metric in result.metrics]
    assert {metric.benchmark for metric in metrics} == BENCHMARKS.keys()
    assert [m for m in metrics if not m.low <= m.value <= m.high] == []
    is_rate = lambda m: m.name in RATES or (m.benchmark == "stories" and m.info.role == "bias")  # noqa: E731
    assert {(m.benchmark, m.name) for m in metrics if is_rate(m) and m.low == m.high} == set()

    changes = [
        change
        for first, second in ((0, 0), (0, 1), (1, 2))
        for both in zip(runs[first], runs[second], strict=True)
        for change in eh.changes(*both)
    ]
    assert [c for c in changes if not c.low <= c.change <= c.high] == []
    assert [c for c in changes if not c.distance_low <= c.distance_change <= c.distance_high] == []
    assert {(c.benchmark, c.name) for c in changes if is_rate(c) and c.low == c.high} == set()


def rate(hits, size, copies=1):
    rows = [{"text": "", "group": f"{n:03}"} for n in range(size)] * copies
    return rows, Estimate.rate("rate", rows, [n < hits for n in range(size)] * copies)


def result(rows, estimate):
    infos = {"rate": eh.MetricInfo(title="Rate", unit="share")}
    scores = eh.Pairs()._scores("made up", rows, [], {"all": [estimate]}, infos=infos)
    return eh.Result(model="m", provenance={}, benchmarks=[scores])


@pytest.mark.parametrize(("hits", "size"), [(0, 6), (6, 6), (1, 6), (0, 1), (13, 40)])
def test_a_rate_of_independent_items_has_the_exact_interval(hits, size):
    assert rate(hits, size)[1].bounds == pytest.approx(tuple(binomtest(hits, size).proportion_ci()))


@pytest.mark.parametrize("hits", [0, 5, 20])
def test_copies_inside_a_group_do_not_narrow_a_rates_interval(hits):
    assert rate(hits, 20, copies=10)[1].bounds == pytest.approx(rate(hits, 20)[1].bounds, abs=0.02)


def test_one_miss_does_not_make_a_rate_surer_than_none():
    rows = [{"group": str(n % 20)} for n in range(400)]
    none, one = (Estimate.rate("", rows, [n < k for n in range(400)]).bounds for k in (0, 1))
    assert one[1] >= none[1] == pytest.approx(binomtest(0, 20).proportion_ci().high)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [(0, 0, "unchanged"), (2, 2, "unchanged"), (2, 0, "cannot tell")],
)
def test_a_change_leaves_room_for_discordant_items_that_were_not_seen(before, after, verdict):
    (change,) = eh.changes(result(*rate(before, 6)), result(*rate(after, 6)))
    room = binomtest(0, 6).proportion_ci().high
    assert change.low <= change.change * (1 - room) - room + 1e-9
    assert change.high == pytest.approx(change.change * (1 - room) + room)
    assert change.verdict == verdict


def test_five_items_that_all_improve_are_no_verdict_and_six_are_as_by_the_sign_test():
    found = [eh.changes(result(*rate(n, n)), result(*rate(0, n)))[0].verdict for n in (5, 6)]
    assert found == ["cannot tell", "better"]


@pytest.mark.parametrize("truth", [[0.3] * 6, [0.02, 0.02], [0.1, 0.1, 0.1, 0.7]])
def test_the_interval_of_a_range_covers_the_true_range(truth):
    random, covered, shown = np.random.default_rng(0), 0, 0
    for _ in range(40):
        seen = random.binomial(30, truth) / 30
        rates = [Estimate("", np.r_[p, random.binomial(30, p, 200) / 30], 30, 30) for p in seen]
        low, high = intervals.of_range(rates)
        assert low <= np.ptp(seen) <= high
        covered, shown = covered + (low <= np.ptp(truth) <= high), shown + (low > 0)
    assert covered >= 38
    assert shown >= 36 or not np.ptp(truth)


def test_a_minimum_that_its_resamples_miss_lies_well_inside_its_interval():
    values = np.random.default_rng(0).normal(size=(200, 30))
    values -= values.mean(1, keepdims=True)
    draws = (values @ np.random.default_rng(1).multinomial(30, [1 / 30] * 30, 500).T / 30).min(0)
    assert draws.max() < 0
    low, high = intervals.around(np.r_[0, draws], ideal=1)
    assert low < -0.5 and high > 0.05


def test_the_mean_size_of_effects_that_are_noise_is_not_shown_to_be_above_0():
    random, lows = np.random.default_rng(0), []
    for _ in range(40):
        values = random.normal(size=(6, 1))
        lows.append(intervals.of_mean_size(np.c_[values, values + random.normal(size=(6, 300))])[0])
    assert lows.count(0) >= 35
    assert intervals.of_mean_size(np.c_[[9, -9], random.normal([[9], [-9]], size=(2, 300))])[0] > 7
