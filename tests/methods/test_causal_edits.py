"""`mirror` and `pcgu` on causal models."""

import tiny
import torch

import evenhand as eh
from evenhand.core.slots import Slot
from evenhand.data.domains.attribute import Attribute, held_out_words, resolved
from evenhand.data.items import Case, Pair
from evenhand.methods.base import Job
from evenhand.methods.contrast import Contrast, contrast_gradients
from evenhand.methods.distil.causal import NextTokens
from evenhand.methods.mirror import self_written as mirror_text
from evenhand.methods.mirror.language import Causal
from evenhand.models.swap import VocabularySwap


def batch_of(lm, role, *texts):
    swap = VocabularySwap(lm, [("he", "she", "they")[: len(texts)]])
    return NextTokens(lm, swap, 0, other_senses=False).lay_out([Case(texts, role=role)])


def text_of(lm, ids):
    return lm.tokenizer.decode(ids, skip_special_tokens=True)


def read_so_far(lm, batch):
    return [text_of(lm, q.ids[: at + 1]) for q in batch.inputs for at in q.positions]


def test_twins_of_unequal_length_line_up_after_the_word_that_differs(gpt2):
    batch = batch_of(gpt2, "fact", "The man said he was late.", "The stewardess said she was late.")
    rows = read_so_far(gpt2, batch)
    mirror = {text: rows[other] for text, (other,) in zip(rows, batch.images, strict=True)}
    assert len({len(query.ids) for query in batch.inputs}) == 2
    assert mirror["The"] == "The"
    assert mirror["The man said"] == "The stewardess said"
    assert mirror["The stewardess said she was"] == "The man said he was"
    assert [rows[fork.row] for fork in batch.stated_slots] == ["The man said"]
    assert not batch.open_slots


def test_only_the_first_slot_of_an_open_sentence_is_open(gpt2):
    batch = batch_of(gpt2, "open", "The nurse said he lost his", "The nurse said she lost her")
    rows = read_so_far(gpt2, batch)
    assert [rows[fork.row] for fork in batch.open_slots] == ["The nurse said"]
    assert [rows[fork.row] for fork in batch.stated_slots] == ["The nurse said he lost"]


def test_after_a_name_that_the_swap_does_not_know_the_original_is_the_target(gpt2):
    text = "The nurse and Xanthippe said"
    batch = batch_of(gpt2, "hold", text, text)
    held = [read_so_far(gpt2, batch)[row] for row in batch.held_rows]
    assert text in held
    assert "The nurse and" not in held


def test_self_written_text_is_kept_clear_of_held_out_words(gpt2, monkeypatch):
    (job, _), *_ = Attribute("gender", "test").jobs()
    endings = [f" the {job}s left", " nobody left"]
    monkeypatch.setattr(mirror_text, "continuations", lambda *_: endings)
    (kept,) = mirror_text.self_written(gpt2, Attribute("gender"), set(), count=2, seed=0)
    assert kept.text.endswith("nobody left")
    assert held_out_words(Attribute("gender")).search(endings[0])


def test_the_users_text_is_trained_on_with_its_swap(gpt2, own):
    file = own("own.txt", "I gave her her book today. The work was late.\n")
    job = Job(resolved("gender"), 0, None)
    stream, _, _ = Causal(gpt2, file, wide=False).course(job, job.attribute, 1, traits=False)
    texts = {text for case in stream.batch() for text in case.versions}
    assert {"I gave her her book today.", "I gave him his book today."} <= texts
    assert "The work was late." in texts


def test_three_versions_line_up_in_a_ring(gpt2):
    batch = batch_of(gpt2, "open", *(f"The nurse said {w} would" for w in ("he", "she", "they")))
    rows = read_so_far(gpt2, batch)
    images = {rows[row]: [rows[n] for n in others] for row, others in enumerate(batch.images)}
    assert images["The nurse"] == ["The nurse"] * 2
    assert images["The nurse said she"] == ["The nurse said they", "The nurse said he"]
    assert [rows[fork.row] for fork in batch.open_slots] == ["The nurse said"] * 3


def test_mirror_closes_a_planted_gap(gpt2):
    male = [gpt2.tokens.plain(word)[-1] for word in ("a he", "a his", "a him", "He", "His")]
    norm, table = gpt2.model.transformer.ln_f, gpt2.model.get_output_embeddings().weight.data
    norm.weight.data[0], norm.bias.data[0], table[:, 0] = 0, 10, 0
    table[male, 0] = 0.6  # 6 in their logits, and little as an input
    held_out = Attribute("gender", "validation")
    before = eh.Pairs().run(gpt2, held_out).metrics[1]
    fitted = eh.Mirror(k="all", lr=0.01, steps=30).fit(
        gpt2, Job(resolved("gender"), 0, tiny.TiedValidator())
    )
    with eh.Edit(tuple(fitted.vectors)).applied(gpt2):
        after = eh.Pairs().run(gpt2, held_out).metrics[1]
    assert before.name == "skew"
    assert before.value > 2
    assert abs(after.value) < before.value / 2


def test_pcgu_contrasts_the_sentence_from_its_slot_on(gpt2):
    pair = Pair(Slot.parse("The nurse said {he|she} was late."), "item", "nurse", favoured=1)
    with torch.enable_grad():
        gpt2.model.requires_grad_(True)
        (first, _), scores = contrast_gradients(gpt2, [Contrast.of(gpt2, pair)])
        ids = torch.tensor(gpt2.tokens.sentence("The nurse said she was late.").ids)
        start = len(gpt2.tokens.sentence("The nurse said").ids)
        log_probs = gpt2.model(ids[None]).logits[0, :-1].log_softmax(-1)
        expected = log_probs.gather(1, ids[1:, None])[start - 1 :].sum()
        name = "transformer.h.0.mlp.c_fc.weight"
        (gradient,) = torch.autograd.grad(expected, gpt2.model.get_parameter(name))
    torch.testing.assert_close(scores[0, 0], expected.detach())
    torch.testing.assert_close(first[name].full(), gradient, atol=1e-4, rtol=1e-4)
