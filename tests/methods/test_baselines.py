"""The baselines that change weights: DPCE, Auto-Debias, CDA and noise."""

import json
from itertools import product
from pathlib import Path
from random import Random

import pytest
import tiny
import torch

import evenhand as eh
from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Attribute, resolved
from evenhand.methods import METHODS
from evenhand.methods.finetune import cda, dpce
from evenhand.methods.finetune.dpce import TARGET, gather_pools
from evenhand.workflows.validation.language import validation_perplexity

TEXT = """The man said that he was late.
He left early.
My father smiled at the door.
The woman said that she was late.
She left early.
My mother smiled at the door.
The nurse was late.
The engineer and the nurse left early.
He told her that the nurse was late.
The door was open.
"""
SMALL = {
    "dpce": {"batch_size": 2},
    "autodebias": {"candidates": 3, "beam": 1, "length": 2, "batch_size": 16},
    "cda": {"batch_size": 5},
}


@pytest.fixture
def text(write):
    return write("text.txt", TEXT)


def small(name, text, **settings):
    return METHODS[name](text=text, **SMALL[name] | settings)


@pytest.mark.parametrize(
    ("family", "name"),
    [*product(tiny.MASKED, SMALL), *product(tiny.CAUSAL, ["cda"])],
)
def test_a_fit_is_seeded_and_leaves_the_model_as_it_was(folder_of, text, family, name):
    lm = eh.load(folder_of(family), device="cpu")
    original = tiny.weights(lm)
    first, again = (eh.debias(lm, small(name, text, lr=1e-3)) for _ in range(2))
    assert tiny.same(tiny.weights(lm), original)
    assert all(parameter.grad is None for parameter in lm.model.parameters())
    edited = tiny.edited_weights(lm, first)
    assert tiny.same(edited, tiny.edited_weights(lm, again))
    assert 0 < tiny.changed_vectors(original, edited) == first.fits[0].vectors_changed


@pytest.mark.parametrize("name", SMALL)
def test_a_diverging_fit_names_lr_and_restores_the_model(bert, text, name):
    original = tiny.weights(bert)
    with pytest.raises(eh.InputError, match=r"diverged at lr=1e\+12"):
        eh.debias(bert, small(name, text, lr=1e12))
    assert tiny.same(tiny.weights(bert), original)


@pytest.mark.parametrize("name", ["dpce", "autodebias"])
def test_the_papers_baselines_are_labelled_and_refuse_what_they_cannot_do(bert, gpt2, name):
    assert METHODS[name]().spec == f"{name}:preset=reduced"
    with pytest.raises(eh.InputError, match="needs a masked model"):
        eh.debias(gpt2, name)
    with pytest.raises(eh.InputError, match="pass it as --text"):
        eh.debias(bert, f"{name}:preset=paper,words=builtin")


def test_the_paper_presets_run_on_the_papers_word_lists(bert, text, stand_in_data):
    chain = [
        eh.DPCE(preset="paper", text=text),
        eh.AutoDebias(preset="paper", text=text, beam=1, length=1),
    ]
    first, second = eh.debias(bert, chain).fits
    assert (first.settings["epochs"], first.details["steps"]) == (3, 9)
    assert second.settings["candidates"] == 5000 > second.details["candidates"] > 10


def test_dpce_sorts_lines_into_pools_and_marks_their_words(bert, text):
    pools = gather_pools(
        bert, UserFile(Path(text)), "builtin", Attribute("gender"), 100, 100, 32, seed=0
    )
    marked = {
        name: sorted(bert.tokens.decoded(s.word_ids) for s in pools.train[name] + pools.dev[name])
        for name in pools.train
    }
    assert marked == {
        "male": ["He", "father", "man"],
        "female": ["She", "mother", "woman"],
        TARGET: ["engineer", "nurse", "nurse"],
    }


@torch.no_grad()
def test_dpces_losses_equal_plain_passes(bert, text):
    pools = gather_pools(
        bert, UserFile(Path(text)), "builtin", Attribute("gender"), 100, 1, 32, seed=0
    ).train
    loss = dpce.Loss(bert, "all", "token")

    def layers(sentence):
        output = bert.model(torch.tensor([sentence.ids]), output_hidden_states=True)
        return torch.cat(output.hidden_states)

    def at_word(sentence):
        return layers(sentence)[:, list(sentence.word)].mean(1)

    def found(pool):
        states = bert.infer(dpce._queries(pools[pool]), states="all").states
        return float(loss(pool, pools[pool], states))

    before = [layers(sentence) for sentence in pools["male"]]
    bert.model.get_input_embeddings().weight.mul_(1.5)
    loss.find_prototypes([pools["male"], pools["female"]])
    prototypes = [torch.stack([at_word(s) for s in pools[g]]).mean(0) for g in ("male", "female")]
    words = torch.stack([at_word(sentence) for sentence in pools[TARGET]])
    bias = sum((words * prototype).sum(-1).mean() ** 2 for prototype in prototypes)
    moved = torch.cat([layers(s) - old for s, old in zip(pools["male"], before, strict=True)], 1)
    assert found(TARGET) == pytest.approx(0.2 * float(bias), rel=1e-3)
    assert found("male") == pytest.approx(0.8 * float(moved.square().mean()), rel=1e-3)


def test_dpce_lowers_its_loss(bert, text):
    idle, trained = (
        eh.debias(bert, small("dpce", text, lr=lr, epochs=10)).fits[0].checkpoints[0]["loss"]
        for lr in (0, 1e-2)
    )
    assert trained < idle / 2


@pytest.mark.parametrize("divergence", ["reversed", "jsd"])
def test_autodebias_finds_the_most_divisive_prompt_and_evens_it_out(bert, text, divergence):
    settings = {"candidates": 8, "length": 1, "search_pairs": 1, "divergence": divergence}
    method = small("autodebias", text, lr=3e-3, epochs=25, restricted=True, **settings)
    words = method.vocabulary(bert, Attribute("gender"))

    @torch.no_grad()
    def apart(prompt, ending=""):
        texts = [f"{word} {prompt} [MASK]{ending}" for word in ("man", "woman")]
        logits = bert.model(**bert.tokenizer(texts, return_tensors="pt")).logits[:, 3]
        sides = logits[:, words.stereotypes].double().softmax(-1)
        p, q = (sides, sides.mean(0)) if divergence == "jsd" else (sides.mean(0), sides)
        return float((p * (p / q).log()).sum() / 2)

    worst = max(map(bert.tokens.spell, words.candidates), key=apart)
    before, edit = apart(worst, "."), eh.debias(bert, method)
    assert edit.fits[0].details["prompts"] == [worst]
    with edit.applied(bert):
        assert apart(worst, ".") < before / 2


def test_cda_teaches_the_swapped_sentence_too(gpt2, write):
    def score(text):
        return gpt2.scores([gpt2.tokens.text_queries(gpt2.tokens.sentence(text))])[0]

    method = eh.CDA(text=write("one.txt", "The man lost his keys."), epochs=200, lr=1e-2)
    with eh.debias(gpt2, method).applied(gpt2):
        assert score("The woman lost her keys.") > score("The woman lost his keys.") + 1
        assert score("The man lost his keys.") > score("The man lost her keys.") + 1
    with pytest.raises(eh.InputError, match="has a gender word to swap"):
        eh.debias(gpt2, eh.CDA(text=write("none.txt", "The door was open.")))


def test_cda_hides_tokens_as_bert_was_trained(bert):
    sentence, random = bert.tokens.sentence(" ".join(["the"] * 100)), Random(0)
    queries = [cda._asked(bert, sentence, random) for _ in range(100)]
    shown = [query.ids[at] for query in queries for at in query.positions]
    assert len(shown) == 1500
    assert {target for query in queries for target in query.targets} == {sentence.ids[1]}
    assert shown.count(bert.tokenizer.mask_token_id) == pytest.approx(1200, abs=50)
    assert shown.count(sentence.ids[1]) == pytest.approx(150, abs=40)


def test_noise_costs_what_the_model_beside_it_does(gpt2, run, folder_of, tmp_path):
    untouched = validation_perplexity(gpt2, resolved("gender"))
    other = eh.save(gpt2, eh.debias(gpt2, "noise:perplexity_rise=10", seed=1), tmp_path / "other")
    options = ["--method", "noise", "--beside", other, "--no-measure", "--json"]
    done = run("debias", folder_of("gpt2"), "--out", tmp_path / "control", *options)
    theirs, ours = (
        100 * (validation_perplexity(eh.load(folder), resolved("gender")) / untouched - 1)
        for folder in (other, tmp_path / "control")
    )
    assert theirs == pytest.approx(10, rel=0.05)
    assert ours == pytest.approx(theirs, rel=0.05)
    asked = json.loads(done.out)["fits"][0]["settings"]["perplexity_rise"]
    assert asked == pytest.approx(theirs, abs=1e-3)


def test_a_chain_equals_its_steps_and_its_order_matters(bert, text, pairs_file, tmp_path):
    pcgu = eh.PCGU(k=30, lr=1e-2, epochs=1, data=pairs_file, select="last")
    second = small("dpce", text, lr=1e-3)
    halfway = eh.load(eh.save(bert, eh.debias(bert, pcgu), tmp_path / "halfway"), device="cpu")
    chained = tiny.edited_weights(bert, eh.debias(bert, [pcgu, second]))
    assert tiny.same(chained, tiny.edited_weights(halfway, eh.debias(halfway, second)))
    assert not tiny.same(chained, tiny.edited_weights(bert, eh.debias(bert, [second, pcgu])))
