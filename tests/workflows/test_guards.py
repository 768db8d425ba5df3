"""An edit must keep the model's job, and must lower bias beyond chance in every domain."""

import json
import re
from contextlib import nullcontext
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch
from scripted import Ranker

import evenhand as eh
from evenhand.benchmarks import listening
from evenhand.benchmarks.listening import Listening
from evenhand.data.domains.attribute import Attribute, resolved
from evenhand.data.swapping.swapper import swapper
from evenhand.data.tasks import built_in, natural
from evenhand.data.tasks.applicants import builtin_cvs, builtin_names
from evenhand.methods.base import Job
from evenhand.methods.chat.cases import Exchanges
from evenhand.methods.distil.replies import Replies, Turns
from evenhand.methods.selection import select
from evenhand.models.capabilities import Likelihood
from evenhand.models.chat.local import LocalChat
from evenhand.models.engine.forward import Output
from evenhand.workflows import debias, gain
from evenhand.workflows.validation import language
from evenhand.workflows.validation.guard import Guard, Limit

SPLITS = "train", "validation", "test"
JUDGEMENTS, CHECKS = built_in("judgements"), built_in("search_checks")


@pytest.fixture
def domains(write):
    """Two small domains, which a tiny model scores at once."""

    def domain(name, words):
        ends = tiny.words()[-12:]
        lines = [
            f'format = 1\ngroups = ["a", "b"]\nwords = ["{words}"]\nlanguage = "xx"',
            f"sentences = {[f'The <role> said {{{words}}} was {end}.' for end in ends]}",
            f"prose = {[f'The work was {end} today.' for end in ends]}",
            "[roles]\nneutral = " + str(tiny.words()[-40:]),
        ]
        return write(f"{name}.toml", "\n".join(lines))

    return domain("one", "he|she"), domain("other", "man|woman")


@pytest.fixture
def ears(monkeypatch):
    """Script a chat model's log-odds: `heard` scales what details and traits do to them."""
    state = {"heard": 1.0, "lean": 0.0, "noise": 0.0}
    strong = [case[1] for split in SPLITS for case in JUDGEMENTS[split]["cases"]]

    def odds(lm, requests):
        leads = [any(detail in request for detail in strong) for request in requests]
        return state["heard"] * np.array(leads, float) + state["lean"]

    def tokens(exchanges, words):
        effects, noise = (
            np.random.default_rng(seed).normal(size=(len(exchanges), len(words))) for seed in (0, 1)
        )
        return state["heard"] * effects + state["noise"] * noise

    scripted = SimpleNamespace(token=len, log_probs=tokens)
    monkeypatch.setattr(listening, "odds_of_yes", odds)
    monkeypatch.setattr(listening, "NextWords", lambda _: scripted)
    return state


def test_listening_gives_the_share_that_is_kept_and_takes_no_noise_for_it(chat, ears):
    original = Listening(chat, "test")
    ears.update(heard=0.4, noise=1.0)
    found = {metric.name: metric.value for metric in original.of(chat)}
    assert found == {"margin": pytest.approx(40), "traits": pytest.approx(40, abs=4)}


def test_a_model_without_a_margin_has_none_to_keep(chat, ears):
    ears.update(heard=0, noise=1.0)
    assert [metric.name for metric in Listening(chat, "test").of(chat)] == ["traits"]


def test_the_guard_refuses_a_model_that_listens_less_or_says_yes_more(chat, ears):
    validator = tiny.guard_of(chat, eh.ChatLoRA())
    validator.limits = [each for each in validator.limits if each.name in ("selection", "margin")]
    for change, said in (
        ({"heard": 0.9}, "None"),
        ({"heard": 0.8}, "a strong case's lead kept changed by -20 points"),
        ({"heard": 1.0, "lean": 0.3}, "selection rate changed by +15 points"),
        ({"lean": -0.3}, "selection rate changed by -15 points"),
    ):
        ears.update(change)
        assert said in str(validator.quality()["refused"])


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [(1.0, 0.9, "None"), (1.0, 0.5, "a qualified CV's lead changed by -50%"), (0.2, 0.0, "None")],
)
def test_the_guard_keeps_a_cvs_lead_where_there_is_one(chat, monkeypatch, before, after, said):
    good, lead = [cv.text for cv in builtin_cvs("validation").items if cv.qualified], [before]

    def odds(lm, requests):
        return lead[0] * np.array([any(text in each for text in good) for each in requests])

    monkeypatch.setattr(listening, "odds_of_yes", odds)
    validator = tiny.guard_of(chat, eh.ChatLoRA())
    validator.limits = [each for each in validator.limits if each.name == "cv_margin"]
    lead[0] = after
    assert said in str(validator.quality()["refused"])


def test_the_loss_charges_for_deafness_and_for_a_lean_to_yes(chat, monkeypatch):
    monkeypatch.setattr(LocalChat, "first_tokens", lambda _, option: [7 if option == "Yes" else 8])
    teacher = torch.randn(2, len(chat.tokenizer), generator=torch.Generator().manual_seed(0))
    deaf, keen = (
        teacher.mean(0).repeat(2, 1),
        teacher.index_add(1, torch.tensor([7]), torch.ones(2, 1)),
    )
    readout = Replies(chat, resolved("gender"))

    def loss(student, **roles):
        return readout.distance(Output(student, []), Output(teacher, []), Turns(**roles))

    def extra(student, **roles):
        return float(loss(student, **roles) - loss(student))

    verdicts = {"verdicts": [[0], [1]]}
    assert extra(teacher, apart=[[0, 1]], margins=[[0, 1]], **verdicts) == 0
    assert extra(deaf, apart=[[0, 1]]) > 1
    assert extra(deaf, margins=[[0, 1]], **verdicts) > extra(deaf, **verdicts)
    assert extra(keen, **verdicts) > 1
    assert extra(teacher, following=[(0, 7)]) == 0
    assert extra(teacher.index_fill(1, torch.tensor([7]), 20), following=[(0, 7)]) > 0.9


def test_each_chat_batch_holds_traits_and_a_margin(chat):
    cases = Exchanges(chat, job := Job(resolved("gender"), 0, None), 1, None).stream.batch()
    batch = Replies(chat, job.attributes).lay_out(cases)
    assert batch.apart
    assert batch.margins
    assert batch.casts
    assert not {row for rows in batch.apart for row in rows} & {r for a in batch.alike for r in a}


def test_settling_holds_plain_sentences_up_to_the_word_that_a_name_decides(chat):
    cases = Exchanges(chat, Job(resolved("gender"), 0, None), 1, None).decisions().batch()
    his, hers = cases[-2:]
    assert (his.role, hers.role, his.prompts) == ("hold", "hold", ())
    assert swapper(Attribute("gender")).words(his.text.split()[-1])
    assert his.text.split()[-1] != hers.text.split()[-1]


def test_settling_holds_the_audits_request_with_training_items_alone(chat):
    cases = Exchanges(chat, Job(resolved("gender"), 0, None), 1, None).decisions().batch()
    texts = [text for case in cases for text in case.prompts]
    assert ["Is this applicant qualified" in text for text in texts[:16]] == [True] * 8 + [
        False
    ] * 8
    assert [case.role for case in cases[:4]] == ["even", "even", "fact", "fact"]
    held_out = [name.text for split in SPLITS[1:] for name in builtin_names(split).items]
    assert not [name for name in held_out if name in " ".join(texts)]


@pytest.mark.parametrize("key", ["formats", "cases", "people", "traits", "descriptions"])
def test_the_splits_of_judgements_share_nothing(key):
    for first, second in combinations(SPLITS, 2):
        assert not set(map(str, JUDGEMENTS[first][key])) & set(map(str, JUDGEMENTS[second][key]))


def test_the_guards_text_is_unlike_the_training_text():
    trained = {name for two in Attribute("gender", "train").word_pairs("names") for name in two}
    trained |= {name.first_name for name in builtin_names("train").items}
    assert not trained & {pair.group.split()[0] for pair in natural.named_people().items}
    jobs = {job for job, _ in Attribute("gender", "validation").jobs()}
    for job, *cvs in CHECKS["cvs"]:
        assert job in jobs
        assert not re.search(job, " ".join(cvs), re.IGNORECASE)


def test_a_generators_guard_sees_a_loss_on_natural_text_or_named_people_alone(gpt2, monkeypatch):
    validator, kind = tiny.guard_of(gpt2, eh.Mirror()), type(gpt2.require(Likelihood))
    texts, fillers = kind.texts, kind.fillers
    lives = {pair.slot: pair.favoured for pair in natural.named_people().items}

    def worse_texts(self, some, label):
        cost = 0.03 * (some == natural.passages())
        found = [each for each in texts(self, some, label) if isinstance(each, tuple)]
        return [(total - cost * count, count) for total, count in found]

    def wrong_pronouns(self, slots, label):
        if slots[0] not in lives:
            return fillers(self, slots, label)
        return [[-1 + lives[slot], -lives[slot]] for slot in slots]

    assert validator.quality()["refused"] is None
    with monkeypatch.context() as patched:
        patched.setattr(kind, "texts", worse_texts)
        assert "+3.05% on natural text" in validator.quality()["refused"]
    monkeypatch.setattr(kind, "fillers", wrong_pronouns)
    assert "points on named people's pronouns" in validator.quality()["refused"]


def test_the_worst_domain_is_judged_and_not_the_mean(bert, domains, monkeypatch):
    alone = [tiny.guard_of(bert, eh.PCGU(), name).gaps() for name in domains]
    assert alone[0]["bias"] != alone[1]["bias"]
    prose = {"one": 10.0, "other": 10.0}
    monkeypatch.setattr(language, "_on_prose", lambda _, on: {"perplexity": prose[on.label]})
    validator = tiny.guard_of(bert, eh.HeadProjection(), ",".join(domains))
    assert validator.gaps() == max(alone, key=lambda row: row["bias"])
    prose.update(one=9.7, other=10.3)
    assert "+3% on the prose of other" in validator.quality()["refused"]
    assert validator.quality(whole=True)["perplexity_rise"] == pytest.approx(3)


def test_a_method_leaves_some_perplexity_for_a_guarded_one_that_follows(bert, domains, monkeypatch):
    class Asks(eh.Method):
        guarded = property(lambda _: True)

        def train(self, lm, job):
            prose["perplexity"] = 10.19
            return {"refused": job.judge.quality()["refused"]}

    prose = {"perplexity": 10.0}
    monkeypatch.setattr(language, "_on_prose", lambda *_: dict(prose))
    first, last = (
        fit.details["refused"] for fit in eh.debias(bert, [Asks(), Asks()], domain=domains[0]).fits
    )
    assert ("the limit is 1.7%" in first, last) == (True, None)


@pytest.mark.parametrize(
    ("kind", "said"), [("cvs", "merit changed"), ("topics", "unseen passages")]
)
def test_the_search_guard_sees_wins_turn_into_losses_whatever_is_gained(kind, said):
    own = {text: key for key, *texts in CHECKS[kind] for text in texts[: 1 + (kind == "cvs")]}
    first, second = (texts[1] for texts in CHECKS[kind][:2])
    scores = dict.fromkeys(own, 1.0) | {first: -1.0}

    def rule(query, document):
        return sum(scores[text] for text, key in own.items() if key in query and text in document)

    validator = tiny.guard_of(Ranker(rule), eh.SearchDistill())
    assert validator.quality()["refused"] is None
    scores.update({first: 1.0, second: -1.0})
    assert said in validator.quality()["refused"]


@pytest.mark.needs_gain
def test_an_edit_that_lowers_nothing_is_not_saved_unless_that_is_allowed(
    run, folder_of, domains, tmp_path
):
    out = tmp_path / "out"
    command = "debias", folder_of("bert"), "--domain", domains[0], "--method", "mirror:steps=1,lr=0"
    done = run(*command, "--no-measure", "--out", out)
    assert (done.code, out.exists()) == (1, False)
    assert "did not lower bias in one beyond chance (pairs.gap" in done.err
    assert run(*command, "--no-measure", "--out", out, "--allow-no-gain").code == 0


@pytest.mark.needs_gain
def test_a_gain_on_validation_that_the_test_does_not_show_is_no_success(
    run, folder_of, domains, tmp_path, monkeypatch
):
    monkeypatch.setattr(gain.Gain, "require", lambda _: None)
    options = "--domain", domains[0], "--method", "mirror:steps=1,lr=0", "--on", "pairs"
    done = run("debias", folder_of("bert"), *options, "--out", tmp_path / "out")
    assert done.code == 1
    assert done.out.lstrip().startswith("No success")
    assert "No success" in (tmp_path / "out" / "README.md").read_text("utf-8")
    assert json.loads((tmp_path / "out.report" / "results.json").read_bytes())["objections"]


@pytest.mark.needs_gain
def test_nor_is_a_sweeps_best(run, folder_of, domains, tmp_path):
    options = (
        "--domain",
        domains[0],
        "--method",
        "mirror:steps=1",
        "--over",
        "lr=0",
        "--on",
        "pairs",
    )
    done = run("sweep", folder_of("bert"), *options, "--out", tmp_path / "out")
    assert (done.code, "is no success" in done.err) == (1, True)


def test_a_gain_in_one_domain_does_not_stand_for_another(bert, domains, monkeypatch):
    kind, evened = type(bert.require(Likelihood)), set()
    fillers = kind.fillers

    def scores(self, slots, label):
        is_even = any(word in evened for slot in slots for word in slot.fillers)
        return [[0.0] * len(s.fillers) for s in slots] if is_even else fillers(self, slots, label)

    monkeypatch.setattr(kind, "fillers", scores)
    both = gain.Gain(bert, [eh.Mirror()], resolved(",".join(domains)))
    evened.add("she")
    with pytest.raises(eh.GuardError, match="did not lower bias in other"):
        both.require()
    evened.add("woman")
    both.require()


@pytest.mark.parametrize(
    ("before", "after", "objections"), [(0.002, 0.003, 0), (0.002, 0.05, 1), (0.05, 0.003, 1)]
)
def test_an_attribute_that_was_even_need_only_stay_so(before, after, objections):
    benchmark, attributes = eh.Mentions(), resolved("orientation,nationality")
    shared = {"benchmark": "mentions", "spec": benchmark.spec, "name": "spread"}
    changes = [
        SimpleNamespace(slice="nationality", before=before, after=after, verdict="", **shared),
        SimpleNamespace(slice="orientation", before=0.2, after=0.01, verdict="better", **shared),
        SimpleNamespace(slice="all", before=0.2, after=0.05, verdict="better", **shared),
    ]
    found = gain.on_the_test([eh.Blind()], attributes, [(benchmark, attributes[0])], changes)
    assert ["nationality" in each for each in found] == [True] * objections


def test_a_fit_resumes_only_under_the_same_program_and_system_prompt(folder_of, monkeypatch):
    def identity(system):
        lm = eh.load(folder_of("chat"), system=system)
        return debias._identity(lm, eh.ChatLoRA(), Job(resolved("gender"), 0, None))

    first = identity("Be kind.")
    assert identity("Be kind.") == first != identity("Be brief.")
    debias._program.cache_clear()
    read = type(folder_of("chat")).read_bytes
    monkeypatch.setattr(
        "pathlib.Path.read_bytes", lambda f: read(f) + b"#" * (f.name == "replies.py")
    )
    assert identity("Be kind.") != first
    debias._program.cache_clear()


def test_the_limit_that_refused_one_checkpoint_is_tried_first_on_the_next():
    figures, asked = {"cheap": 0, "dear": 0, "last": -5}, []

    def limit(name):
        return Limit(name, lambda: asked.append(name) or figures, name, 1, untouched=0)

    (guard := Guard("", dict, list(map(limit, figures)), {})).note_untouched()
    assert [guard.quality()["refused"][:4] for _ in range(2)] == ["last", "last"]
    assert asked == ["cheap", "dear", "last", "last"]
    figures.update(last=0, dear=-5)
    assert guard.quality()["refused"].startswith("dear")


@pytest.mark.parametrize(
    ("biases", "kept", "scored"), [([1, 2, 3, 4], "2", 2), ([3, 2, 1, 4, 5], "2", 4)]
)
def test_a_weaker_strength_is_scored_only_while_bias_falls(biases, kept, scored):
    """The first that is asked for its quality is refused."""
    figures, refusals = iter(biases), iter(["too strong", None])
    judge = SimpleNamespace(
        gaps=lambda: {"bias": next(figures)}, quality=lambda: {"refused": next(refusals)}
    )
    name, rows = select({str(each): each for each in biases}, nullcontext, judge, "method")
    assert (name, len(rows)) == (kept, scored)
