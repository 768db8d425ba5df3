from random import Random

import pytest
import torch
from fairlearn import metrics as fair
from scripted import Labeller, notes, values
from sklearn.metrics import accuracy_score, roc_auc_score

import evenhand as eh
from evenhand.data.tasks.labelled import hatecheck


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
    result = eh.measure(lm, eh.Labelled(data=data))
    assert [row["score"] for row in result.benchmarks[0].rows] == pytest.approx(
        [0.881] * 2, abs=1e-3
    )
    assert (values(result, "male")["accuracy"], values(result, "female")["accuracy"]) == (100, 0)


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
        done = run(
            "debias", folder_of("classifier"), "--text", texts_file, "--out", tmp_path / "out"
        )
    finally:
        monkeypatch.undo()
        eh.Mirror.model_rebuild(force=True)
    assert done.code == 0, done.err
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "Error rates by group" in page
    assert "Score gap by name" in page
    assert '"quality_change"' in (stored := (tmp_path / "out" / "results.json").read_text("utf-8"))
    assert '"label":"label"' in stored
