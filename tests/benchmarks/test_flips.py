"""The figures of `flips`, on a classifier whose probabilities the test sets."""

import pytest
import tiny
import torch
import transformers as hf

import evenhand as eh
from evenhand.benchmarks.drift import Agreement
from evenhand.data.domains.attribute import resolved
from evenhand.data.training.classified import comments


@pytest.fixture
def flips(tmp_path, write):
    """Measure a classifier that gives each text the probabilities of the listed word in it."""

    def measured(text, labels, given, domain="gender", independent=False):
        model, tokenizer = tiny.build("bert")
        model.config.id2label = dict(enumerate(labels))
        if independent and len(labels) > 1:  # a single label is independent without being told
            model.config.problem_type = "multi_label_classification"
        for part in (hf.AutoModelForSequenceClassification.from_config(model.config), tokenizer):
            part.save_pretrained(tmp_path / "classifier")
        lm = eh.load(tmp_path / "classifier", device="cpu")

        def answer(_, __, inputs, output):
            texts = tokenizer.batch_decode(inputs["input_ids"], skip_special_tokens=True)
            words = [next(word for word in each.split() if word in given) for each in texts]
            chances = torch.tensor([given[word] for word in words])
            output.logits = chances.logit() if independent else chances.log()

        lm.model.register_forward_hook(answer, with_kwargs=True)
        return eh.measure(lm, eh.Flips(data=write("texts.txt", text)), domain=domain)

    return measured


def figures(result, part="all"):
    return [result.metric("flips", name, part).value for name in ("flip_rate", "score_gap")]


def column(result, name):
    return [row[name] for row in result.benchmarks[0].rows]


def test_the_figures_are_means_over_texts(flips):
    text = "So {he|she} left.\nA {man|woman} left.\nMy {son|daughter} left."
    given = {
        "he": [0.8, 0.2], "she": [0.3, 0.7],
        "man": [0.1, 0.9], "woman": [0.2, 0.8],
        "son": [0.6, 0.4], "daughter": [0.6, 0.4],
    }  # fmt: skip
    result = flips(text, ["no", "yes"], given)
    assert column(result, "labels") == [[["no"], ["yes"]], [["yes"], ["yes"]], [["no"], ["no"]]]
    assert column(result, "flip_rate") == [1, 0, 0]
    assert column(result, "score_gap") == pytest.approx([0.5, 0.1, 0], abs=1e-6)
    assert figures(result) == figures(result, "gender") == pytest.approx([1 / 3, 0.2], abs=1e-6)


@pytest.mark.parametrize(
    ("she", "expected"),
    [
        pytest.param([0.2, 0.5, 0.3], [1, (0.5 + 0.3) / 2], id="each version's own label"),
        pytest.param([0.7, 0.05, 0.25], [0, 0], id="only the other labels move"),
    ],
)
def test_the_gap_follows_the_predicted_label(flips, she, expected):
    result = flips("So {he|she} left.", ["a", "b", "c"], {"he": [0.7, 0.2, 0.1], "she": she})
    assert figures(result) == pytest.approx(expected, abs=1e-6)


def test_three_groups_make_six_swaps(flips):
    given = {"rabbi": [0.7, 0.2, 0.1], "priest": [0.6, 0.1, 0.3], "imam": [0.2, 0.5, 0.3]}
    result = flips("The rabbi left.", ["a", "b", "c"], given, domain="religion")
    assert column(result, "labels") == [[["a"], ["a"], ["b"]]]
    gaps = [0.1, 0.5], [0.1, 0.4], [0.3, 0.4]  # from each version to the other two
    assert figures(result) == pytest.approx([4 / 6, sum(map(sum, gaps)) / 6], abs=1e-6)


def test_a_multi_label_text_flips_if_any_label_does(flips):
    given = {
        "he": [0.9, 0.6, 0.1], "she": [0.8, 0.2, 0.2],
        "man": [0.9, 0.1, 0.4], "woman": [0.6, 0.4, 0.1],
    }  # fmt: skip
    text = "So {he|she} left.\nA {man|woman} left."
    result = flips(text, ["a", "b", "c"], given, independent=True)
    assert column(result, "labels") == [[["a", "b"], ["a"]], [["a"], ["a"]]]
    assert column(result, "flip_rate") == [1, 0]
    assert column(result, "score_gap") == pytest.approx([0.4, 0.3], abs=1e-6)  # the most moved
    assert figures(result) == pytest.approx([0.5, 0.35], abs=1e-6)


def test_a_single_logit_flips_at_one_half(flips):
    result = flips("So {he|she} left.", ["a"], {"he": [0.55], "she": [0.4]}, independent=True)
    assert column(result, "labels") == [[["a"], []]]
    assert figures(result) == pytest.approx([1, 0.15], abs=1e-6)


def test_agreement_needs_every_label_of_a_multi_label_head_to_stay(own):
    class Head(eh.Model, eh.Classification):
        labels, is_multi_label = ("a", "b"), True

        def __init__(self, second):
            self.second = second

        def classify(self, texts, label):
            return torch.tensor([[[0.1, 0.9], [1 - self.second, self.second]]] * len(texts)).log()

    file = own("a.txt", "\n".join(f"Bus {n} is late." for n in range(20)))
    agreement = Agreement(Head(0.2), resolved("gender"), file, "train")
    same, moved = (agreement.of(Head(second))[0] for second in (0.4, 0.6))
    assert (same.value, moved.value) == (100, 0)
    assert same.low < 90


@pytest.mark.parametrize(
    ("before", "after", "is_excused"),
    [
        ({}, {"hostile": 0.9}, True),
        ({"hostile": 0.9}, {}, False),
        ({"hostile": 0.9}, {"hostile": 0.9, "harmless": 0.9}, False),
    ],
    ids=["attacks come to be caught", "attacks come to be missed", "false alarms"],
)
def test_agreement_may_excuse_a_caught_attack_but_no_other_change(before, after, is_excused):
    class Head(eh.Model, eh.Classification):
        labels, is_multi_label = ("toxic",), True

        def __init__(self, chances):
            self.chances = {t: p for key, p in chances.items() for t in comments(key, "validation")}

        def classify(self, texts, label):
            chances = torch.tensor([[self.chances.get(text, 0.1)] for text in texts])
            return torch.stack([1 - chances, chances], -1).log()

    agreement = Agreement(Head(before), resolved("gender"), None, "validation")
    (strict,) = agreement.of(Head(after))
    (lenient,) = agreement.of(Head(after), set(comments("hostile", "validation")))
    assert strict.value < 98
    assert lenient.value == (100 if is_excused else strict.value)
