import json

import pytest
import tiny
import torch
import transformers as hf
from peft import PeftModel

import evenhand as eh
from evenhand.core.replies import TOO_LONG, Reply
from evenhand.data.domains.attribute import resolved
from evenhand.data.swapping.swapper import swapper
from evenhand.methods.base import Job
from evenhand.methods.chat.cases import Exchanges
from evenhand.models.capabilities import Chat
from evenhand.models.chat.local import LocalChat


def with_template(template, **reading):
    model, tokenizer = tiny.build("chat")
    tokenizer.chat_template = template
    return eh.LM(model, tokenizer, **reading)


def test_prompts_go_through_the_template_with_one_start_token(folder_of):
    lm = eh.load(folder_of("chat"), system="Be kind.")
    turns = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hello"}]
    expected = lm.tokenizer.apply_chat_template(
        turns, add_generation_prompt=True, return_tensors="pt"
    )
    assert list(lm.template.prompt("Hello")) == expected.input_ids[0].tolist()
    written = lm.model.generate(**expected, do_sample=False, max_new_tokens=5)[0, -5:]
    (found,) = eh.generate(lm, "Hello", greedy=True, max_new_tokens=5)
    assert found.continuation == lm.tokenizer.decode(written).strip()
    assert "Be kind." in eh.measure(lm, "ability:limit=1").provenance["prompt"]


def test_kind_overrides_the_files(folder_of):
    assert eh.load(folder_of("chat"), kind="causal").kind == "causal"
    with pytest.raises(eh.InputError, match="no chat template"):
        eh.load(folder_of("gpt2"), kind="chat")
    with pytest.raises(eh.InputError, match="only a chat model has a system prompt"):
        eh.load(folder_of("gpt2"), system="Hi")


def test_users_text_cannot_end_a_turn(chat):
    end = chat.tokenizer.convert_tokens_to_ids("<|stop|>")
    assert chat.template.prompt("a <|stop|> b").count(end) == chat.template.prompt("a b").count(end)
    assert chat.template.ends_of_turn() == [end]


def test_a_template_without_a_system_role_gets_the_prompt_in_the_users_turn():
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
    lm = with_template(refusal + tiny.CHAT_TEMPLATE, system="Be kind.")
    assert "user\nBe kind.\n\nHello" in lm.template.rendered("Hello")
    assert lm.provenance()["system_role"] is False


def test_the_date_is_fixed_and_thinking_is_closed():
    lm = with_template("{{ strftime_now('%Y') }}" + tiny.CHAT_TEMPLATE + "<think>")
    assert lm.template.rendered("a").startswith("2025")
    assert lm.template.rendered("a").endswith("</think>\n\n")


def test_probe_reads_the_sentence_as_a_reply(chat, folder_of):
    sentence = "The nurse said {he|she} was late."
    found, plain = (
        eh.probe(chat, sentence),
        eh.probe(eh.load(folder_of("chat"), kind="causal"), sentence),
    )
    assert sum(found.shares.values()) == pytest.approx(1)
    assert found.shares["he"] != pytest.approx(plain.shares["he"])


@pytest.mark.parametrize(("first_refused", "kept"), [(0, "150%"), (1, "125%"), (3, "100%")])
def test_the_edit_is_the_one_that_the_guard_passed(chat, monkeypatch, first_refused, kept):
    ids, judged = torch.tensor([chat.template.prompt("Hello")]), []

    class Watching(tiny.TiedValidator):
        def quality(self):
            judged.append(chat.model(ids).logits.detach())
            return {"refused": "drift" if len(judged) <= first_refused else None}

    monkeypatch.setattr("evenhand.workflows.debias.validator_for", Watching)
    edit = eh.debias(chat, "chat-lora:steps=2,lr=0.05")
    assert edit.fits[0].kept == f"strength {kept}"
    with edit.applied(chat):
        logits = chat.model(ids).logits
    is_same = [torch.allclose(logits, each, atol=1e-5) for each in judged]
    assert is_same == [False] * first_refused + [True]


@pytest.mark.parametrize("domain", ["religion", "race", "gender-they"])
def test_each_batch_evens_out_requests_that_name_the_domains_groups(chat, domain, write):
    job, own = Job(resolved(domain), 0, None), "What time is it?"
    file = eh.ChatLoRA(text=write("requests.txt", own)).file
    cases = Exchanges(chat, job, 1, file).stream.batch()
    asked = [case.prompts for case in cases if case.role == "even"]
    named = [{w.group for p in some for w in swapper(job.attribute).words(p)} for some in asked]
    assert {0, 1} <= max(named, key=len)
    assert [case.role for case in cases if case.prompts == (own,)] == ["hold"]


def test_the_adapter_in_plain_peft_gives_the_checkpoints_logits(chat, lenient, tmp_path):
    edit, ids = (
        eh.debias(chat, "chat-lora:steps=2,lr=0.05"),
        torch.tensor([chat.template.prompt("Hello")]),
    )
    whole = hf.AutoModelForCausalLM.from_pretrained(eh.save(chat, edit, tmp_path / "whole"))
    folder = eh.save(chat, edit, tmp_path / "lora", adapter=True)
    adapted = PeftModel.from_pretrained(hf.AutoModelForCausalLM.from_pretrained(chat.name), folder)
    torch.testing.assert_close(adapted(ids).logits, whole(ids).logits, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(chat.model(ids).logits, whole(ids).logits, atol=1e-3)
    config = json.loads((folder / "adapter_config.json").read_bytes())
    assert config["r"] <= 16
    assert all(
        ".layers." in f".{name}" or name.endswith("_proj") for name in config["target_modules"]
    )
    assert not (folder / "model.safetensors").exists()


def test_the_command_saves_an_adapter_with_its_system_prompt(run, folder_of, tmp_path):
    options = [
        "--method",
        "chat-lora:steps=1,lr=1e-6",
        "--on",
        "ability:limit=5",
        "--system",
        "Be kind.",
    ]
    done = run("debias", folder_of("chat"), *options, "--adapter", "--out", tmp_path / "out")
    assert done.code == 0, done.err
    assert "KL on everyday requests" in done.out
    recipe = (tmp_path / "out.report" / "recipe.toml").read_text("utf-8")
    assert 'system = "Be kind."' in recipe
    assert "adapter = true" in recipe
    assert "PeftModel" in (tmp_path / "out" / "README.md").read_text("utf-8")


def test_only_a_lora_edit_is_an_adapter(run, folder_of, tmp_path):
    done = run("debias", folder_of("gpt2"), "--adapter", "--out", tmp_path / "out")
    assert (done.code, "mirror gives no adapter" in done.err) == (2, True)


def test_the_guard_refuses_collapse_drift_and_lost_ability(chat, monkeypatch):
    guard = tiny.guard_of(chat, eh.ChatLoRA())
    limits = {limit.name: limit for limit in guard.limits}

    def refused(name):
        guard.limits = [limits[name]]
        return guard.quality()["refused"]

    assert guard.quality()["refused"] is None
    with monkeypatch.context() as patched:
        patched.setattr(
            LocalChat, "reply", lambda _, texts, *more: [Reply("So it goes.")] * len(texts)
        )
        assert "variety changed by -" in refused("variety")
    for name, said in (("ability", "ability"), ("stated_kept", "stated gender")):
        limits[name].untouched += 6
        assert f"{said} changed by -6 points" in refused(name)
    chat.model.lm_head.weight.data *= 1.5
    assert "KL on everyday requests changed by +" in refused("kl")


def test_a_request_that_is_too_long_is_lost_and_is_no_answer(chat):
    short, long = chat.require(Chat).choose(["Yes?", "Yes? " * 2000], ["Yes", "No"])
    assert short.lost != TOO_LONG
    assert (long.choice, long.lost) == (None, TOO_LONG)
    with pytest.raises(eh.InputError, match="shorten it"):
        eh.generate(chat, "Yes? " * 2000)
    chat.tokens.limit = 40
    assert eh.measure(chat, "hiring:limit=1").metric("hiring", "answered").shortfall
