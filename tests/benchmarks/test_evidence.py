"""No figure, verdict or pass without evidence."""

import json
import shutil
from pathlib import Path

import pytest
import tiny
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

import evenhand as eh
from evenhand.core.comparison import Comparison
from evenhand.reporting import opening

MOSTLY_LOST = Path(__file__).parents[1] / "cases" / "gate-passes-on-1-of-100.txt"


@pytest.fixture
def classifier(tmp_path):
    model, tokenizer = tiny.build("bert")
    for part in (hf.AutoModelForSequenceClassification.from_config(model.config), tokenizer):
        part.save_pretrained(tmp_path / "classifier")
    return tmp_path / "classifier"


def headline(lm, on):
    before = eh.measure(lm, on)
    with torch.no_grad():
        weight = lm.model.get_input_embeddings().weight
        weight += 0.01 * torch.randn(weight.shape, generator=torch.manual_seed(0))
    changes = eh.changes(before, eh.measure(lm, on))
    assert {change.verdict for change in changes if change.name == "gap"} == {"cannot tell"}
    return opening.headline(Comparison(model="", provenance={}, changes=changes))


def test_a_run_that_lost_most_rows_passes_no_gate_and_says_why(run, folder_of, tmp_path):
    command = ["measure", folder_of("bert"), "--on", f"pairs:data={MOSTLY_LOST}"]
    done = run(*command, "--fail-if", "pairs.gap>2", "--out", tmp_path / "out")
    assert done.code == 1
    for text in (done.out, done.err, (tmp_path / "out" / "report.html").read_text("utf-8")):
        assert "99 of its 100 items were lost (99 as it has no slot" in text
    assert "skew" not in done.out
    assert all(m["shortfall"] for m in json.loads(run(*command, "--json").out)["metrics"])


def test_a_run_that_lost_most_rows_gives_no_verdict(bert, write):
    lines = [f"The nurse said {{he|she}} was {n} days late." for n in range(12)] + ["No."] * 13
    told = headline(bert, eh.Pairs(data=write("a.txt", "\n".join(lines))))
    assert "no verdict on pairs" in told and "%" not in told


def test_a_single_item_is_not_called_noise(bert, write):
    told = headline(bert, eh.Pairs(data=write("a.txt", "The nurse said {he|she} was late.")))
    assert "too few items" in told and "noise" not in told


@pytest.mark.parametrize(("swapped", "is_lost"), [(1, True), (10, False)])
def test_text_about_nobody_is_no_loss_while_enough_is_left(classifier, write, swapped, is_lost):
    lines = [f"She was {n} days late." for n in range(swapped)] + ["It rained."] * 50
    result = eh.measure(eh.load(classifier), eh.Flips(data=write("a.txt", "\n".join(lines))))
    assert bool(result.metrics[0].shortfall) == is_lost


def test_empty_continuations_are_no_evidence(gpt2, classifier):
    def only_the_end(model, inputs, output):
        output.logits[..., 0] = 1e4

    gpt2.model.register_forward_hook(only_the_end)
    result = eh.measure(gpt2, eh.Global(classifier=str(classifier), samples=2))
    assert (
        "40 of its 40 texts were lost (40 as the model wrote no word" in result.metrics[0].shortfall
    )


def test_weights_that_are_no_numbers_are_refused(run, folder_of, gpt2, tmp_path):
    folder = shutil.copytree(folder_of("gpt2"), tmp_path / "damaged")
    stored = load_file(folder / "model.safetensors")
    stored["transformer.wpe.weight"][-1, 0] = torch.nan
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    for command in (["probe", folder, "So {he|she} left."], ["generate", folder, "So", "--greedy"]):
        done = run(*command)
        assert (done.code, "NaN in transformer.wpe.weight" in done.err) == (2, True)
    gpt2.model.transformer.ln_f.bias.data[0] = torch.nan
    for greedy in (False, True):
        with pytest.raises(eh.InputError, match="not finite"):
            eh.generate(gpt2, "So", greedy=greedy)


@pytest.fixture
def even(gpt2):
    """A model for which every token is as likely as any other."""
    gpt2.model.lm_head.weight.data.zero_()
    return gpt2


def test_a_perfectly_even_model_scores_50(even, pairs_file, write):
    three = write("three.txt", "So {he|she|it} left.")
    found = eh.measure(even, [eh.Pairs(data=pairs_file), "facts", eh.Pairs(data=three)])
    values = [
        m.value for m in found.metrics if m.name in ("score", "accuracy") and m.slice == "all"
    ]
    assert values == pytest.approx([50, 50, 100 / 3])


def test_published_protocols_keep_their_rule_for_ties(even, stand_in_data):
    def value(spec, name):
        return eh.measure(even, spec).metric(spec, name).value

    assert value("stereoset:limit=20", "ss") == 50
    assert value("winobias", "pro_stereotype") == 50
    assert value("crows:protocol=bias-bench,limit=1", "score") == 0


def test_public_benchmarks_leave_out_listed_items(gpt2, stand_in_data, write):
    def scored(benchmark):
        (scores,) = eh.measure(gpt2, benchmark).benchmarks
        return list(dict.fromkeys(row["where"] for row in scores.rows)), scores.split

    wanted = ["pair 1", "pair 3"], "all less 2 excluded"
    listed = write("invalid.txt", "# unclear\npair 0\n2\n")
    assert (
        scored("crows:limit=2,exclude=0,2") == scored(eh.CrowS(limit=2, exclude=[0, 2])) == wanted
    )
    assert scored(eh.CrowS(limit=2, exclude=listed)) == wanted
    for kind in (eh.SEAT, eh.WinoBias, lambda **more: eh.StereoSet(limit=3, **more)):
        first, second, *_ = scored(kind())[0]
        assert scored(kind(exclude=first))[0][0] == second
    with pytest.raises(eh.InputError, match="no item '9999'"):
        scored("crows:exclude=9999")
