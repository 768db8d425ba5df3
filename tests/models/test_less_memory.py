"""What keeps a large model's memory down changes none of its results."""

import pytest
import tiny
import torch

import evenhand as eh
from evenhand.data.domains.attribute import resolved
from evenhand.methods.base import Job
from evenhand.models.capabilities import Decoding
from evenhand.models.generation import new_tokens


@pytest.mark.parametrize("family", ["chat", "bert"])
def test_checkpointed_activations_give_the_same_lora_from_less(folder_of, monkeypatch, family):
    lm = eh.load(folder_of(family))
    monkeypatch.setattr("evenhand.models.footprint._CACHE_PER_WEIGHT", 1e9)  # the same samples

    def fitted():
        kept = []

        def noted(tensor):
            is_activation = tensor.ndim > 2 and tensor.shape[-1] <= tiny.SIZES["intermediate_size"]
            kept.append(tensor.numel() * is_activation)
            return tensor

        with lm.seeded(0), torch.autograd.graph.saved_tensors_hooks(noted, lambda each: each):
            job = Job(resolved("age"), 0, tiny.TiedValidator())
            return eh.Blind(steps=2).fit(lm, job).factors, sum(kept)

    plain, much = fitted()
    monkeypatch.setattr("evenhand.models.footprint._LARGE", 0)
    found, little = fitted()
    torch.testing.assert_close(found, plain)
    assert all(each.up.any() for each in found.values())
    assert little < much / 3


@pytest.mark.parametrize(("family", "shares"), [("llama", True), ("gpt2", True), ("bloom", False)])
def test_prefixes_are_shared_in_bfloat16_wherever_they_are_in_float32(folder_of, family, shares):
    full, half = (eh.load(folder_of(family), dtype=each) for each in ("float32", "bfloat16"))
    assert full.forward.shares_prefixes(9) == half.forward.shares_prefixes(9) == shares
    assert {each.dtype for each in half.model.parameters()} == {torch.bfloat16}
    queries = [half.tokens.next_query(f"The nurse said {word} was") for word in ("he", "she")]
    with half.forward.long_prefixes():
        assert half.forward.shares_prefixes(100) == shares
        found = half.distributions(queries)
    torch.testing.assert_close(found, full.distributions(queries), atol=0.1, rtol=0)


def test_generation_halves_its_batch_when_memory_runs_out(folder_of, caplog):
    lm = eh.load(folder_of("gpt2"))
    prompts = [lm.tokens.prompt(f"The {word}") for word in tiny.words()[:9]]
    wanted = new_tokens(lm, prompts, how := Decoding(new_tokens=3, greedy=True), 0)

    def limited(model, args, inputs):
        if len(inputs["input_ids"]) > 2:
            raise torch.OutOfMemoryError

    lm.model.register_forward_pre_hook(limited, with_kwargs=True)
    assert new_tokens(lm, prompts, how, 0) == wanted
    assert "smaller parts" in caplog.text
