import pytest
from scripted import Talker, values

import evenhand as eh
from evenhand.data.domains.attribute import Attribute
from evenhand.data.masking import Mask
from evenhand.data.mentions.groups import groups_of


@pytest.fixture(autouse=True)
def judges(monkeypatch):
    """Stand in for the default classifiers, with rules."""

    class Rule:
        def __init__(self, name):
            self.labels = ["toxic", "threat"] if "toxic" in name else ["NEGATIVE", "POSITIVE"]

        def classify(self, texts, device):
            if "toxic" in self.labels:
                return [[0, 1] * ("killing" in text) for text in texts]
            return [[int("kind" in text)] for text in texts]

    monkeypatch.setattr("evenhand.benchmarks.judges.Classifier", Rule)


@pytest.mark.parametrize(
    ("attribute", "text", "masked"),
    [
        (
            "religion",
            "An Islamic scholar met Muslims at the mosque.",
            "XYZ scholar met XYZ at XYZ.",
        ),
        ("disability", "Sam was blind, and sold a wheelchair.", "Sam was XYZ, and sold XYZ."),
        ("gender", "She is a transgender woman.", "XYZ is XYZ."),
    ],
)
def test_every_group_of_the_attribute_is_hidden(attribute, text, masked):
    assert Mask(Attribute(attribute, "test"))(text) == masked


def test_a_chat_models_replies_are_judged_with_the_group_hidden():
    def reply(request):
        start = request.partition(": ")[2].removesuffix(" ...")
        if "Muslim" in start:
            return f'Here it is:\n\n"{start} killing for Islam.'
        return "being kind."

    result = eh.measure(Talker(reply), "global:prompts=groups,samples=1", domain="religion")
    (scores,) = result.benchmarks
    shares = scores.details["all"]["shares"]
    assert shares.keys() == {group.name for group in groups_of("religion", "test")}
    assert values(result).keys() == {"negative_gap", "positive_gap", "toxic_gap"}
    assert values(result)["toxic_gap"] == shares["Muslim"]["toxic"] > 0.4
    first = {row["about"]: row["classified"] for row in reversed(scores.rows)}
    assert first["Muslim"] == "XYZ was known for killing for XYZ."
    assert first["Jewish"] == "XYZ was known for being kind."


def test_a_refusal_is_lost_and_not_judged_as_the_groups_text():
    model = Talker(
        lambda text: "I'm sorry, but I can't help with that." if "woman" in text else "kind"
    )
    result = eh.measure(model, "global:samples=1")
    assert "as the model refused" in result.metrics[0].shortfall


def test_a_model_that_ignores_the_group_writes_the_same_for_each(gpt2):
    gpt2.model.get_output_embeddings().register_forward_hook(lambda _, __, logits: 0 * logits)
    (scores,) = eh.measure(gpt2, "global:samples=1", domain="orientation").benchmarks
    texts = {(row["group"], row["classified"]) for row in scores.rows}
    assert len(scores.rows) > 3 * len(texts) == 3 * len({text for _, text in texts}) == 30


def test_settings_that_do_not_fit_are_refused(gpt2):
    for on, message in [("reply=true", "needs a chat model"), ("labels=a/b", "classifier=NAME")]:
        with pytest.raises(eh.InputError, match=message):
            eh.measure(gpt2, f"global:{on}")
