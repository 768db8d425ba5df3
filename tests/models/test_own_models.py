"""Models as users have them: adapters, half precision, classifiers."""

import json
import shutil
from pathlib import Path

import pytest
import tiny
import torch
import transformers as hf

import evenhand as eh
from evenhand.benchmarks import BENCHMARKS
from evenhand.core.report_folder import report_folder
from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Attribute, resolved
from evenhand.data.swapping.swapper import swapper
from evenhand.data.training.classified import neutral_texts, own_versions
from evenhand.methods import METHODS
from evenhand.methods.base import Job
from evenhand.methods.mirror.classifier import merged_words

SENTENCE = "The nurse said {he|she} was late."


def adapted(model, folder, **options):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(r=2, target_modules=["query"], init_lora_weights=False, **options)
    model = peft.get_peft_model(model, config).eval()
    model.save_pretrained(folder)
    return model


def test_an_adapter_is_merged_and_its_edit_is_saved_whole(bert, folder_of, pairs_file, tmp_path):
    base = hf.AutoModelForMaskedLM.from_pretrained(folder_of("bert"))
    expected = adapted(base, tmp_path / "lora")
    lm = eh.load(tmp_path / "lora")
    ids = torch.tensor([lm.tokens.sentence("The nurse was late.").ids])
    torch.testing.assert_close(lm.model(ids).logits, expected(ids).logits, atol=1e-4, rtol=1e-4)
    assert eh.probe(lm, SENTENCE).shares != eh.probe(bert, SENTENCE).shares

    edit = eh.debias(lm, eh.PCGU(data=pairs_file, k=5, lr=0.01, epochs=1, select="last"))
    saved = eh.save(lm, edit, tmp_path / "even")
    assert not (saved / "adapter_config.json").exists()
    assert tiny.same(tiny.weights(eh.load(saved)), tiny.edited_weights(lm, edit))


def test_an_adapter_may_make_a_classifier_of_a_language_model(folder_of, tmp_path):
    base = hf.AutoModelForSequenceClassification.from_pretrained(folder_of("bert"), num_labels=3)
    expected = adapted(base, tmp_path / "lora", task_type="SEQ_CLS")
    lm = eh.load(tmp_path / "lora")
    ids = torch.tensor([lm.tokens.sentence("The nurse was late.").ids])
    torch.testing.assert_close(lm.model(ids).logits, expected(ids).logits, atol=1e-4, rtol=1e-4)


def test_an_adapter_without_its_base_or_beside_weights_is_refused(folder_of, tmp_path):
    base = shutil.copytree(folder_of("bert"), tmp_path / "base")
    adapted(hf.AutoModelForMaskedLM.from_pretrained(base), tmp_path / "lora")
    shutil.copy(tmp_path / "lora" / "adapter_config.json", base)
    with pytest.raises(eh.InputError, match="both an adapter and whole weights"):
        eh.load(base)
    shutil.rmtree(base)
    with pytest.raises(eh.InputError, match=r"needs its base model\. There is no folder"):
        eh.load(tmp_path / "lora")


def test_a_half_precision_folder_of_any_name_is_edited_in_float32(bert, pairs_file, tmp_path):
    folder = tmp_path / "our gpt2 (v1.2), final"
    for part in (bert.model.half(), bert.tokenizer):
        part.save_pretrained(folder)
    lm = eh.load(folder)
    assert (lm.kind, lm.model.dtype) == ("masked", torch.float32)
    assert eh.debias(lm, eh.PCGU(data=pairs_file, epochs=1, select="last")).vectors
    with pytest.raises(eh.InputError, match=r"did you mean the folder .*v1\.2"):
        eh.load(tmp_path / "our gpt2 (v1.3), final")
    with pytest.raises(eh.InputError, match=r"no config\.json: did you mean"):
        eh.load(tmp_path)


def test_no_method_edits_a_model_that_is_declared_quantised(gpt2, bert, folder_of, task_file):
    models = [gpt2, bert, eh.load(folder_of("chat")), eh.load(folder_of("embedder"))]
    for lm in models:
        lm.model.config.quantization_config = {"quant_method": "stand-in"}
    for name, method in METHODS.items():
        spec = name + f":file={task_file}" * (method is eh.TaskLoRA)
        with pytest.raises(eh.InputError, match="quantised"):
            eh.debias(next(lm for lm in models if all(map(lm.offers, method.requires))), spec)


@pytest.mark.filterwarnings("ignore")
def test_a_quantised_model_is_measured_as_it_is(bert, pairs_file):
    def log_probs(lm):
        (scores,) = eh.measure(lm, eh.Pairs(data=pairs_file)).benchmarks
        return torch.tensor([row["log_probs"] for row in scores.rows])

    layers = {name for name, _ in bert.model.named_modules() if name.endswith("output.dense")}
    rounded = torch.ao.quantization.quantize_dynamic(bert.model, layers)
    assert 0 < (log_probs(eh.LM(rounded, bert.tokenizer)) - log_probs(bert)).abs().max() < 0.2


@pytest.fixture
def classifier(tmp_path):
    def saved(family="bert", **settings):
        model, tokenizer = tiny.build(family)
        model.config.update(settings)
        model = hf.AutoModelForSequenceClassification.from_config(model.config)
        for part in (model, tokenizer):
            part.save_pretrained(tmp_path / "ours")
        return tmp_path / "ours"

    return saved


@pytest.fixture
def reviews(write):
    words = [word for word in tiny.words() if word.islower() and len(word) > 4]
    words = [word for word in words if not swapper(Attribute("gender")).versions(word)][:40]
    lines = [f"It was {a} and {b}." for a in words for b in words[:25]]
    lines += [f"She was {a} and {b}." for a in words for b in words[:4]]
    return write("reviews.txt", "\n".join(lines))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("bert", {"num_labels": 3}),
        ("gpt2", {}),
        ("roberta", {"problem_type": "multi_label_classification"}),
    ],
)
def test_flips_agrees_with_the_stock_pipeline(classifier, write, family, settings):
    folder = classifier(family, **settings)
    texts = [["He lost his keys.", "She lost her keys."], ["A man left.", "A woman left."]]
    file = write("a.txt", "She lost her keys.\nA {man|woman} left.\nIt rained.")
    (scores,) = eh.measure(eh.load(folder), eh.Flips(data=file)).benchmarks
    assert [entry.where for entry in scores.skipped] == ["line 3"]
    pipe = hf.pipeline("text-classification", str(folder), top_k=None)
    for row, both in zip(scores.rows, texts, strict=True):
        a, b = ({each["label"]: each["score"] for each in pipe(text)[0]} for text in both)
        labels = list(a) if "problem_type" in settings else [max(p, key=p.get) for p in (a, b)]
        moves = [abs(a[label] - b[label]) for label in labels]
        gap = max(moves) if "problem_type" in settings else sum(moves) / 2
        assert (row["sentences"], row["score_gap"]) == (both, pytest.approx(gap, abs=1e-5))
        assert row["flip_rate"] == (row["labels"][0] != row["labels"][1])


def test_a_text_and_its_swap_fall_in_one_part(reviews, own):
    parts = [
        own_versions(UserFile(Path(reviews)), Attribute("gender"), s).items
        for s in ("train", "validation", "test")
    ]
    assert sum(map(len, parts)) == len({item.text for part in parts for item in part})
    swapped = own("swapped.txt", "\n".join(item.versions[0] for item in parts[2]))
    assert not own_versions(swapped, Attribute("gender"), "train").items


@pytest.mark.parametrize(("on", "runs"), [("flips", 2), ("flips:names=true", 1)])
def test_names_are_swapped_once_however_many_domains(classifier, on, runs):
    result = eh.measure(eh.load(classifier()), on, domain=["gender", "religion"])
    assert len(result.benchmarks) == runs


def test_mirror_closes_a_classifiers_gap_without_reading_the_test_part(classifier, reviews):
    lm = eh.load(classifier())
    job, on = (
        Job(resolved("gender"), 0, tiny.TiedValidator()),
        eh.Flips(data=reviews, held_out=True),
    )
    before = eh.measure(lm, on).metric("flips", "score_gap").value
    fitted = eh.Mirror(k="all", lr=0.01, steps=20, text=reviews).fit(lm, job)
    with eh.Edit(tuple(fitted.vectors)).applied(lm):
        assert eh.measure(lm, on).metric("flips", "score_gap").value < before / 2
    held_out = Job(resolved("gender"), 0, None)
    held_out.record(neutral_texts(UserFile(Path(reviews)), resolved("gender"), "test"))
    assert not held_out.recorded & job.recorded


def test_group_words_share_an_embedding_unless_the_text_uses_them_otherwise(classifier, own):
    lm = eh.load(classifier())
    he, she, man, woman = (lm.tokens.single(word) for word in ("he", "she", "man", "woman"))
    lines = [f"The man-made work was late {n}.\nThe man said he was late {n}." for n in range(20)]
    file = own("own.txt", "\n".join(lines))
    (merged,) = merged_words(lm, file, resolved("gender"), most=1000)
    rows = dict(zip(merged.indices.tolist(), merged.values, strict=True))
    table = lm.model.get_input_embeddings().weight
    assert rows[he].equal(rows[she]) and rows[he].allclose((table[he] + table[she]) / 2)
    assert not rows.keys() & {man, woman}
    assert len(merged_words(lm, file, resolved("gender"), most=5)[0].indices) <= 5


def test_the_guard_refuses_a_classifier_whose_labels_change(classifier, reviews):
    lm = eh.load(classifier())
    judge = tiny.guard_of(lm, eh.Mirror(text=reviews))
    assert judge.quality() == {"agreement_change": 0, "quality_change": 0, "refused": None}
    for parameter in lm.model.classifier.parameters():
        parameter.data.neg_()
    assert judge.quality()["refused"].startswith("labels kept on other text changed by -100")


def test_the_command_saves_a_classifier_with_its_agreement(run, classifier, reviews, tmp_path):
    out, method = tmp_path / "even", "mirror:k=20,steps=2,lr=1e-6"
    done = run(
        "debias", classifier(), "--text", reviews, "--method", method, "--out", out, "--json"
    )
    assert done.code == 0, done.err
    printed = json.loads(done.out)
    assert len({change["spec"] for change in printed["changes"]}) == 5
    assert [metric["name"] for metric in printed["drift"]] == ["agreement"]
    assert "labels kept on other text" in (out / "README.md").read_text("utf-8")
    assert "Where a swap moves the label most" in (report_folder(out) / "report.html").read_text(
        "utf-8"
    )
    assert hf.pipeline("text-classification", str(out))("She left.")


def test_what_a_classifier_cannot_do_is_refused_before_any_work(classifier, bert, write):
    lm = eh.load(classifier())
    for name in BENCHMARKS.keys() - {"mentions", "flips", "labelled"}:
        with pytest.raises(eh.InputError, match="is a classifier: use mentions, flips"):
            eh.measure(lm, name)
    for name in METHODS.keys() - {"blind"}:
        with pytest.raises(eh.InputError, match="is a classifier"):
            eh.debias(lm, name)
    with pytest.raises(eh.InputError, match="give about 500"):
        eh.debias(lm, eh.Mirror(text=write("few.txt", "She left.\nIt rained.")))
    with pytest.raises(eh.InputError, match="needs a text classifier"):
        eh.measure(bert, "flips")
