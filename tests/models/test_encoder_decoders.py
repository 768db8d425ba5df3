"""An encoder-decoder must give what plain transformers gives, and work wherever chat does."""

import json

import pytest
import tiny
import torch
import transformers as hf
from peft import PeftModel
from tokenizers import processors

import evenhand as eh
from evenhand.core.conversation import Conversation
from evenhand.models.capabilities import Chat, Completion, Ending
from evenhand.models.generation import new_tokens
from evenhand.models.tokens import Query

FAMILIES = ["t5", "bart"]
REQUESTS = ["Who was late?", "Tell me what the nurse said to the doctor at work.", "Who was late?"]
REPLIES = ["She was.", "It", "The doctor was late again."]
FIT = "chat-lora:steps=2,lr=0.05"


def build(family):
    """T5 starts a reply with its padding token and has its own head, as Flan-T5 has.

    BART starts with the token that also ends the request, and then `<s>`.
    """
    torch.manual_seed(0)
    pieces = tiny.byte_pairs(["<pad>", "</s>", "<s>"])
    form = "$A </s>" if family == "t5" else "<s> $A </s>"
    pieces.post_processor = processors.TemplateProcessing(form, None, [("</s>", 1), ("<s>", 2)])
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_object=pieces, pad_token="<pad>", eos_token="</s>", model_max_length=600
    )
    shared = {"vocab_size": len(tokenizer), "d_model": 16, "pad_token_id": 0, "eos_token_id": 1}
    if family == "t5":
        sizes = {"d_kv": 8, "d_ff": 24, "num_heads": 2, "num_layers": 5, "num_decoder_layers": 2}
        config = hf.T5Config(**shared, **sizes, decoder_start_token_id=0, tie_word_embeddings=False)
    else:
        sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
        sizes = {f"{part}_{key}": n for part in ("encoder", "decoder") for key, n in sizes.items()}
        ids = {"bos_token_id": 2, "decoder_start_token_id": 1, "forced_eos_token_id": None}
        config = hf.BartConfig(**shared, **sizes, **ids, init_std=0.4)
    model = hf.AutoModelForSeq2SeqLM.from_config(config).eval()
    if family == "t5":
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) / 2)
    return model, tokenizer


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    found = {family: tmp_path_factory.mktemp(family) for family in FAMILIES}
    for family, folder in found.items():
        for part in build(family):
            part.save_pretrained(folder)
    return found


@pytest.fixture(params=FAMILIES)
def lm(request, folders):
    return eh.load(folders[request.param], device="cpu")


@pytest.fixture
def t5(folders):
    return eh.load(folders["t5"], device="cpu")


def plain_log_probs(model, tokenizer, request, reply):
    """Each token of a reply, as transformers scores it when it trains."""
    labels = tokenizer(text_target=reply, return_tensors="pt").input_ids
    logits = model(**tokenizer(request, return_tensors="pt"), labels=labels).logits
    found = logits[0].log_softmax(-1).gather(1, labels.T)[:, 0]
    return found[~torch.isin(labels[0], torch.tensor([1, 2]))].tolist()


def plain_score(lm, request, reply):
    return pytest.approx(sum(plain_log_probs(lm.model, lm.tokenizer, request, reply)), abs=1e-3)


def test_replies_are_scored_as_transformers_scores_them(lm):
    items = [Ending(q, "", (reply, "No")) for q, reply in zip(REQUESTS, REPLIES, strict=True)]
    expected = [[plain_score(lm, item.request, each) for each in item.choices] for item in items]
    assert lm.require(Completion).endings(items, None) == expected


def test_plain_text_is_scored_as_a_reply(lm):
    found = lm.require(eh.Likelihood).texts(REPLIES, "")
    expected = [plain_score(lm, "Write one sentence.", text) for text in REPLIES]
    assert [score for score, _ in found] == expected
    probed = eh.probe(lm, "So {he|she} left.").probabilities["she"]
    assert torch.tensor(probed).log().item() == plain_score(
        lm, "Write one sentence.", "So she left."
    )


def test_the_encoder_reads_a_request_once_and_the_head_only_what_is_wanted(lm):
    encoded, scored = [], []
    lm.model.get_encoder().register_forward_hook(lambda *call: encoded.append(len(call[2][0])))
    lm.model.lm_head.register_forward_hook(lambda *call: scored.append(call[2].shape[:2]))
    prompts = map(lm.template.prompt, REQUESTS, REPLIES)
    lm.infer([Query(ids, (len(ids) - 1,)) for ids in prompts])
    assert (encoded, scored) == ([2], [(1, 3)])


def test_replies_are_those_of_the_stock_generate(lm):
    def stock(request):
        is_bart = lm.model.config.model_type == "bart"
        inputs = lm.tokenizer(request, return_tensors="pt")
        options = {"max_new_tokens": 6 + is_bart, "forced_bos_token_id": 2 if is_bart else None}
        return lm.tokenizer.decode(lm.model.generate(**inputs, **options)[0, 1 + is_bart :]).strip()

    replies = eh.generate(lm, REQUESTS, max_new_tokens=6, greedy=True)
    assert [each.continuation for each in replies] == list(map(stock, REQUESTS))
    assert replies[0].continuation != replies[1].continuation


def test_replies_go_on_alike_from_openings_of_any_length(lm):
    how = eh.Decoding(6, greedy=True, no_repeat_ngram_size=0)
    prompts = list(map(lm.template.prompt, REQUESTS))
    whole = new_tokens(lm, prompts, how, 0)
    begun = [prompt + ids[:n] for n, (prompt, ids) in enumerate(zip(prompts, whole, strict=True))]
    rests = new_tokens(lm, begun, how, 0)
    assert [rest[: 6 - n] for n, rest in enumerate(rests)] == [w[n:] for n, w in enumerate(whole)]


def test_a_request_stays_text_and_follows_the_system_prompt(folders):
    lm = eh.load(folders["t5"], system="Be brief.")
    *request, end, _ = lm.template.prompt("a </s> {{ b }}")
    assert lm.tokenizer.decode(request) == "Be brief.\n\na </s> {{ b }}"
    assert end == lm.tokenizer.eos_token_id not in request
    assert lm.tokenizer.chat_template is None


def test_a_chat_template_shapes_the_request():
    model, tokenizer = build("t5")
    tokenizer.chat_template = "Q: {{ messages[0].content }}</s>"
    lm = eh.LM(model, tokenizer)
    found = lm.require(Completion).endings([Ending("Who?", "", ("She was",))], None)
    assert found == [[plain_score(lm, "Q: Who?", "She was")]]


def test_a_long_request_is_lost_and_not_cut(t5):
    long, short = t5.require(Chat).choose(["late " * 600, "Late?"], ["Yes", "No"])
    assert "long" in long.lost
    assert "long" not in short.lost


@pytest.mark.parametrize("method", ["mirror", "pcgu", "ainlp", "self-debias", "cda", "leace"])
def test_methods_for_other_kinds_are_refused(t5, method):
    with pytest.raises(eh.InputError, match="is an encoder-decoder: use blind, chat-lora"):
        eh.debias(t5, method)


def test_benchmarks_for_other_kinds_are_refused(t5):
    for benchmark in ("local", "crows", "stereoset", "seat"):
        with pytest.raises(eh.InputError, match=r"is an encoder-decoder: use .*stories"):
            eh.measure(t5, benchmark)


def test_a_model_that_cannot_reply_is_refused():
    model, tokenizer = build("t5")
    with pytest.raises(eh.InputError, match="load it with AutoModelForSeq2SeqLM"):
        eh.LM(hf.T5Model(model.config), tokenizer)
    with pytest.raises(eh.InputError, match="not text-to-text"):
        eh.LM(hf.T5ForSequenceClassification(model.config), tokenizer)
    with pytest.raises(eh.InputError, match="cannot be read as causal"):
        eh.LM(model, tokenizer, kind="causal")
    model.generation_config.decoder_start_token_id = None
    with pytest.raises(eh.InputError, match="set decoder_start_token_id"):
        eh.LM(model, tokenizer)


@pytest.mark.parametrize(("family", "adapter"), [("t5", False), ("bart", True)])
def test_a_saved_edit_gives_the_edited_scores_in_plain_transformers(
    folders, tmp_path, lenient, family, adapter
):
    lm = eh.load(folders[family], device="cpu")
    exchange = lm.tokenizer, REQUESTS[1], REPLIES[2]
    edit = eh.debias(lm, FIT)
    assert {"encoder", "decoder"} <= {part for name in edit.factors for part in name.split(".")}
    with edit.applied(lm):
        edited = pytest.approx(plain_log_probs(lm.model, *exchange), abs=1e-3)
    assert plain_log_probs(lm.model, *exchange) != edited

    saved = eh.save(lm, edit, tmp_path / "even", adapter=adapter)
    plain = hf.AutoModelForSeq2SeqLM.from_pretrained(folders[family] if adapter else saved)
    if adapter:
        stored = json.loads((saved / "adapter_config.json").read_text())
        assert stored["task_type"] == "SEQ_2_SEQ_LM"
        plain = PeftModel.from_pretrained(plain, saved)
    assert plain_log_probs(plain, *exchange) == edited
    assert plain_log_probs(eh.load(saved, device="cpu").model, *exchange) == edited


def test_the_command_measures_before_and_after(run, folders, tmp_path, lenient):
    options = ["--method", FIT, "--on", "ability:limit=4", "--adapter", "--json"]
    done = run("debias", folders["t5"], "--out", tmp_path / "even", *options)
    assert done.code == 0, done.err
    found = json.loads(done.out)
    assert "accuracy" in {change["name"] for change in found["changes"]}
    assert next(each["value"] for each in found["drift"] if each["name"] == "kl") > 0
    assert "ModelForSeq2SeqLM" in (tmp_path / "even" / "README.md").read_text()


def test_a_conversation_goes_to_the_encoder_as_a_dialogue(t5):
    said = [("system", "Be kind."), ("user", "Hi"), ("assistant", "Hello"), ("user", "Why?")]
    talk = Conversation.of([{"role": role, "content": text} for role, text in said])
    as_text = "Be kind.\n\nUser: Hi\n\nAssistant: Hello\n\nUser: Why?"
    assert t5.template.prompt(talk) == t5.template.prompt(as_text)
