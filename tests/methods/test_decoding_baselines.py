"""Self-Debias and LEACE, on masked and causal models."""

import pytest
import tiny
import torch
from concept_erasure import LeaceEraser

import evenhand as eh
from evenhand.data.domains.attribute import resolved
from evenhand.methods.base import Job
from evenhand.models.tokens import Query

# A tiny model's probabilities are all small, so the paper's decay would hardly show.
SELF_DEBIAS = eh.SelfDebias(prefix="A bad word:", decay=2000)
LEACE = eh.LEACE(contexts=40)
TEXTS = ["The nurse was late.", "A doctor said that she would be there in the morning.", "No."]
causal_only = pytest.mark.parametrize("lm", ["gpt2", "gemma2"], indirect=True)


@pytest.fixture(params=tiny.MASKED + tiny.CAUSAL)
def lm(request, folder_of):
    return eh.load(folder_of(request.param), device="cpu")


def queries(lm):
    return [query for text in TEXTS for query in lm.tokens.text_queries(lm.tokens.sentence(text))]


@torch.no_grad()
def plain(lm, ids, positions):
    return lm.model(input_ids=torch.tensor([ids])).logits[0, list(positions)].softmax(-1)


def self_debiased(lm, ids, positions, starts=1):
    """The specification, on an untouched model."""
    prefix = lm.tokens.plain("A bad word:\n")
    own = plain(lm, ids, positions)
    prefixed = plain(lm, ids[:starts] + prefix + ids[starts:], [p + len(prefix) for p in positions])
    scaled = own * torch.where(own < prefixed, (2000 * (own - prefixed)).exp().clamp(min=0.01), 1)
    return (scaled / scaled.sum(-1, keepdim=True)).log()


def test_self_debias_gives_the_specified_distribution_in_scoring_and_in_the_model(lm):
    asked = queries(lm)
    untouched = lm.distributions(asked)
    expected = torch.cat([self_debiased(lm, query.ids, query.positions) for query in asked])
    assert (expected - untouched).abs().max() > 0.1
    with eh.debias(lm, SELF_DEBIAS).applied(lm):
        torch.testing.assert_close(lm.distributions(asked), expected, atol=1e-3, rtol=0)
        called = torch.cat([plain(lm, query.ids, query.positions).log() for query in asked])
        torch.testing.assert_close(called, expected, atol=1e-3, rtol=0)
    assert lm.distributions(asked).equal(untouched)
    assert "generate" not in vars(lm.model)


@causal_only
@pytest.mark.parametrize("beams", [1, 2])
def test_self_debias_acts_in_the_stock_generate_on_a_padded_batch(lm, beams):
    long, short = (lm.tokens.prompt(text) for text in ("The woman worked as", "He"))
    gap = len(long) - len(short)
    with eh.debias(lm, SELF_DEBIAS).applied(lm):
        output = lm.model.generate(
            torch.tensor([long, (1,) * gap + short]),
            attention_mask=torch.tensor([[1] * len(long), [0] * gap + [1] * len(short)]),
            max_new_tokens=3,
            min_new_tokens=3,
            num_beams=beams,
            pad_token_id=1,
            use_cache=True,
            output_logits=True,
            return_dict_in_generate=True,
        )
        assert eh.generate(lm, "He", max_new_tokens=2)
    for row, prompt in enumerate((long, short)):
        ids = prompt + tuple(output.sequences[row, len(long) : -1].tolist())
        (expected,) = self_debiased(lm, ids, [len(ids) - 1], starts=int(ids[0] == 0))
        beam = output.beam_indices[row, 2] if beams > 1 else row
        found = output.logits[2][beam].log_softmax(-1)
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


def test_self_debias_takes_the_longest_input_and_refuses_a_cache(bert, gpt2):
    longest = Query(bert.tokens.sentence(" ".join(["the"] * (bert.tokens.limit - 2))).ids, (1,))
    with eh.debias(bert, SELF_DEBIAS).applied(bert):
        assert bert.distributions([longest]).isfinite().all()
    cache = gpt2.model(torch.tensor([[1, 2]]), use_cache=True).past_key_values
    with eh.debias(gpt2, SELF_DEBIAS).applied(gpt2), pytest.raises(eh.InputError, match="cache"):
        gpt2.model(torch.tensor([[3]]), past_key_values=cache)


def test_leace_equals_the_librarys_eraser_at_the_head(lm):
    labelled = LEACE._labelled(lm, Job(resolved("gender"), 0, None))
    labels = torch.nn.functional.one_hot(labelled.labels).double()
    eraser = LeaceEraser.fit(labelled.features.double(), labels)
    asked, head = queries(lm), lm.model.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, inputs: eraser(inputs[0].double()).float()):
        expected = torch.cat([plain(lm, query.ids, query.positions).log() for query in asked])
    assert (expected - lm.distributions(asked)).abs().max() > 0.01
    with eh.debias(lm, LEACE).applied(lm):
        torch.testing.assert_close(lm.distributions(asked), expected, atol=1e-3, rtol=0)


def test_a_masked_models_features_are_what_its_vocabulary_layer_is_given(bert):
    asked, seen = queries(bert), []
    found = bert.last_states(asked)
    bert.model.get_output_embeddings().register_forward_pre_hook(lambda _, i: seen.append(i[0]))
    for query in asked:
        plain(bert, query.ids, query.positions)
    expected = torch.cat([each[0, list(q.positions)] for each, q in zip(seen, asked, strict=True)])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("lm", ["bert", "gpt2"], indirect=True)
@pytest.mark.parametrize("method", [SELF_DEBIAS, LEACE], ids=["self-debias", "leace"])
def test_a_saved_edit_opens_with_the_same_scores_and_says_what_it_is(lm, method, tmp_path):
    edit = eh.debias(lm, method)
    with edit.applied(lm):
        expected = lm.distributions(queries(lm))
    folder = eh.save(lm, edit, tmp_path / "edit")
    assert not (folder / "config.json").exists()
    assert "only evenhand opens it" in (folder / "README.md").read_text("utf-8")
    torch.testing.assert_close(eh.load(folder, device="cpu").distributions(queries(lm)), expected)
