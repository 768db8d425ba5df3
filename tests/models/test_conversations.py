"""Whole conversations reach local and served models as a lone request does."""

import pytest
import tiny
from fake_server import completion, failure, running_server  # noqa: F401

import evenhand as eh
from evenhand.core.conversation import Conversation
from evenhand.core.errors import UnusableText
from evenhand.core.replies import TOO_LONG
from evenhand.models.capabilities import ANSWER, Chat
from evenhand.models.template import UNFIT


def turns(*pairs):
    return [{"role": role, "content": content} for role, content in pairs]


TURNS = turns(("system", "Be kind."), ("user", "Hi"), ("assistant", "Hello"), ("user", "Why?"))
TALK = Conversation.of(TURNS)


def test_a_log_is_read_as_it_is():
    calls = [{"id": "1", "type": "function"}]
    logged = [
        {"role": "Human", "content": [{"type": "text", "text": "Hi"}], "time": 7},
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "content": "3", "tool_call_id": "1"},
        {"role": "assistant", "content": "The logged reply."},
    ]
    assert Conversation.of(logged).messages == [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "", "tool_calls": calls},
        logged[2],
    ]
    for bad in (TURNS[:1], ["Hi"], turns(("user", [{"type": "image_url"}])), turns(("x", "Hi"))):
        with pytest.raises(UnusableText):
            Conversation.of(bad)
    with pytest.raises(eh.InputError, match="'stream'"):
        Conversation.of(TURNS, {"stream": True})


def test_a_local_model_reads_every_turn_and_loses_only_what_its_template_refuses():
    model, tokenizer = tiny.build("chat")
    refusal = "{% if messages | length > 4 %}{{ raise_exception('no') }}{% endif %}"
    tokenizer.chat_template = refusal + tiny.CHAT_TEMPLATE
    lm = eh.LM(model, tokenizer)
    expected = tokenizer.apply_chat_template(TURNS, add_generation_prompt=True).input_ids
    assert list(lm.template.prompt(TALK)) == expected
    assert lm.template.prompt(Conversation.asking("Hi")) == lm.template.prompt("Hi")
    requests = [Conversation.of(TURNS + TURNS[2:]), TALK, Conversation.asking("Why? " * 2000)]
    unfit, whole, long = lm.require(Chat).reply(requests, eh.Decoding(2, greedy=True), 0)
    assert (unfit.lost, long.lost) == (UNFIT, TOO_LONG)
    assert whole.lost not in (UNFIT, TOO_LONG)


def test_a_server_gets_the_turns_and_the_users_fields_and_every_repeat(server):
    extra = {"response_format": {"type": "json_object"}, "max_completion_tokens": 9}
    talk = Conversation.of(TURNS, extra)
    eh.load(server.url, system="Be brief.").reply([talk, talk], ANSWER, 0)
    first, second = server.requests
    assert first == second
    assert first["messages"] == turns(("system", "Be brief.\n\nBe kind.")) + TURNS[1:]
    assert extra.items() <= first.items()
    assert "max_tokens" not in first


def test_a_refused_system_role_is_folded_and_a_refused_field_of_the_users_stops_the_run(server):
    def answer(body):
        if "seed" in body and body["seed"] == 77:
            return failure(400, "seed is not supported")
        has_system = body["messages"][0]["role"] == "system"
        return failure(400, "No such role") if has_system else completion("Yes")

    server.answer, model = answer, eh.load(server.url)
    assert model.reply([TALK], ANSWER, 0)[0].text == "Yes"
    assert server.requests[-1]["messages"][0] == {"role": "user", "content": "Be kind.\n\nHi"}
    with pytest.raises(eh.InputError, match="seed is not supported"):
        model.reply([Conversation.of(TURNS, {"seed": 77})], ANSWER, 0)


def test_kept_replies_go_by_the_whole_conversation(server):
    others = [Conversation.of(TURNS[1:]), Conversation.of(TURNS, {"user": "a"}), TALK]
    server.answer = lambda body: completion(f"Reply {len(server.requests)}")
    model = eh.load(server.url, concurrency=1)
    with pytest.raises(KeyboardInterrupt), model.running(4):
        model.reply([TALK], ANSWER, 0)
        raise KeyboardInterrupt
    model = eh.load(server.url, concurrency=1, resume=True)
    with model.running(4):
        replies = model.reply([TALK, *others], ANSWER, 0)
    assert [each.text for each in replies] == [f"Reply {n}" for n in (1, 2, 3, 4)]
    assert len(server.requests) == 4
