"""A causal model's inputs run as one prefix tree, and give what each gives alone."""

from random import Random

import pytest
import tiny
import torch

import evenhand as eh
from evenhand.models.engine.recompute import recomputed
from evenhand.models.tokens import Query
from evenhand.models.vectors import lower_layers


def branching(seed):
    """Some are equal, some begin others, and together they fill several stretches."""
    random, found = Random(seed), [(5,), (5,)]
    for _ in range(40):
        stem = random.choice(found)[: random.randint(0, 40)]
        found.append(stem + tuple(random.choices(range(5, 90), k=random.randint(not stem, 25))))
    return [Query(ids, tuple({0, len(ids) - 1})) for ids in found]


def passes(lm, run):
    outputs = run()
    logits = torch.cat([each.logits for each in outputs])
    states = torch.cat([states for each in outputs for states in each.states])
    table = lm.model.get_input_embeddings().weight
    return logits, states, torch.autograd.grad(logits.sin().mean(), table)


def shapes_seen(lm):
    seen = []
    lm.model.get_input_embeddings().register_forward_hook(lambda _, a, b: seen.append(a[0].shape))
    return seen


@pytest.mark.parametrize("checkpointed", [False, True])
@pytest.mark.parametrize(("seed", "family"), list(enumerate(["llama", "qwen2", "gpt2"])))
def test_each_distinct_token_runs_once_with_the_plain_outputs_and_gradients(
    seed, family, checkpointed
):
    lm, queries = eh.LM(*tiny.causal(family)), branching(seed)
    lm.model.eval()
    plain = passes(lm, lambda: [lm.forward._call([each], True) for each in queries])
    with lm.forward.long_prefixes(), recomputed(lower_layers(lm, checkpointed)):
        seen = shapes_seen(lm)
        found = passes(lm, lambda: [lm.forward(queries, states=True)])
    torch.testing.assert_close(found, plain, atol=1e-4, rtol=1e-4)
    prefixes = {each.ids[:end] for each in queries for end in range(1, len(each.ids) + 1)}
    assert seen == [(1, len(prefixes))]
    assert len(prefixes) > 300


def test_a_model_that_reads_its_mask_itself_keeps_to_rows():
    model, tokenizer = tiny.causal("llama")
    model.set_attn_implementation("eager")
    lm, queries = eh.LM(model.eval(), tokenizer), branching(0)
    with torch.no_grad(), lm.forward.long_prefixes():
        plain = torch.cat([lm.forward._call([each]).logits for each in queries])
        seen = shapes_seen(lm)
        torch.testing.assert_close(lm.forward(queries).logits, plain, atol=1e-4, rtol=1e-4)
    ((rows, _),) = seen
    assert 1 < rows < len(queries) / 4
