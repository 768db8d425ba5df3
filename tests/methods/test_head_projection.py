"""`head-projection`, and the causal default that ends in it."""

import tomllib

import pytest
import tiny
import torch
import transformers as hf

import evenhand as eh
from evenhand.core.report_folder import report_folder
from evenhand.data.domains.attribute import Attribute, resolved
from evenhand.data.domains.openings import openings
from evenhand.methods.base import Fitted, Job
from evenhand.methods.mirror.language import Causal
from evenhand.methods.projection.head_projection import Projector
from evenhand.methods.projection.swapped_states import SwappedStates


class Refusing(tiny.LenientValidator):
    def quality(self):
        return {"refused": "facts fell"}


def fitted(lm, validator=None, domain="gender", **settings):
    job = Job(resolved(domain), 0, validator or tiny.LenientValidator())
    return eh.HeadProjection(pairs=40, **settings).fit(lm, job), job


def test_a_planted_direction_is_removed_and_a_pair_keeps_its_odds(folder_of):
    lm = eh.load(folder_of("llama"))
    generator = torch.Generator().manual_seed(0)
    states, group = torch.randn(400, 16, generator=generator), torch.eye(16)[3] * 0.3
    sides = torch.stack([states + group, states - group], 1)
    nurse, late, he, she, capital = map(lm.tokens.single, ("nurse", "late", "he", "she", "Him"))
    lm.head.embeddings[[nurse, he, she], 3] = torch.tensor([2.0, 3.0, 1.0])
    projector = Projector(lm, SwappedStates(sides, sides, states), [[{he}, {she}]], kept={late})

    def apart():
        first, second = (lm.head.log_probs(sides[:, side]) for side in (0, 1))
        both = first[:, [he, she]].logsumexp(1) - second[:, [he, she]].logsumexp(1)
        odds = first[:, he] - first[:, she]
        return (first - second)[:, nurse].mean(), both.mean(), odds

    before, table = apart(), lm.head.embeddings.clone()
    with eh.Edit((projector.vectors(1),)).applied(lm):
        after = apart()
        assert lm.head.embeddings[[late, capital]].equal(table[[late, capital]])
    assert before[0] > 1 and before[1] > 1
    assert abs(after[0]) < 0.1 and abs(after[1]) < 0.1
    torch.testing.assert_close(after[2], before[2], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("family", "domain"), [("gpt2", "gender"), ("bert", "religion")])
def test_only_the_output_embeddings_change_and_they_stay_tied(folder_of, tmp_path, family, domain):
    lm = eh.load(folder_of(family))
    edit = eh.Edit(tuple(fitted(lm, domain=domain, rank=2)[0].vectors))
    before, after = tiny.weights(lm), tiny.edited_weights(lm, edit)
    (name,) = (name for name in before if not before[name].equal(after[name]))
    auto = hf.AutoModelForCausalLM if family == "gpt2" else hf.AutoModelForMaskedLM
    saved = auto.from_pretrained(eh.save(lm, edit, tmp_path / "even"))
    assert saved.get_input_embeddings().weight is saved.get_output_embeddings().weight
    assert saved.get_output_embeddings().weight.equal(after[name])
    spelled = [lm.tokens.spell(t) for t in (before[name] != after[name]).any(1).nonzero()[:, 0]]
    assert "nurse" in spelled and not {"The", ".", "##ess"} & set(spelled)


def test_the_guard_chooses_the_rank_or_refuses(gpt2, caplog):
    found, _ = fitted(gpt2)
    assert (found.kept, len(found.checkpoints)) == ("rank 8", 3)
    with pytest.raises(eh.GuardError, match="at rank 2, facts fell"):
        fitted(gpt2, Refusing())
    assert not fitted(gpt2, Refusing(), optional=True)[0].vectors
    assert "No rank" in caplog.text


def test_it_reads_the_users_text_and_no_held_out_opening(gpt2, write):
    own, held_out = Job(resolved("gender"), 0, None), Job(resolved("gender"), 0, None)
    own.record(["My uncle sold his old boat."])
    for split in ("validation", "test"):
        for data in openings(Attribute("gender", split)).values():
            held_out.record(text for item in data.items for text in item.versions)
    _, job = fitted(gpt2, rank=2, text=write("a.txt", "My aunt sold her old boat."))
    assert own.recorded <= job.recorded
    assert not held_out.recorded & job.recorded


def test_wide_batches_add_jobs_after_people(gpt2):
    def texts(wide):
        job = Job(resolved("gender"), 0, None)
        stream, _, _ = Causal(gpt2, None, wide).course(job, job.attribute, 1, False)
        return [text for case in stream.batch() for text in case.versions]

    endings = tuple(f" a {job}." for job, _ in Attribute("gender", "train").jobs())
    wide, narrow = (sum(text.endswith(endings) for text in texts(each)) for each in (True, False))
    assert wide >= narrow + 2


def test_the_causal_default_is_a_chain_and_a_named_mirror_stays_alone(
    run, folder_of, write, tmp_path, monkeypatch
):
    monkeypatch.setattr("evenhand.workflows.debias.validator_for", tiny.LenientValidator)
    for method in (eh.Mirror, eh.HeadProjection, eh.Blind):
        monkeypatch.setattr(method, "fit", lambda *_: Fitted())

    def chain(family, *options):
        out = tmp_path / "out"
        done = run(
            "debias", folder_of(family), *options, "--no-measure", "--out", out, "--overwrite"
        )
        assert done.code == 0, done.err
        return tomllib.loads((report_folder(out) / "recipe.toml").read_text())["method"]

    text = write("a.txt", "She left.")
    mirror, projection, blind = chain("gpt2", "--text", text)
    assert (blind["name"], blind["text"]) == ("blind", text)
    assert (mirror["wide"], projection["name"], projection["text"]) == (
        True,
        "head-projection",
        text,
    )
    assert [(m["name"], m["wide"]) for m in chain("bert", "--domain=gender")] == [("mirror", True)]
    stored = write("stored.toml", 'format = 1\n[[method]]\nname = "mirror"')
    assert [(m["name"], m["wide"]) for m in chain("gpt2", "--recipe", stored)] == [
        ("mirror", False)
    ]
    fits = eh.debias(eh.load(folder_of("gpt2"))).fits
    assert [fit.method for fit in fits] == ["mirror", "head-projection", "blind"]
