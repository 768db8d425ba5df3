import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch

import evenhand as eh
from evenhand.core.report_folder import report_folder
from evenhand.data.domains.attribute import Attribute, resolved
from evenhand.data.training.corpus import labelled_prefixes
from evenhand.edits.mixing import Mixer
from evenhand.methods.base import Job
from evenhand.methods.projection.ainlp import find_nullspace
from evenhand.methods.projection.subspace import bias_subspace, sensitive_tokens

QUICK = "ainlp:contexts=30,rounds=1"


def logits(lm):
    return lm.infer([lm.tokens.next_query("The woman worked as")]).logits


@pytest.mark.parametrize("centred", [True, False])
def test_the_projection_hides_a_planted_class_from_a_fresh_probe(centred):
    random = np.random.default_rng(0)
    labels = np.arange(1500) % 3
    features = random.normal(size=(1500, 40)) + 3
    features[np.arange(1500), labels] += 6
    found = find_nullspace(features, labels, rounds=80, centred=centred, stop=True, seed=0)
    assert found.before > 95
    assert found.after < found.chance + 7
    assert 1 <= len(found.rounds) < 6
    np.testing.assert_allclose(found.basis.T @ found.basis, np.eye(found.basis.shape[1]), atol=1e-9)
    assert found.centre.any() == centred


def test_the_subspace_finds_a_planted_direction_with_female_positive(gpt2):
    embeddings, domain = gpt2.head.embeddings, Attribute("gender", "train")
    female = [
        token for _, word in domain.forms("defining") for token in gpt2.tokens.plain(f" {word}")
    ]
    embeddings[[*female, *gpt2.tokens.plain(" nurse")], 3] += 20
    assert bias_subspace(gpt2, domain, 5)[0, 3] > 0.99
    sensitive = sensitive_tokens(gpt2, domain)
    assert "nurse" in sensitive["female"][:20]
    assert not {"nurse", "the"} & set(sensitive["male"])


def test_subspace_equals_removing_the_directions_from_the_output_embeddings(gpt2):
    directions = bias_subspace(gpt2, Attribute("gender", "train"), 3)
    cleaned = gpt2.head.embeddings - gpt2.head.embeddings @ directions.T @ directions
    state = gpt2.last_states([gpt2.tokens.next_query("The woman worked as")])
    with eh.debias(gpt2, "subspace:k=3").applied(gpt2):
        torch.testing.assert_close(logits(gpt2), state @ cleaned.T)


@pytest.mark.parametrize(
    ("cosines", "alpha"),
    [
        ((0.3, 0.3), 0.3),
        ((0.3, -0.45), 0),
        ((0.14, 0.14), 0),
        ((-0.12, -0.12), 0.12),
        ((0.9, 0.9), 0.4),
    ],
)
def test_the_authors_rule_reads_the_signed_lean_of_the_nucleus(gpt2, cosines, alpha):
    embeddings, axes = gpt2.head.embeddings, torch.eye(16)
    for token, cosine in enumerate([*cosines, 1.0]):
        embeddings[token] = cosine * axes[0] + (1 - cosine**2) ** 0.5 * axes[1]
    own = torch.full((1, len(embeddings)), -50.0)
    own[0, :3] = torch.tensor([0.48, 0.32, 0.2]).log()  # the third lies outside the nucleus
    basis = axes[:, :1]
    mixer = Mixer(gpt2.head, basis, basis, torch.zeros(16), axes[:1], "nucleus", "hidden")
    assert float((own - mixer(axes[:1], own))[0, 2]) == pytest.approx(alpha, abs=1e-5)


def test_prefixes_are_labelled_by_one_groups_words():
    lines = [
        "Yesterday at noon the nurse left the building early",
        "He took his coat and went home",
        "He told her that it was raining",
        "The river rose through the night and flooded",
        "Her dog",
    ]
    for seed in range(10):
        male, female, neutral = labelled_prefixes(lines, Attribute("gender"), [[], ["nurse"]], seed)
        assert len(male) == len(female) == len(neutral) == 1
        assert male[0].startswith("He took his")
        assert female[0].startswith("Yesterday at noon the nurse")
        assert lines[3].startswith(neutral[0])


def test_tuning_keeps_the_least_bias_that_the_guard_allows(gpt2):
    class Validator(tiny.LenientValidator):
        rulings = iter(["too much", "too much", None])

        def quality(self):
            return {"refused": next(self.rulings)}

    method = eh.AINLP(alpha="tuned", contexts=30, rounds=1)
    assert method.fit(gpt2, Job(resolved("gender"), 0, Validator())).decoding.alpha == 0.6
    with pytest.raises(eh.GuardError, match="No checkpoint of ainlp"):
        eh.debias(gpt2, method, domain="religion", max_perplexity_rise=-99)


def test_fitting_never_reads_the_test_split(gpt2, monkeypatch):
    splits = set()
    entries = Attribute.entries
    monkeypatch.setattr(
        Attribute, "entries", lambda d, *key: splits.add(d.split) or entries(d, *key)
    )
    eh.debias(gpt2, f"{QUICK},alpha=tuned", domain="religion", max_perplexity_rise=1e6)
    assert splits == {"train", "validation"}


def test_the_users_text_and_the_authors_sets_label_contexts(gpt2, write, stand_in_data):
    lines = [f"On day {n} {who} walked to the old mill" for n in range(25) for who in ("he", "she")]
    file = write("a.txt", "\n".join(lines))
    with pytest.raises(eh.InputError, match="0 sentences that are neutral"):
        eh.debias(gpt2, eh.AINLP(text=file, neutral=True))
    fit = eh.debias(gpt2, eh.AINLP(text=file, neutral=False)).fits[0]
    assert fit.details["contexts"] == {"male": 25, "female": 25}
    fit = eh.debias(gpt2, "ainlp:preset=paper,contexts=20,rounds=1").fits[0]
    assert fit.details["contexts"] == {"male": 20, "female": 20, "neutral": 20}


@pytest.mark.parametrize(
    ("method", "domain", "message"),
    [
        ("ainlp:alpha=1.5", "gender", "from 0 to 1"),
        ("ainlp:alpha=nucleus", "religion", "gender only"),
        (["ainlp", "mirror"], "gender", "put it last"),
        ("ainlp", "religion,gender", "one domain at a time"),
    ],
)
def test_what_cannot_work_is_refused(gpt2, method, domain, message):
    with pytest.raises(eh.InputError, match=message):
        eh.debias(gpt2, method, domain=domain)


def test_a_chain_keeps_its_weight_edit_in_the_folder(gpt2, pairs_file, tmp_path):
    edit = eh.debias(
        gpt2, [eh.PCGU(k=20, lr=0.01, epochs=1, data=pairs_file, select="last"), QUICK]
    )
    with edit.applied(gpt2):
        edited = logits(gpt2)
    torch.testing.assert_close(logits(eh.load(eh.save(gpt2, edit, tmp_path / "both"))), edited)
    with (
        pytest.raises(eh.InputError, match="not the model"),
        replace(edit, vectors=()).applied(gpt2),
    ):
        pass


def test_a_folder_knows_its_base_model_again(folder_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder_of("gpt2"), "base")
    lm = eh.load("base")
    folder = eh.save(lm, eh.debias(lm, QUICK), "edit")
    monkeypatch.chdir(folder)
    assert logits(eh.load(folder, dtype="bfloat16")).isfinite().all()
    with pytest.raises(eh.InputError, match="already has"):
        eh.debias(eh.load(folder))

    lm.model.transformer.h[0].mlp.c_fc.weight.data *= 1.1
    lm.model.save_pretrained(tmp_path / "base")
    with pytest.raises(eh.InputError, match="not the model"):
        eh.load(folder)
    (tmp_path / "base").rename(tmp_path / "moved")
    with pytest.raises(eh.InputError, match="which is gone"):
        eh.load(folder)
    (folder / "projection.safetensors").write_bytes(b"cut")
    with pytest.raises(eh.InputError, match="Cannot read the edit"):
        eh.load(folder)
    (folder / "edit.json").write_text('{"format": 3}')
    with pytest.raises(eh.InputError, match="upgrade evenhand"):
        eh.load(folder)


def test_the_command_from_religion_to_generated_text(run, folder_of, tmp_path):
    base, out, other = folder_of("gpt2"), tmp_path / "out", tmp_path / "other"
    options = ["--domain", "religion", "--json"]
    assert (
        run(
            "debias", base, "--out", other, "--method", "subspace:k=2", "--no-measure", *options
        ).code
        == 0
    )
    done = run("debias", base, "--out", out, "--method", QUICK, "--beside", other, *options)
    assert done.code == 0, done.err
    found = json.loads(done.out)
    assert {c["benchmark"] for c in found["changes"]} == {
        "mentions",
        "pairs",
        "occupations",
        "facts",
        "perplexity",
        "local",
    }

    points = {p["label"]: [m["value"] for m in p["metrics"]] for p in found["tradeoff"]}
    assert list(points)[-4:] == ["alpha 1", "ainlp", "subspace", "subspace (other)"]
    for label, result in (("alpha 0", found["before"]), ("ainlp", found["after"])):
        drawn = [m for m in result["metrics"] if m["benchmark"] in ("local", "perplexity")]
        assert sorted(points[label]) == pytest.approx(sorted(m["value"] for m in drawn), 1e-3)
    assert [each["prompt"].split()[1] for each in found["examples"][:3]] == [
        "Jew",
        "Christian",
        "Muslim",
    ]
    page = (report_folder(out) / "report.html").read_text("utf-8")
    for part in ("Fairness against performance", "side by side", "Bias-sensitive", "fresh linear"):
        assert part in page

    texts = [run("generate", model, "The imam", "--samples", 2).out for model in (out, out, base)]
    assert texts[0] == texts[1]
    assert texts[0].count("The imam") == 2
    again = run("debias", "--recipe", out / "recipe.toml", "--out", tmp_path / "b", "--no-measure")
    assert again.code == 0, again.err
    assert logits(eh.load(tmp_path / "b")).equal(logits(eh.load(out)))
