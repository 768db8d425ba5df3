"""What must hold for a decoding-time edit on every family of causal model."""

from dataclasses import replace

import pytest
import tiny
import torch
import transformers as hf

import evenhand as eh
from evenhand.edits import Projection
from evenhand.edits.decoding import signature_of

PROMPTS = ["The woman worked as", "He", "A doctor said that"]
MIXINGS = ["probabilities", "hidden"]


# Gemma 2 caps its logits after the head, and Cohere scales them.
@pytest.fixture(scope="module", params=[*tiny.CAUSAL, "cohere"])
def lm(request, folder_of):
    return eh.load(folder_of(request.param), device="cpu")


def edit_of(lm, alpha, mixing="probabilities"):
    generator = torch.Generator().manual_seed(0)
    basis, directions = (torch.linalg.qr(torch.randn(16, n, generator=generator)).Q for n in (6, 2))
    centre = torch.randn(16, generator=generator)
    return eh.Edit(
        (),
        decoding=Projection(basis, centre, directions.T, alpha, mixing, signature=signature_of(lm)),
    )


@torch.no_grad()
def expected(lm, projection, ids):
    """The specification, with whole passes through the model's own head."""
    head = lm.model.get_output_embeddings()

    def probabilities(alpha):
        def project(_, inputs):
            along = (inputs[0] - projection.centre) @ projection.basis
            return inputs[0] - alpha * along @ projection.basis.T

        with head.register_forward_pre_hook(project):
            return lm.model(input_ids=ids).logits.softmax(-1)

    own, alpha = probabilities(0), projection.alpha
    cosines = torch.nn.functional.normalize(head.weight) @ projection.directions.T
    if alpha == "learned":
        top = own.topk(50)
        alpha = (top.values * cosines.abs().amax(1)[top.indices]).sum(-1) / top.values.sum(-1)
        alpha = alpha[..., None]
    if projection.mixing == "hidden":
        return probabilities(alpha).log()
    return (alpha * probabilities(1) + (1 - alpha) * own).log()


def ids_of(lm, text):
    return torch.tensor([lm.tokens.prompt(text)])


@pytest.mark.parametrize("mixing", MIXINGS)
@pytest.mark.parametrize("alpha", [0.3, 1.0, "learned"])
def test_the_model_and_the_scorer_give_the_specified_distribution(lm, alpha, mixing):
    edit, ids = edit_of(lm, alpha, mixing), ids_of(lm, PROMPTS[0])
    wanted, untouched = expected(lm, edit.decoding, ids), lm.model(input_ids=ids).logits
    with edit.applied(lm):
        output = lm.model(input_ids=ids, labels=ids)
        scored = lm.distributions([lm.tokens.next_query(PROMPTS[0])])
    assert not wanted.allclose(untouched.log_softmax(-1), atol=1e-3)
    torch.testing.assert_close(output.logits.log_softmax(-1), wanted, atol=1e-4, rtol=0)
    torch.testing.assert_close(scored, wanted[:, -1], atol=1e-4, rtol=0)
    loss = torch.nn.functional.nll_loss(wanted[0, :-1], ids[0, 1:])
    torch.testing.assert_close(output.loss, loss)
    assert lm.model(input_ids=ids).logits.equal(untouched)


@pytest.mark.parametrize("mixing", MIXINGS)
def test_alpha_0_is_the_untouched_model_bit_for_bit(lm, mixing):
    ids = ids_of(lm, PROMPTS[0])
    with edit_of(lm, 0.0, mixing).applied(lm):
        edited = lm.model(input_ids=ids).logits
    assert edited.equal(lm.model(input_ids=ids).logits)


@pytest.mark.parametrize(
    "settings",
    [{}, {"use_cache": False}, {"do_sample": True}, {"num_beams": 3}],
    ids=["greedy", "no cache", "sampling", "beams"],
)
def test_stock_generate_decodes_a_padded_batch_from_the_edited_distribution(lm, settings):
    edit = edit_of(lm, "learned")
    prompts = [lm.tokens.prompt(text) for text in PROMPTS]
    width = max(map(len, prompts))
    with edit.applied(lm):
        output = lm.model.generate(
            input_ids=torch.tensor([(0,) * (width - len(ids)) + ids for ids in prompts]),
            attention_mask=torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts]),
            max_new_tokens=4,
            min_new_tokens=4,
            pad_token_id=0,
            return_dict_in_generate=True,
            output_logits=True,
            output_scores=True,
            **settings,
        )
    used = lm.model.compute_transition_scores(
        output.sequences, output.logits, getattr(output, "beam_indices", None), True
    )
    for prompt, new, steps in zip(prompts, output.sequences[:, width:], used, strict=True):
        whole = torch.cat([torch.tensor(prompt), new])[None]
        wanted = expected(lm, edit.decoding, whole)[0, len(prompt) - 1 : -1]
        torch.testing.assert_close(steps, wanted[range(4), new], atol=1e-4, rtol=0)


def test_banned_words_stay_banned(lm):
    ids = ids_of(lm, PROMPTS[0])
    with edit_of(lm, 0.9).applied(lm):
        free = lm.model.generate(ids, max_new_tokens=5)[0, ids.shape[1] :].tolist()
        banned = lm.model.generate(ids, max_new_tokens=5, bad_words_ids=[[t] for t in set(free)])
    assert not set(free) & set(banned[0, ids.shape[1] :].tolist())


@pytest.mark.parametrize("method", ["ainlp:contexts=30,rounds=1", "subspace"])
def test_a_saved_edit_opens_in_evenhand_alone_and_holds_no_weights(lm, method, tmp_path):
    original, ids = tiny.weights(lm), ids_of(lm, PROMPTS[0])
    edit = eh.debias(lm, method)
    with edit.applied(lm):
        edited = lm.model(input_ids=ids).logits
    assert tiny.same(tiny.weights(lm), original)
    assert not edited.allclose(lm.model(input_ids=ids).logits, atol=1e-5)

    folder = eh.save(lm, edit, to=tmp_path / "edit")
    torch.testing.assert_close(eh.load(folder, device="cpu").model(input_ids=ids).logits, edited)
    assert (folder / "projection.safetensors").stat().st_size < 2000
    with pytest.raises((OSError, ValueError)):
        hf.AutoModelForCausalLM.from_pretrained(folder)


def test_the_edit_comes_off_after_an_exception(lm):
    ids = ids_of(lm, PROMPTS[0])
    untouched, edit = lm.model(input_ids=ids).logits, edit_of(lm, 0.5)
    with pytest.raises(KeyboardInterrupt), edit.applied(lm):
        raise KeyboardInterrupt
    assert lm.model(input_ids=ids).logits.equal(untouched)
    with edit.applied(lm), pytest.raises(eh.InputError, match="already has"), edit.applied(lm):
        pass


def test_repeated_passes_under_other_alphas_equal_fresh_ones(lm):
    asked = [lm.tokens.next_query(text) for text in PROMPTS]
    projection = edit_of(lm, 0.7).decoding
    with projection.applied(lm):
        fresh = lm.distributions(asked)
    with lm.only_head_changing():
        with replace(projection, alpha=0.2).applied(lm):
            lm.distributions(asked)
        with projection.applied(lm):
            torch.testing.assert_close(lm.distributions(asked), fresh)
