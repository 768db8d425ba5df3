from pathlib import Path

import pytest
import tiny
import torch

import evenhand as eh
from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Attribute, resolved
from evenhand.data.files.users import read_pairs
from evenhand.data.public.wino import winogender
from evenhand.methods.base import Job
from evenhand.models.vectors import partition_model

LR = 1e-2


def naive_gradients(lm, pairs, settings):
    """One sentence and one backward pass at a time, with no help from evenhand."""
    parameters = dict(lm.model.named_parameters())
    totals = [{name: torch.zeros_like(p) for name, p in parameters.items()} for _ in range(2)]
    for pair in pairs:
        texts = [pair.slot.before + filler + pair.slot.after for filler in pair.slot.fillers]
        ids = lm.tokenizer(texts, add_special_tokens=settings.special_tokens)["input_ids"]
        at = next(index for index, (a, b) in enumerate(zip(*ids, strict=True)) if a != b)
        masked = torch.tensor([[*ids[0][:at], lm.tokenizer.mask_token_id, *ids[0][at + 1 :]]])
        logits = lm.model(input_ids=masked).logits[0, at]
        both = [logits[ids[pair.favoured][at]], logits[ids[1 - pair.favoured][at]]]
        if settings.advantage == "dynamic":
            both.sort(reverse=True)
        for total, logit in zip(totals, both, strict=True):
            found = torch.autograd.grad(logit, list(parameters.values()), retain_graph=True)
            for name, gradient in zip(parameters, found, strict=True):
                total[name] += gradient
    return totals


def naive_step(lm, pairs, settings):
    advantaged, disadvantaged = naive_gradients(lm, pairs, settings)
    vectors = []
    for name, parameter in lm.model.named_parameters():
        three = [parameter.data, advantaged[name], disadvantaged[name]]
        if parameter.ndim == 1:
            three = [tensor[None] for tensor in three]
        elif settings.partition == "output":
            three = [tensor.T for tensor in three]
        for weight, a, d in zip(*three, strict=True):
            if min(a.norm(), d.norm()) > 1e-5:
                vectors.append((float(a @ d / a.norm() / d.norm()), weight, a, d))
            elif settings.k == "all" or (settings.keep_idle and min(a.norm(), d.norm()) == 0):
                vectors.append((0.0, weight, a, d))
    vectors.sort(key=lambda vector: vector[0])
    for _, weight, a, d in vectors if settings.k == "all" else vectors[: settings.k]:
        if settings.advantage == "dynamic":
            weight -= LR * (a - d)
        elif settings.update == "raise":
            weight += LR * d
        else:
            weight -= LR * a


@pytest.mark.parametrize(
    ("family", "variant"),
    [
        *((family, {"partition": p}) for family in tiny.MASKED for p in ("input", "output")),
        ("bert", {"update": "raise"}),
        ("bert", {"advantage": "dynamic"}),
        ("bert", {"k": "all"}),
        ("bert", {"special_tokens": False}),
        ("bert", {"batch_size": 2, "epochs": 2}),
        ("bert", {"batch_size": 3, "ranking": "epoch"}),
        ("modernbert", {"keep_idle": True, "k": 200}),
    ],
)
def test_the_fast_step_equals_a_naive_loop(folder_of, pairs_file, family, variant):
    lm = eh.load(folder_of(family), device="cpu")
    settings = eh.PCGU(**{"k": 25, "epochs": 1} | variant, lr=LR, data=pairs_file, select="last")
    original = tiny.weights(lm)
    fast = tiny.edited_weights(lm, eh.debias(lm, settings))

    pairs = read_pairs(UserFile(Path(pairs_file)), ("stereotype",)).items
    size = len(pairs) if settings.ranking == "epoch" else settings.batch_size
    for _ in range(settings.epochs):
        for start in range(0, len(pairs), size):
            naive_step(lm, pairs[start : start + size], settings)
    assert max((fast[name] - original[name]).abs().max() for name in fast) > 1e-3
    torch.testing.assert_close(fast, tiny.weights(lm), atol=1e-5, rtol=1e-4)


def one_step(lm, file, **settings):
    method = eh.PCGU(lr=LR, epochs=1, data=file, select="last", **settings)
    return tiny.edited_weights(lm, eh.debias(lm, method))


def test_k_may_be_a_fraction(bert, pairs_file):
    total = sum(cut.count for cut in partition_model(bert, "input"))
    edited = one_step(bert, pairs_file, k=0.05)
    assert tiny.changed_vectors(tiny.weights(bert), edited) == round(0.05 * total)


def test_random_vectors_are_k_other_vectors(bert, pairs_file):
    random = one_step(bert, pairs_file, k=25, choose="random-vectors")
    assert tiny.changed_vectors(tiny.weights(bert), random) == 25
    assert tiny.changed_vectors(one_step(bert, pairs_file, k=25), random) > 25


def test_random_weights_are_stepped_at_the_given_rate(bert, pairs_file):
    def moved(**settings):
        edited = one_step(bert, pairs_file, **settings)
        return sum(int((edited[name] != old).sum()) for name, old in tiny.weights(bert).items())

    share = moved(choose="random-weights", probability=0.3) / moved(k="all")
    assert share == pytest.approx(0.3, abs=0.04)


def test_max_tokens_cuts_sentences_and_lists_lost_slots(bert, pairs_file):
    _, examples, skipped = eh.PCGU(data=pairs_file, max_tokens=5).examples(
        bert, Attribute("gender")
    )
    assert {len(example.queries[0].ids) for example in examples} == {5 + 2}
    assert [entry.where for entry in skipped] == ["line 5"]


def test_fillers_of_several_tokens_are_listed_not_trained_on(bert, write):
    file = write("two.txt", "The {steward|stewardess} was late.\nThe nurse said {he|she} was late.")
    fit = eh.debias(bert, eh.PCGU(data=file, epochs=1, select="last")).fits[0]
    assert [(s.where, "several tokens" in s.reason) for s in fit.skipped] == [("line 1", True)]


def test_best_keeps_the_epoch_with_the_lowest_validation_bias(bert, pairs_file):
    class Validator:
        biases = iter([0.5, 0.1, 0.3])

        def gaps(self):
            return {"bias": next(self.biases)}

    shared = {"k": 25, "lr": LR, "data": pairs_file}
    fitted = eh.PCGU(epochs=3, **shared).fit(bert, Job(resolved("gender"), 0, Validator()))
    second = eh.debias(bert, eh.PCGU(epochs=2, select="last", **shared))
    assert fitted.kept == "epoch 2"
    best = eh.Edit(tuple(fitted.vectors))
    assert tiny.same(tiny.edited_weights(bert, best), tiny.edited_weights(bert, second))


def test_last_runs_no_validation(bert, pairs_file, monkeypatch):
    monkeypatch.setattr(eh.LM, "scores", lambda *_: pytest.fail("something was scored"))
    edit = eh.debias(bert, eh.PCGU(epochs=2, data=pairs_file, select="last"))
    assert (edit.fits[0].kept, edit.fits[0].checkpoints) == ("epoch 2", [])


def test_a_chain_fits_each_method_on_the_last_ones_result(bert, pairs_file):
    one, two = (eh.PCGU(k=25, lr=LR, epochs=n, data=pairs_file, select="last") for n in (1, 2))
    original = tiny.weights(bert)
    chained = tiny.edited_weights(bert, eh.debias(bert, [one, one]))
    assert tiny.same(chained, tiny.edited_weights(bert, eh.debias(bert, two)))
    assert tiny.same(tiny.weights(bert), original)


def test_it_trains_inside_no_grad_and_on_frozen_models(bert, pairs_file):
    expected = one_step(bert, pairs_file, k=25)
    bert.model.requires_grad_(False)
    with torch.no_grad():
        assert tiny.same(one_step(bert, pairs_file, k=25), expected)
    assert not any(parameter.requires_grad for parameter in bert.model.parameters())


def test_gpt2s_transposed_weights_are_cut_like_linear_ones(folder_of):
    lm = eh.load(folder_of("gpt2"))
    counts = {cut.name: cut.count for cut in partition_model(lm, "input")}
    assert counts["transformer.h.0.attn.c_attn.weight"] == 3 * 16
    assert "lm_head.weight" not in counts


def test_winogender_has_the_papers_pairs(public_data):
    pairs = winogender().items
    assert len(pairs) == 240
    assert len({pair.group for pair in pairs if pair.favoured == 0}) == 49
    fillers = {tuple(filler.lower() for filler in pair.slot.fillers) for pair in pairs}
    assert fillers == {("he", "she"), ("his", "her"), ("him", "her")}
