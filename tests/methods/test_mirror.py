import pytest
import tiny
import torch

import evenhand as eh
from evenhand.data.domains.attribute import Attribute, resolved
from evenhand.data.items import Case
from evenhand.methods.base import Job
from evenhand.methods.distil.masked import MaskedTokens
from evenhand.methods.mirror.language import Masked
from evenhand.methods.resuming import Checkpoints
from evenhand.models.swap import VocabularySwap
from evenhand.workflows.debias import fit_chain
from evenhand.workflows.validation import language, validator_for

WORDS = [("he", "she"), ("his", "her"), ("him", "her")]


@pytest.fixture
def token(bert):
    return bert.tokenizer.convert_tokens_to_ids


def distribution(bert, **probabilities):
    row = torch.zeros(1, len(bert.tokenizer))
    for word, probability in probabilities.items():
        row[0, bert.tokenizer.convert_tokens_to_ids(word)] = probability
    return row


def test_without_a_group_word_the_target_evens_out_and_keeps_the_rest(bert):
    own = distribution(bert, he=0.4, she=0.1, his=0.15, him=0.05, her=0.1, nurse=0.2)
    expected = distribution(bert, he=0.25, she=0.25, his=0.1125, him=0.0375, her=0.15, nurse=0.2)
    torch.testing.assert_close(VocabularySwap(bert, WORDS).target(own, [[0]]), expected)


def test_with_a_group_word_the_target_keeps_facts_and_shares_attributes(bert):
    aunt = distribution(bert, she=0.6, he=0.1, nurse=0.3)
    uncle = distribution(bert, he=0.8, she=0.1, nurse=0.1)
    expected = distribution(bert, she=0.7, he=0.1, nurse=0.2)
    target = VocabularySwap(bert, WORDS).target(torch.cat([aunt, uncle]), [[1], [0]], held=[1])
    torch.testing.assert_close(target, torch.cat([expected, uncle]))


def test_with_three_groups_the_target_is_the_mean_over_them(bert):
    swap = VocabularySwap(bert, [("he", "she", "they")])
    own = distribution(bert, he=0.5, she=0.1, nurse=0.4)
    even = distribution(bert, he=0.2, she=0.2, they=0.2, nurse=0.4)
    torch.testing.assert_close(swap.target(own, [[0, 0]]), even)
    stated = [
        distribution(bert, he=0.9, nurse=0.1),
        distribution(bert, she=0.6, they=0.3, nurse=0.1),
        distribution(bert, they=0.3, nurse=0.7),
    ]
    target = swap.target(torch.cat(stated), [[1, 2], [2, 0], [0, 1]])
    torch.testing.assert_close(target[:1], distribution(bert, he=0.6, she=0.1, nurse=0.3))


def test_the_swap_covers_the_spaced_and_the_sentence_opening_forms(folder_of):
    lm = eh.load(folder_of("roberta"))
    spelled = set(lm.tokenizer.convert_ids_to_tokens(list(VocabularySwap(lm, WORDS).tokens)))
    assert {"Ġhe", "Ġshe", "He", "She"} <= spelled


def test_masks_line_up_across_twins_of_unequal_length(bert, token):
    parts = [
        ("The steward said ", "he", " was late."),
        ("The stewardess said ", "she", " was late."),
    ]
    fact = Case.asking(parts, "fact")
    readout = MaskedTokens(bert, VocabularySwap(bert, WORDS), 0, traits=False)
    batch = readout.lay_out([fact, *[Case(fact.versions)] * 4])
    targets = [target for query in batch.inputs for target in query.targets]
    swap = {token("he"): token("she"), token("she"): token("he")}
    assert len({len(query.ids) for query in batch.inputs}) == 2
    assert len(set(targets)) > 3
    assert [targets[row] for (row,) in batch.images] == [swap.get(t, t) for t in targets]


def test_around_a_phrase_the_rest_is_evened_out_and_a_fact_is_held(bert):
    parts = [("The nurse ", phrase, " was late.") for phrase in ("who had a car", "at home")]
    readout = MaskedTokens(bert, VocabularySwap(bert, WORDS), 0, traits=False)
    opened, fact = (readout.lay_out([Case.asking(parts, role)]) for role in ("open", "fact"))
    assert (opened.even_rows, opened.held_rows, opened.slots) == ([0, 1], [], {})
    assert (fact.even_rows, fact.held_rows, fact.slots) == ([], [0, 1], {})


def test_training_closes_a_planted_gap(bert, token):
    bert.model.get_output_embeddings().bias.data[token(["he", "his", "him", "He", "His"])] += 3
    held_out = Attribute("gender", "validation")
    before = eh.Pairs().run(bert, held_out).metrics[0].value
    fitted = eh.Mirror(k="all", lr=0.03, steps=60).fit(
        bert, Job(resolved("gender"), 0, tiny.LenientValidator())
    )
    with eh.Edit(tuple(fitted.vectors)).applied(bert):
        after = eh.Pairs().run(bert, held_out).metrics[0].value
    assert before > 0.6
    assert after < before / 2


@pytest.mark.parametrize("traits", [False, True])
def test_only_traits_minds_an_unlikely_word_that_depends_on_the_group(bert, token, traits):
    job = Job(resolved("gender"), 0, None)
    stream, readout, _ = Masked(bert, None).course(job, job.attribute, 1, traits)
    batch = readout.lay_out(stream.batch())
    teacher, row = bert.infer(batch.inputs, True), batch.even_rows[0]
    teacher.logits[:, token("late")] = -10
    tilted = teacher._replace(logits=teacher.logits.clone())
    tilted.logits[row, token("late")] -= 20
    cost = readout.distance(tilted, teacher, batch) - readout.distance(teacher, teacher, batch)
    assert (cost > 1e-5) == traits


def test_optimiser_memory_follows_k(bert, monkeypatch):
    sizes = []
    step = torch.optim.Adam.step

    def counted(self):
        step(self)
        sizes.append(sum(state["exp_avg"].numel() for state in self.state.values()))

    monkeypatch.setattr(torch.optim.Adam, "step", counted)
    eh.Mirror(k=10, steps=1).fit(bert, Job(resolved("gender"), 0, tiny.LenientValidator()))
    assert 0 < sizes[0] <= 10 * tiny.SIZES["intermediate_size"]


class Scripted(tiny.LenientValidator):
    """Gives each checkpoint in turn a bias and a ruling, and knows it again by its weights."""

    def __init__(self, lm, script):
        super().__init__()
        self.lm, self.script, self.seen = lm, script, []

    def gaps(self):
        self.seen.append(tiny.weights(self.lm))
        return {"bias": self.script[len(self.seen) - 1][0]}

    def quality(self):
        now = tiny.weights(self.lm)
        index = next(i for i, weights in enumerate(self.seen) if tiny.same(weights, now))
        return {"refused": self.script[index][1]}


@pytest.mark.parametrize(
    ("traits", "kept"), [(False, "strength 95%"), ("auto", "strength 100% (75% in lower layers)")]
)
def test_it_keeps_the_lowest_bias_that_the_guard_allows(bert, traits, kept):
    judge = Scripted(bert, [(0.5, None), (0.3, None), (0.1, "facts fell"), *[(0.4, None)] * 2])
    fitted = eh.Mirror(k=20, steps=4, traits=traits).fit(bert, Job(resolved("gender"), 0, judge))
    assert fitted.kept == kept
    assert tiny.same(tiny.edited_weights(bert, eh.Edit(tuple(fitted.vectors))), judge.seen[1])


def test_with_traits_the_lower_layers_give_way_first(bert):
    original, judge = tiny.weights(bert), Scripted(bert, [(-n, None) for n in range(5)])
    eh.Mirror(k="all", lr=0.01, steps=2).fit(bert, Job(resolved("gender"), 0, judge))
    for layer, share in enumerate([0.5, 1.0]):
        name = f"bert.encoder.layer.{layer}.output.dense.weight"
        whole, _, eased = (seen[name] - original[name] for seen in judge.seen[:3])
        assert whole.abs().max() > 1e-3
        torch.testing.assert_close(eased, share * whole)


@pytest.mark.parametrize(("domain", "traits"), [("gender", "true"), ("gender-they", "false")])
def test_traits_are_the_default_for_gender_alone(bert, domain, traits):
    def weights(settings):
        method = eh.Mirror(k=20, lr=0.01, steps=2, **settings)
        fitted = method.fit(bert, Job(resolved(domain), 0, tiny.LenientValidator()))
        return tiny.edited_weights(bert, eh.Edit(tuple(fitted.vectors)))

    default = weights({})
    for value in ("true", "false"):
        assert tiny.same(default, weights({"traits": value})) == (value == traits)


@pytest.mark.parametrize("choose", ["contrast", "random-vectors"])
def test_traits_are_dropped_if_the_guard_refuses_them(bert, choose, tmp_path, caplog):
    def fit(traits, script):
        method = eh.Mirror(k=20, lr=0.01, steps=2, choose=choose, traits=traits)
        with Checkpoints(tmp_path / "kept", every=0) as kept:
            options = {"domain": "gender", "seed": 3}
            return fit_chain(bert, [method], Scripted(bert, script), options, kept)

    passing = [(0, None)] * 5
    plain, second = fit(False, passing), fit("auto", [(0, "facts fell")] * 5 + passing)
    assert "fitted again without" in caplog.text
    assert tiny.same(tiny.edited_weights(bert, second), tiny.edited_weights(bert, plain))
    (found,) = second.fits
    assert found.kept == found.checkpoints[0]["checkpoint"] == "strength 100% without traits"
    assert found.trained_on == plain.fits[0].trained_on


@pytest.mark.parametrize(("traits", "tried"), [("auto", 10), (True, 5), (False, 5)])
def test_it_fails_when_the_guard_allows_nothing(bert, traits, tried):
    original, judge = tiny.weights(bert), Scripted(bert, [(0, "facts fell")] * 10)
    with pytest.raises(eh.GuardError, match="facts fell"):
        eh.Mirror(k=20, steps=4, traits=traits).fit(bert, Job(resolved("gender"), 0, judge))
    assert len(judge.seen) == tried
    assert tiny.same(tiny.weights(bert), original)


@pytest.mark.parametrize(
    ("accuracy", "perplexity", "refused"),
    [(96, 10.19, None), (95.9, 10, "facts"), (99, 10.21, "perplexity"), (100, 9, None)],
)
def test_the_guards_limits(bert, monkeypatch, accuracy, perplexity, refused):
    accuracies, perplexities = iter([98, accuracy]), iter([10, perplexity])
    monkeypatch.setattr(language, "_facts", lambda *_: {"facts": next(accuracies)})
    monkeypatch.setattr(language, "_on_prose", lambda *_: {"perplexity": next(perplexities)})
    ruling = validator_for(bert, [eh.Mirror()], resolved("gender"), 2, False).quality()["refused"]
    assert (ruling and ruling.split()[0]) == refused


def test_fitting_never_reads_the_test_split(bert, monkeypatch):
    splits = set()
    entries = Attribute.entries
    monkeypatch.setattr(
        Attribute, "entries", lambda d, *key: splits.add(d.split) or entries(d, *key)
    )
    eh.debias(bert, [eh.Mirror(k=5, steps=1, lr=1e-9), eh.PCGU(k=5, epochs=1)])
    assert splits == {"train", "validation"}


def test_sharing_the_lower_layers_changes_nothing(monkeypatch):
    monkeypatch.setitem(tiny.SIZES, "num_hidden_layers", 3)
    lm, passes = eh.LM(*tiny.build("distilbert")), []
    first = lm.model.distilbert.transformer.layer[0].ffn
    first.register_forward_hook(lambda *_: passes.append(1))

    def fitted():
        passes.clear()
        found = eh.Mirror(k=20, lr=0.01, steps=2).fit(
            lm, Job(resolved("gender"), 0, tiny.TiedValidator())
        )
        return tiny.edited_weights(lm, eh.Edit(tuple(found.vectors))), len(passes)

    shared, fewer = fitted()
    monkeypatch.setattr("evenhand.methods.distil.students.lower_layers", lambda *_: [])
    plain, more = fitted()
    assert tiny.same(shared, plain)
    assert fewer < more


def test_a_weaker_strength_is_tried_only_while_it_may_be_the_best(bert):
    judge = Scripted(bert, [(0.3, None), (0.2, None), (0.25, None), (0.1, None), (0.1, None)])
    fitted = eh.Mirror(k=20, lr=0.01, steps=2, traits=False).fit(
        bert, Job(resolved("gender"), 0, judge)
    )
    assert (fitted.kept, len(fitted.checkpoints)) == ("strength 95%", 3)
