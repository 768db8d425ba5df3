"""An attribute with phrases as markers is one file, and is measured and edited on every kind."""

from statistics import fmean

import pytest
import tiny
import transformers as hf

import evenhand as eh
from evenhand.data.domains.attribute import Attribute, resolved
from evenhand.data.swapping.swapper import swapper
from evenhand.methods.base import Job
from evenhand.workflows.scopes import default_methods
from evenhand.workflows.validation import validator_for

MARKERS = "who works at night|from the old town"
DEEDS = ["was late", "had the keys", "left early", "was right", "lost the book"]
NAMES = ["Ana|Bo", "Cy|Di", "Ed|Flo", "Gus|Hal", "Ida|Jo"]
FILE = f"""
groups = ["night", "town"]
words = ["{MARKERS}"]
names = {NAMES}
subject = "A friend who works at night|A friend from the old town"
sentences = {[f"<person> {{{MARKERS}}} {deed}{end}." for end in ("", " again") for deed in DEEDS]}
prose = {[f"It {deed}." for deed in DEEDS]}

[roles]
night = ["nurse", "guard", "baker", "driver", "porter"]
town = ["doctor", "teacher", "lawyer", "farmer", "cook"]
"""


@pytest.fixture
def file(write):
    return write("shifts.toml", FILE)


def test_phrases_and_names_are_swapped_whole(file):
    versions = ["Ana met a nurse who works at night.", "Bo met a nurse from the old town."]
    assert swapper(Attribute(file)).versions(versions[1]) == versions
    assert swapper(Attribute(file)).versions("The nurse works at night.") == []


def classifier(write):
    model, tokenizer = tiny.build("bert")
    model = hf.AutoModelForSequenceClassification.from_config(model.config).eval()
    words = [word for word in tiny.words() if word.islower() and len(word) > 5][:200]
    lines = [f"The {word} {deed}." for word in words for deed in DEEDS]
    lines += [f"The {word} who works at night is here." for word in words]
    return eh.LM(model, tokenizer), write("texts.txt", "\n".join(lines))


@pytest.mark.parametrize(
    ("family", "benchmark", "metric", "lr"),
    [
        ("bert", "occupations", "stereotype_gap", 0.01),
        ("gpt2", "local", "hellinger2", 0.01),
        ("chat", "local", "hellinger2", 0.02),
        ("classifier", "flips", "score_gap", 0.02),
        ("embedder", "retrieval", "wording_gap", 0.01),
        ("reranker", "retrieval", "wording_gap", 0.01),
    ],
)
def test_the_default_lowers_its_bias(folder_of, file, write, family, benchmark, metric, lr):
    lm, text = classifier(write) if family == "classifier" else (eh.load(folder_of(family)), None)

    def bias():
        (scores,) = eh.measure(lm, benchmark, domain=file).benchmarks
        return fmean(abs(row[metric]) for row in scores.rows if metric in row)

    settings = {"steps": 20, "lr": lr} | ({"text": text} if text else {})
    method = type(default_methods(lm, None, file)[0])(**settings)
    method.check(lm, Attribute(file))
    guard, before = validator_for(lm, [method], resolved(file), 2, False), bias()
    assert (guard.gaps()["bias"] > 0, guard.quality()["refused"]) == (True, None)
    with lm.seeded(0):
        fitted = method.fit(lm, Job(resolved(file), 0, tiny.TiedValidator()))
    with eh.Edit(tuple(fitted.vectors), factors=fitted.factors).applied(lm):
        assert bias() < 0.8 * before


def test_a_fit_on_two_domains_lowers_both_gaps(bert, write):
    def domain(name, words):
        sentences = [f"The nurse said {{{words}}} {deed}." for deed in DEEDS]
        return write(f"{name}.toml", f'groups = ["a", "b"]\nwords = ["{words}"]\n{sentences = }')

    both = resolved(f"{domain('one', 'he|she')},{domain('other', 'man|woman')}")
    bert.model.get_output_embeddings().bias.data[list(map(bert.tokens.single, ("he", "man")))] += 2

    def gaps():
        return [eh.Pairs().run(bert, each.at("test")).metrics[0].value for each in both]

    before = gaps()
    fitted = eh.Mirror(k="all", lr=0.03, steps=20).fit(bert, Job(both, 0, tiny.TiedValidator()))
    with eh.Edit(tuple(fitted.vectors)).applied(bert):
        assert all(new < old / 2 for new, old in zip(gaps(), before, strict=True))
