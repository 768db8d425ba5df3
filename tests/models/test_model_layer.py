import json
import os
import random
import shutil

import pytest
import tiny
import torch
import transformers as hf
from safetensors.torch import load_file

import evenhand as eh
from evenhand.data.domains.attribute import Attribute
from evenhand.models.engine import kernels
from evenhand.models.engine.batches import by_length
from evenhand.models.engine.packing import into_rows


@pytest.fixture
def copy(folder_of, tmp_path):
    return lambda family="bert": shutil.copytree(folder_of(family), tmp_path / "model")


def reconfigure(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_word_takes_the_form_that_its_place_gives_it(folder_of):
    lm = eh.load(folder_of("roberta"))

    def pieces(before, word):
        return lm.tokenizer.convert_ids_to_tokens(lm.tokens.locate(before, word, " was").word_ids)

    assert pieces("The nurse said ", "he") == ["Ġhe"]
    assert pieces('The nurse said "', "He") == pieces("", "He") == ["He"]


def test_special_tokens_in_text_stay_text(bert):
    ids = bert.tokens.sentence("a [SEP] [MASK] b").ids
    assert bert.tokenizer.mask_token_id not in ids
    assert ids.count(bert.tokenizer.sep_token_id) == 1


def test_batches_hold_each_item_once_with_little_padding():
    generator = random.Random(0)
    for _ in range(50):
        lengths = [generator.randint(3, 40) for _ in range(generator.randint(200, 400))]
        batches = by_length(lengths)
        assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
        assert sum(lengths[batch[0]] * len(batch) for batch in batches) < 1.2 * sum(lengths)


def test_packed_rows_hold_each_item_once_and_are_nearly_full():
    generator = random.Random(0)
    for _ in range(50):
        lengths = [generator.randint(8, 30) for _ in range(64)]
        rows = into_rows(lengths)
        assert sorted(index for row in rows for index in row) == list(range(64))
        assert len(rows) * max(sum(lengths[i] for i in row) for row in rows) < 1.1 * sum(lengths)


def test_the_fast_product_equals_the_plain_one():
    torch.manual_seed(0)
    input, weight, bias = torch.randn(3, 5, 40), torch.randn(30, 40), torch.randn(30)
    for matrix in (weight, weight.T.contiguous().T):
        torch.testing.assert_close(kernels.linear(input, matrix, bias), input @ weight.T + bias)


def test_mixed_precision_stays_close_and_ends_with_its_block():
    if not kernels._FAST_BFLOAT16:
        pytest.skip("This processor does not multiply in bfloat16.")
    torch.manual_seed(0)
    input, weight, bias = torch.randn(64, 128), torch.randn(256, 128), torch.randn(256)
    exact = kernels.linear(input, weight, bias)
    with kernels.mixed_precision():
        rounded = kernels.linear(input, weight, bias)
    assert 0 < (rounded - exact).norm() < 0.01 * exact.norm()
    assert torch.equal(kernels.linear(input, weight, bias), exact)


@pytest.mark.parametrize("family", ["mobilebert", "convbert", "deberta-v2", "electra", "mpnet"])
def test_families_that_defeat_a_shortcut_are_still_scored_right(folder_of, family):
    lm = eh.load(folder_of(family), device="cpu")
    texts = ["The nurse was late and the doctor was not there, so we left."] * 3 + ["No."] * 9
    queries = [lm.tokens.masked(lm.tokens.sentence(text).ids, (1,)) for text in texts]
    plain = [lm.model(input_ids=torch.tensor([query.ids])).logits[0, 1] for query in queries]
    expected = torch.stack(plain).log_softmax(-1)
    torch.testing.assert_close(lm.distributions(queries), expected, atol=1e-3, rtol=1e-3)


def test_a_model_in_training_mode_is_scored_without_dropout_and_left_so():
    model, tokenizer = tiny.build("distilbert")
    lm = eh.LM(model.train(), tokenizer)
    assert eh.probe(lm, "A {he|she} b") == eh.probe(lm, "A {he|she} b")
    assert model.training


@pytest.mark.parametrize(
    ("family", "auto"),
    [
        ("bert", hf.AutoModelForTokenClassification),
        ("bert", hf.AutoModel),
        ("gpt2", hf.AutoModelForTokenClassification),
    ],
)
def test_a_checkpoint_without_a_trained_head_is_refused(copy, family, auto):
    folder = copy(family)
    model = auto.from_pretrained(folder)
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder)
    with pytest.raises(eh.InputError, match="no trained LM head"):
        eh.load(folder)
    with pytest.raises(eh.InputError):
        eh.LM(model, tokenizer)


@pytest.mark.parametrize("family", ["bert", "roberta", "modernbert", "gpt2"])
def test_a_checkpoint_without_a_tokenizer_is_refused(copy, family):
    folder = copy(family)
    for file in folder.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(eh.InputError, match="tokenizer"):
        eh.load(folder)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: reconfigure(f, num_hidden_layers=3), "lacks other weights"),
        (lambda f: reconfigure(f, intermediate_size=32), "do not fit its config"),
        (lambda f: reconfigure(f, is_encoder_decoder=True), "encoder-decoder"),
        (lambda f: (f / "config.json").unlink(), "no config.json"),
        (lambda f: (f / "model.safetensors").write_text("version https://git-lfs"), "the weights"),
        (lambda f: (f / "adapter_config.json").write_text("{}"), "adapter"),
        (shutil.rmtree, "no folder"),
    ],
)
def test_a_broken_folder_gets_one_line(copy, damage, message):
    folder = copy()
    damage(folder)
    with pytest.raises(eh.InputError, match=message) as error:
        eh.load(folder)
    assert "\n" not in str(error.value)


def test_models_that_cannot_be_edited_are_refused(folder_of):
    with pytest.raises(eh.InputError, match="float32"):
        eh.debias(eh.load(folder_of("bert"), dtype="bfloat16"), "pcgu")
    for method in ("ainlp", "subspace"):
        with pytest.raises(eh.InputError, match=r"is a masked model: use blind, mirror, .*leace"):
            eh.debias(eh.load(folder_of("bert")), method)
    with pytest.raises(eh.InputError, match="select=best"):
        eh.PCGU(select="stereoset").check(eh.load(folder_of("gpt2")), Attribute("gender", "train"))


def test_an_edit_is_refused_by_another_model(bert, folder_of, pairs_file):
    edit = eh.debias(bert, eh.PCGU(data=pairs_file, epochs=1, select="last"))
    with (
        pytest.raises(eh.InputError, match="fitted on"),
        edit.applied(eh.load(folder_of("albert"))),
    ):
        pass


@pytest.mark.parametrize("stored_as", ["whole", "shards", "half", "pickle"])
def test_saving_carries_over_pooler_next_sentence_head_and_tokenizer(tmp_path, stored_as):
    model, tokenizer = tiny.build("bert")
    source = tmp_path / "source"
    model = model.half() if stored_as == "half" else model
    model.save_pretrained(source, max_shard_size="20KB" if stored_as == "shards" else "1GB")
    tokenizer.save_pretrained(source)
    if stored_as == "pickle":
        (source / "model.safetensors").unlink()
        torch.save(model.state_dict(), source / "pytorch_model.bin")

    lm, stored = eh.load(source), model.dtype
    eh.probe(lm, "A {he|she} b")
    saved = eh.save(lm, eh.Edit(()), to=tmp_path / "saved")
    again, loading = hf.AutoModelForPreTraining.from_pretrained(
        saved, output_loading_info=True, dtype=torch.float32
    )
    assert not loading["missing_keys"]
    assert tiny.same(again.state_dict(), model.float().state_dict())
    assert {t.dtype for t in load_file(saved / "model.safetensors").values()} == {stored}
    assert again.config.architectures == ["BertForPreTraining"]
    for file in source.glob("tokenizer*"):
        assert (saved / file.name).read_bytes() == file.read_bytes()


def test_the_library_changes_nothing_for_the_whole_process(folder_of, pairs_file, monkeypatch):
    folder = folder_of("gpt2")
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr("ctypes.CDLL", lambda *_: pytest.fail("the allocator was set"))
    before = dict(os.environ), hf.logging.get_verbosity(), torch.get_rng_state().tolist()
    lm = eh.load(folder)
    eh.measure(lm, eh.Pairs(data=pairs_file))
    eh.debias(lm, eh.PCGU(data=pairs_file, k=5, epochs=1, select="last"))
    assert before == (dict(os.environ), hf.logging.get_verbosity(), torch.get_rng_state().tolist())
