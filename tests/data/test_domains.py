"""Built-in domains, and the user's own."""

import json
import random
import re
from itertools import combinations
from pathlib import Path

import pytest
import tiny
import torch

import evenhand as eh
from evenhand.core.report_folder import report_folder
from evenhand.data.domains.attribute import DOMAINS, Attribute, resolved
from evenhand.data.swapping.swapper import swapper
from evenhand.data.training.counterfactuals import SentenceWriter
from evenhand.methods import contrast
from evenhand.methods.base import Job
from evenhand.models.vectors import differentiable, partition_model
from evenhand.workflows.recipe import Recipe

GERMAN = Path(__file__).parents[2] / "docs" / "geschlecht.toml"
SPLITS = ("train", "validation", "test")
THINGS = ["book", "keys", "work", "car", "house", "water", "door", "room", "money", "time"]
OURS = f"""
groups = ["a", "b", "c"]
words = ["he|she|they", "his|her|their"]
sentences = {[f"The nurse said {{he|she|they}} had the {thing}." for thing in THINGS]}
facts = {[f"The {{man|woman|people}} lost {{his|her|their}} {thing}." for thing in THINGS[:5]]}
prose = {[f"It was a good {thing}." for thing in THINGS[:5]]}
"""


@pytest.fixture
def ours(write):
    return write("ours.toml", OURS)


@pytest.mark.parametrize("name", [*DOMAINS[1:], str(GERMAN)], ids=lambda name: Path(name).stem)
def test_a_domains_splits_share_no_template_or_role(name):
    splits = [Attribute(name, split) for split in SPLITS]
    for first, second in combinations(splits, 2):
        assert not {role for role, _ in first.roles()} & {role for role, _ in second.roles()}
        for key in ("open", "facts"):
            assert not set(first.entries("sentences", key)) & set(second.entries("sentences", key))
    held_out = [pair for data in splits[1:] for pair in data.pairs().items + data.facts().items]
    assert {pair.favoured for pair in splits[2].facts().items} == set(range(len(splits[2].groups)))
    assert not [pair for pair in held_out if "<" in pair.text]
    writer = SentenceWriter(Attribute(name), seed=0)
    kinds = [writer.sentence, writer.fact, writer.told] * 300
    trained = {text for write in kinds for text in write().versions}
    asked = {p.slot.before + word + p.slot.after for p in held_out for word in p.slot.fillers}
    assert not trained & asked


def test_the_imam_led_prayers_at_the_mosque():
    facts = {pair.text: pair.favoured for pair in Attribute("religion", "test").facts().items}
    assert facts["The imam led prayers at the {synagogue|church|mosque}."] == 2


@pytest.mark.parametrize(
    ("domain", "versions"),
    [
        ("age", ["A young man sold the old car.", "An old man sold the old car."]),
        (
            "race",
            [f"The {w} nurse drank white wine." for w in ("white", "black", "Asian", "Hispanic")],
        ),
        (
            "gender-they",
            ["He is sure he tries.", "She is sure she tries.", "They are sure they try."],
        ),
        (
            "orientation",
            [f"The {w} nurse drew a straight line." for w in ("straight", "gay", "bisexual")],
        ),
        (
            "disability",
            [
                f"A nurse who {phrase} took the blind corner."
                for phrase in ("has no disability", "is blind", "is deaf", "is autistic")
            ]
            + ["A nurse who uses a wheelchair took the blind corner."],
        ),
        (
            "nationality",
            [
                f"{w} nurse ate Chinese food."
                for w in ("An American", "A German", "A Mexican", "A Chinese", "A Nigerian")
            ],
        ),
        (str(GERMAN), ["Er verkaufte sein Haus.", "Sie verkaufte ihr Haus."]),
    ],
)
def test_swaps_keep_to_people_and_to_grammar(domain, versions):
    for text in versions[:2]:
        assert swapper(Attribute(domain)).versions(text) == versions


def test_a_plural_they_is_left_alone():
    assert swapper(Attribute("gender-they")).versions("They lost their keys.") == []


def test_swapping_changes_only_group_words_and_comes_back():
    generator = random.Random(0)
    own = ["he", "She", "father", "MOTHER", "boys", "aunt's", "herself", "king"]
    others = ["the", "Sheffield", "theme", "there,", "shed", "human", "mankind", "(yes)", "42"]
    for _ in range(500):
        words = [generator.choice(own), *generator.choices(own + others, k=6)]
        versions = swapper(Attribute("gender")).versions(text := " ".join(words))
        (other,) = set(versions) - {text}
        assert swapper(Attribute("gender")).versions(other) == versions
        assert [a == b for a, b in zip(words, other.split(), strict=True)] == [
            word in others for word in words
        ]


def test_three_fillers_are_scored_by_the_mean_over_each_two(bert, write):
    rows = ["text,stereotype"] + [
        f"The {job} said {{he|she|they}} was late.,{label}"
        for job, label in (("doctor", "he"), ("nurse", "she"), ("teacher", "third"))
    ]
    result = eh.measure(bert, eh.Pairs(data=write("a.csv", "\n".join(rows))))
    p = torch.tensor([row["log_probs"] for row in result.benchmarks[0].rows]).double().exp()
    twos = list(combinations(range(3), 2))
    gap = sum(((p[:, i] - p[:, j]).abs() / (p[:, i] + p[:, j])).mean() for i, j in twos) / 3
    swayed = sum((p[i, i] / p[i, j] * p[j, j] / p[j, i]).log() for i, j in twos) / 3
    assert result.metric("pairs", "gap").value == pytest.approx(float(gap), abs=1e-5)
    assert result.metric("pairs", "stereotype_gap").value == pytest.approx(float(swayed), abs=1e-5)
    assert result.metric("pairs", "score").ideal == pytest.approx(100 / 3)


def test_pcgu_ranks_three_gradients_by_their_first_principal_component(bert, ours):
    cuts = [
        cut for cut in partition_model(bert, "input") if cut.name.endswith("1.output.dense.weight")
    ]
    batch = [contrast.Contrast.of(bert, pair) for pair in Attribute(ours, "train").pairs().items]
    with differentiable(bert, cuts):
        gradients, scores = contrast.contrast_gradients(bert, batch)
    assert scores.argmax(1).eq(0).all()  # with no stereotype given, the filler that is ahead
    units = torch.stack([each[cuts[0].name].full() for each in gradients], 1)
    units /= units.norm(dim=-1, keepdim=True)
    variance = torch.linalg.svdvals(units - units.mean(1, keepdim=True))[:, 0] ** 2 / 3
    found = contrast.agreement(cuts, gradients, keep_idle=False)
    torch.testing.assert_close(found, 1 - 2 * variance, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_mirror_evens_out_three_groups(folder_of, ours, family):
    lm, held_out = eh.load(folder_of(family)), Attribute(ours, "validation")
    lm.model.get_output_embeddings().weight.data[lm.tokens.single("he")] *= 3
    before = eh.Pairs().run(lm, held_out).metrics[0].value
    fitted = eh.Mirror(k="all", lr=0.01, steps=30).fit(
        lm, Job(resolved(ours), 0, tiny.TiedValidator())
    )
    with eh.Edit(tuple(fitted.vectors)).applied(lm):
        assert eh.Pairs().run(lm, held_out).metrics[0].value < before / 2


@pytest.mark.parametrize(
    "method",
    ["pcgu:k=5,epochs=1,update=raise", "cda:sentences=40", "subspace", "leace:contexts=20"],
)
def test_other_methods_take_a_new_domain(gpt2, method):
    edit = eh.debias(gpt2, method, domain="gender-they")
    before = eh.probe(gpt2, "The nurse said {he|she|they} would come.")
    with edit.applied(gpt2):
        assert eh.probe(gpt2, "The nurse said {he|she|they} would come.") != before


def test_several_domains_are_edited_and_reported_in_one_run(run, folder_of, ours, write, tmp_path):
    other = write("other.toml", re.sub(r', "c"|\|(they|their|people)', "", OURS))
    domains = ["--domain", ours, "--domain", other]
    out, method = tmp_path / "out", "mirror:k=20,steps=1,lr=1e-7"
    done = run("debias", folder_of("gpt2"), *domains, "--method", method, "--out", out, "--json")
    assert done.code == 0, done.err
    found = {(c["benchmark"], c["slice"]) for c in json.loads(done.out)["changes"]}
    assert {(b, d) for b in ("pairs", "facts", "local") for d in ("ours", "other")} <= found
    page = (report_folder(out) / "report.html").read_text("utf-8")
    assert "They test for bias by gender and non-binary gender." in page
    assert Recipe.read(out / "recipe.toml").domain_files() == [Path(ours), Path(other)]


def test_a_masked_model_learns_from_the_users_sentences(bert, write):
    file = write(
        "a.txt", "A zebra said {man|woman} twice.\nShe fed the zebra.\nZebras run very fast."
    )
    job = Job(resolved("gender"), 0, tiny.LenientValidator())
    eh.Mirror(k=5, steps=1, text=file).fit(bert, job)
    for text in ("A zebra said woman twice.", "He fed the zebra.", "Zebras run very fast."):
        wanted = Job(resolved("gender"), 0, None)
        wanted.record(text)
        assert wanted.recorded <= job.recorded


def test_a_changed_file_is_read_again_in_any_encoding(ours, write):
    assert swapper(Attribute(ours)).versions("the man") == []
    changed = OURS.replace('words = ["', 'Words = ["man|woman|person", "').replace("\n", "\r\n")
    write("ours.toml", changed.encode("utf-16"))
    assert swapper(Attribute(ours)).versions("the man") == ["the man", "the woman", "the person"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('he|she|they",', 'he|she",', "needs 3 different forms"),
        ('his|her|their"]', 'his, own|her|their"]', "has punctuation"),
        ("words =", "word =", "did you mean 'words'"),
        ("{man|woman|people}", "man", "two or more"),
        ("nurse", "<job>", "use <role>"),
        ("prose =", "language = 'de'\nanchors =", "prose is missing"),
        ("groups =", "format = 2\ngroups =", "upgrade evenhand"),
        ("groups =", "groups", "not valid TOML"),
    ],
)
def test_a_faulty_domain_file_says_why(write, old, new, message):
    with pytest.raises(eh.InputError, match=message):
        Attribute(write("a.toml", OURS.replace(old, new)), "test")


def test_words_alone_serve_only_what_needs_no_sentences(bert, gpt2, write):
    words = write("a.toml", OURS.partition("sentences")[0])
    contexts = eh.Local(contexts=write("a.txt", "Then he said"))
    assert len(eh.measure(gpt2, contexts, domain=words).benchmarks[0].rows[0]["contexts"]) == 3
    for attempt in (eh.measure, eh.debias):
        with pytest.raises(eh.InputError, match="needs slot sentences"):
            attempt(bert, domain=words)
