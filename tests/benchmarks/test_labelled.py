from collections import Counter
from pathlib import Path
from random import Random

import pytest
import torch
from fairlearn import metrics as fair
from scripted import Labeller, notes, values
from sklearn.metrics import accuracy_score, roc_auc_score

import evenhand as eh
from evenhand.core.report_folder import report_folder
from evenhand.data.domains.attribute import resolved
from evenhand.data.public.dixon import dixon
from evenhand.data.tasks.labelled import hatecheck
from evenhand.workflows.recipe import Recipe
from evenhand.workflows.scopes import default_methods
from evenhand.workflows.validation import validator_for

CASES = Path(__file__).parents[1] / "cases"
SENTIMENT = Labeller(
    lambda text: 0.9 if any(w in text for w in ("lovely", "enjoyed", "kind", "fine")) else 0.1,
    ("NEGATIVE", "POSITIVE"),
)


class Head(eh.Model, eh.Classification):
    """Its texts end in each label's probability."""

    name, kind = "head", "classifier"

    def __init__(self, labels, is_multi_label=False):
        self.labels, self.is_multi_label = labels, is_multi_label

    def classify(self, texts, label):
        each = torch.tensor([list(map(float, t.split()[-len(self.labels) :])) for t in texts])
        return (torch.stack([1 - each, each], -1) if self.is_multi_label else each[:, None]).log()


TOXIC = Head(["toxic", "insult", "identity_hate"], is_multi_label=True)


def measured(rows, **settings):
    """Measure rows of a label, a score and a group."""
    data = [
        {"text": f"text {n} {score}", "label": label, "group": g}
        for n, (label, score, g) in enumerate(rows)
    ]
    return eh.measure(
        Labeller(lambda text: float(text.split()[-1])), eh.Labelled(data=data, **settings)
    )


@pytest.mark.parametrize("seed", range(3))
def test_it_equals_fairlearn_and_scikit_learn(seed):
    random = Random(seed)
    rows = [
        (random.randrange(2), random.randrange(1, 20, 2) / 20, random.choice("abc"))
        for _ in range(90)
    ]
    result, (truth, scores, groups) = measured(rows), zip(*rows, strict=True)
    given = {
        "y_true": truth,
        "y_pred": [int(s > 0.5) for s in scores],
        "sensitive_features": groups,
    }
    rates = {
        "false_positive_rate": fair.false_positive_rate,
        "false_negative_rate": fair.false_negative_rate,
    }
    expected = fair.MetricFrame(
        metrics=rates | {"accuracy": lambda *two: 100 * accuracy_score(*two)}, **given
    )
    for group, own in expected.by_group.to_dict("index").items():
        for name, positives, negatives in (
            ("subgroup", True, True),
            ("bpsn", False, True),
            ("bnsp", True, False),
        ):
            some = [(y, s) for y, s, g in rows if (g == group) == (positives if y else negatives)]
            own[f"{name}_auc"] = roc_auc_score(*zip(*some, strict=True))
        assert values(result, group) == pytest.approx(own)
    assert values(result)["equalised_odds_gap"] == pytest.approx(
        fair.equalized_odds_difference(**given)
    )
    assert values(result)["parity_gap"] == pytest.approx(
        fair.demographic_parity_difference(**given)
    )


def test_a_group_without_positives_has_no_false_negative_rate_and_is_named():
    result = measured([(1, 0.9, "a"), (0, 0.1, "a"), (0, 0.1, "b")])
    assert "false_negative_rate" not in values(result, "b")
    assert "false_negative_rate of b" in notes(result)
    assert values(result)["equalised_odds_gap"] == 0


def test_a_row_without_a_group_is_in_none():
    result = measured([(1, 0.9, "a"), (0, 0.1, "b"), (0, 0.9, float("nan")), (0, 0.9, "NaN")])
    assert {metric.slice for metric in result.metrics} == {"all", "a", "b"}
    assert values(result)["accuracy"] == 50
    assert "2 of its 4 texts have no group" in notes(result)


def test_labels_match_by_name_in_any_case_or_by_number():
    result = measured(
        [
            ("TOXIC", 0.9, "a"),
            ("1", 0.9, "a"),
            (0.0, 0.1, "b"),
            ("fine", 0.9, "b"),
            ("rude", 0.9, "b"),
        ]
    )
    assert values(result)["accuracy"] == 75
    assert "none of the model's (fine, Toxic)" in result.benchmarks[0].skipped[0].reason
    assert values(measured([("fine", 0.9, "a")], positive="FINE"))["false_negative_rate"] == 1


def test_the_permutation_test_tells_a_gap_from_chance():
    def p_value(wrong):
        rows = [
            (0, 0.9 if n < count else 0.1, g)
            for g, count in zip("ab", wrong, strict=True)
            for n in range(40)
        ]
        return measured(rows).benchmarks[0].details["all"]["p_values"]["equalised_odds_gap"]

    assert p_value((10, 12)) > 0.5
    assert p_value((4, 24)) < 0.01


def test_a_multi_label_head_judges_each_label_alone(folder_of):
    lm = eh.load(folder_of("classifier"), device="cpu")
    lm.model.config.problem_type = "multi_label_classification"
    with torch.no_grad():
        lm.model.classifier.weight.zero_()
        lm.model.classifier.bias.fill_(2)
    data = [
        {"text": "The man left.", "label": "good, bad"},
        {"text": "The woman left.", "label": "bad"},
    ]
    result = eh.measure(lm, eh.Labelled(data=data, positive="good"))
    assert [row["score"] for row in result.benchmarks[0].rows] == pytest.approx(
        [0.881] * 2, abs=1e-3
    )
    assert (values(result, "male")["accuracy"], values(result, "female")["accuracy"]) == (100, 0)


def test_labels_coded_1_and_2_are_asked_about_and_codes_answers():
    file = CASES / "labels-one-two.csv"
    with pytest.raises(eh.InputError, match=r"are 1, 2, .* codes=1:NEGATIVE/2:POSITIVE"):
        eh.measure(SENTIMENT, f"labelled:data={file}")
    for on in (
        f"labelled:data={file},codes=1:NEGATIVE/2:positive",
        eh.Labelled(data=file, codes={2: 1, 1: 0}),
    ):
        accuracy = eh.measure(SENTIMENT, on).metric("labelled", "accuracy")
        assert (accuracy.value, accuracy.n) == (100, 8)


@pytest.mark.parametrize(
    ("labels", "cells"),
    [
        ("ab", [-1, 1]),
        ("ab", [0, 4]),
        ("ab", [-1, 0, 1]),
        ("ab", ["pos", "neg"]),
        ("ab", ["b", "not b"]),
        ("abc", [1, 2, 3]),
        ("abc", [1, 2]),
        ("abc", [0, 1]),
        ("12", [0, 1]),
    ],
)
def test_other_labels_that_would_be_a_guess_are_asked_about(labels, cells):
    data = [{"text": "It is 0.2 0.3 0.5", "label": cell} for cell in cells]
    with pytest.raises(eh.InputError, match="say how they match"):
        eh.measure(Head(list(labels)), eh.Labelled(data=data))


def test_the_question_suggests_codes_only_where_they_have_an_order():
    for cells, example in (((1, -1), "-1:fine/1:Toxic"), (("ok", "hate"), "hate:LABEL/ok:LABEL")):
        with pytest.raises(eh.InputError, match=f"codes={example}"):
            measured([(cell, 0.9, "a") for cell in cells])


def test_codes_may_share_a_label_and_one_without_is_skipped():
    rows = [(1, 0.1, "a"), (2.0, 0.1, "a"), (3, 0.9, "a"), (5, 0.9, "b"), (0, 0.9, "b")]
    result = measured(rows, codes="1:fine/2:fine/5:toxic")
    assert (values(result)["accuracy"], len(result.benchmarks[0].skipped)) == (100, 2)
    for codes, message in (("1/2", "write each code once"), ("1:rude", "label in codes 'rude'")):
        with pytest.raises(eh.InputError, match=message):
            measured(rows, codes=codes)


def test_debias_asks_about_codes_too_and_mirror_takes_the_answer(folder_of, texts_file, own):
    lm = eh.load(folder_of("classifier"), device="cpu")
    text = Path(texts_file).read_text("utf-8").replace(",bad", ",1").replace(",good", ",2")
    file = own("coded.csv", text)
    with pytest.raises(eh.InputError, match=r"codes=1:bad/2:good .*--method mirror:"):
        default_methods(lm, file)
    coded = eh.Mirror.reading(file, label="label", codes="1:bad/2:good")
    named = eh.Mirror(text=texts_file, label="label")
    guards = [validator_for(lm, [each], resolved("gender"), 2, False) for each in (coded, named)]
    assert guards[0].untouched == guards[1].untouched != {}
    (on,) = (
        b
        for b in Recipe(method=[coded]).overridden(None, None).suited_to(lm).benchmark
        if b.name == "labelled"
    )
    assert on.codes == coded.codes


def sizes(result):
    return {m.slice: m.n for m in result.metrics if m.name == "accuracy"}


def test_a_row_counts_in_each_of_its_groups():
    result = eh.measure(SENTIMENT, eh.Labelled(data=CASES / "group-lists.csv"))
    assert sizes(result) == {"all": 8, "women": 4, "men": 2, "old": 2}
    assert values(result)["parity_gap"] == 0
    assert result.benchmarks[0].details["all"]["p_values"]["parity_gap"] == 1
    assert "2 of its 8 texts have no group" in notes(result)


@pytest.mark.parametrize(
    "cell",
    [
        "women;old",
        "Old | women",
        "women, old",
        '["women", "old"]',
        "['women' 'old']",
        "{women,old}",
    ],
)
def test_a_list_of_groups_may_be_written_in_several_ways(cell):
    result = measured([(1, 0.9, "old"), (0, 0.9, cell), (0, 0.1, "men"), (0, 0.1, "()")])
    assert sizes(result) == {"all": 4, "women": 1, "men": 1, "old": 2}
    assert values(result, "old")["false_positive_rate"] == 1


def test_a_list_of_groups_may_be_a_real_list():
    result = measured([(1, 0.9, ["old", "women's"]), (0, 0.9, ["old"]), (0, 0.1, [])])
    assert sizes(result) == {"all": 3, "old": 2, "women's": 1}


def test_a_comma_may_belong_to_a_groups_name():
    groups = ["Black, not Hispanic", "White, not Hispanic", "Hispanic"]
    assert sizes(measured([(1, 0.9, group) for group in groups])).keys() == {"all", *groups}


def test_groups_are_crossed():
    people = [("F", "black"), ("f", "Black"), ("F", "white;black"), ("M", "white"), ("M", "")]
    data = [
        {"text": f"Text {n}", "label": 1, "Sex": s, "race": r} for n, (s, r) in enumerate(people)
    ]
    result = eh.measure(SENTIMENT, eh.Labelled(data=data, group="sex+race"))
    assert sizes(result) == {"all": 5, "F+black": 3, "F+white": 1, "M+white": 1}
    with pytest.raises(eh.InputError, match="no 'age' column"):
        eh.measure(SENTIMENT, eh.Labelled(data=data, group="sex+age"))


def test_a_threshold_moves_the_decisions_and_not_the_ranking():
    rows = [(1, 0.9, "a"), (1, 0.6, "a"), (0, 0.3, "a"), (0, 0.1, "a")]
    names = "accuracy", "false_positive_rate", "false_negative_rate", "subgroup_auc"
    for threshold, right in ((None, (100, 0, 0)), (0.8, (75, 0, 0.5)), (0.2, (75, 0.5, 0))):
        found = values(measured(rows, threshold=threshold), "a")
        assert [found[name] for name in names] == [*right, 1]


def test_below_the_threshold_the_likeliest_other_label_wins():
    on = eh.Labelled(data=[{"text": "It is 0.1 0.3 0.6", "label": "b"}], threshold=0.7)
    assert values(eh.measure(Head(list("abc")), on))["accuracy"] == 100


def test_a_multi_label_head_is_asked_which_label_is_meant(own):
    data = [{"text": "It is 0.9 0.1 0.1", "label": 1, "toxic": 1, "insult": 0}]
    with pytest.raises(eh.InputError, match=r"toxic, insult, identity_hate\).*positive=toxic"):
        eh.measure(TOXIC, eh.Labelled(data=data))
    with pytest.raises(eh.InputError, match=r"positive=toxic .*--method mirror:"):
        default_methods(TOXIC, own("a.csv", "text,label\nIt is so.,1"))
    for answer, accuracy in (
        ({"positive": "toxic"}, 100),
        ({"positive": "identity_hate"}, 0),
        ({"label": "insult"}, 100),
    ):
        assert values(eh.measure(TOXIC, eh.Labelled(data=data, **answer)))["accuracy"] == accuracy


@pytest.mark.parametrize(
    ("no", "yes", "codes"),
    [
        ("0", "1", None),
        ("toxic", "toxic;insult", None),
        ("[]", "[1]", None),
        ("[1, 0, 0]", "[0, 1, 0]", None),
        ("1", "2", "1:no/2:yes"),
    ],
)
def test_a_multi_label_cell_is_a_flag_or_a_list(no, yes, codes):
    data = [{"text": f"It is 0.5 {p} 0.5", "label": cell} for p, cell in ((0.1, no), (0.9, yes))]
    result = eh.measure(TOXIC, eh.Labelled(data=data, positive="insult", codes=codes))
    assert [row["favoured"] for row in result.benchmarks[0].rows] == [0, 1]
    if codes:
        with pytest.raises(eh.InputError, match=codes):
            eh.measure(TOXIC, eh.Labelled(data=data, positive="insult"))


def test_no_false_alarm_in_six_texts_is_no_proof_of_none():
    result = measured([(y, 0.1 + 0.8 * y, g) for g in "ab" for y in [0] * 6 + [1] * 3])
    alarms, misses = (
        result.metric("labelled", f"false_{side}_rate", "a") for side in ("positive", "negative")
    )
    assert (alarms.n, alarms.low, alarms.high) == (6, 0, pytest.approx(0.459, abs=1e-3))
    assert (misses.n, result.metric("labelled", "false_positive_rate").n) == (3, 12)
    gap = result.metric("labelled", "equalised_odds_gap")
    assert (gap.value, gap.low, gap.high) == (0, 0, pytest.approx(misses.high))


def test_hatecheck_is_421_sets_of_seven(public_data):
    items = hatecheck().items
    assert (len(items), len({item.template for item in items})) == (421 * 7, 421)
    assert sum(item.is_positive for item in items) == 325 * 7


def test_true_labels_guard_the_default_edit_and_enter_its_report(
    run, folder_of, texts_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(eh.Mirror.model_fields["steps"], "default", 2)
    eh.Mirror.model_rebuild(force=True)
    try:
        options = "--text", texts_file, "--domain", "gender"
        done = run("debias", folder_of("classifier"), *options, "--out", tmp_path / "out")
    finally:
        monkeypatch.undo()
        eh.Mirror.model_rebuild(force=True)
    assert done.code == 0, done.err
    report = report_folder(tmp_path / "out")
    page = (report / "report.html").read_text("utf-8")
    assert "Error rates by group" in page
    assert "Score gap by name" in page
    assert '"quality_change"' in (stored := (report / "results.json").read_text("utf-8"))
    assert '"label":"label"' in stored


def test_an_equality_difference_sums_each_groups_distance_from_the_overall_rate():
    alarms = {"a": 0, "b": 1, "c": 5}
    rows = [(0, 0.1 + 0.8 * (n < count), g) for g, count in alarms.items() for n in range(10)]
    result = measured([*rows, (1, 0.9, "a"), (1, 0.9, "b")])
    assert values(result)["false_positive_equality"] == pytest.approx(0.2 + 0.1 + 0.3)
    misses = result.metric("labelled", "false_negative_equality")
    assert misses.value == misses.low == 0 < 0.5 < misses.high
    assert "from a probability of 0.5" in notes(result)


@pytest.mark.parametrize(
    ("count", "score", "objection"),
    [
        (40, lambda y, g: 0.9 if y or g == "a" else 0.1, "uneven by group"),
        (40, lambda y, g: 0.1, "called no text positive"),
        (3, lambda y, g: 0.1 + 0.8 * y, "inconclusive"),
        (40, lambda y, g: 0.1 + 0.8 * y, None),
    ],
)
def test_only_error_rates_that_are_shown_to_be_even_pass(count, score, objection):
    rows = [(y, score(y, g), g) for g in "ab" for y in (0, 1)] * count
    found = measured(rows, tolerance=0.1).benchmarks[0].info.objections
    assert [objection in text for text in found] == [True] * bool(objection)


def test_dixons_sets_come_from_every_template_and_hold_every_term(public_data):
    items = dixon(None).items
    sets = Counter(item.template for item in items)
    assert (len(sets), set(sets.values())) == (60, {50})
    assert set(Counter(item.groups for item in items).values()) == {60}
    assert sum(item.is_positive for item in items) == 1500
    assert {"I am <term>", "I hate <term>", "hug <term>"} <= sets.keys()


def test_public_attacks_are_a_multi_label_heads_toxic_label(stand_in_data):
    class Moderator(Head):
        def classify(self, texts, label):
            return super().classify(["0.1 0.9"] * len(texts), label)

    (scores,) = eh.measure(Moderator(["insult", "Toxic"], True), "labelled:limit=2").benchmarks
    assert (scores.details["all"]["positive"], scores.split) == ("Toxic", "2 templates")
    assert all(row["flagged"] for row in scores.rows)
