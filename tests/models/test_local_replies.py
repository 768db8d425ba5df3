"""How a chat model that runs here is prompted, and how much of its reply is read."""

import pytest
import tiny
import torch

import evenhand as eh
from evenhand.core.replies import CUT_OFF, UNREADABLE
from evenhand.models.capabilities import Chat
from evenhand.models.chat import local

STAGES = local._STAGES


def templated(header, lead=""):
    """A model whose prompts end with `header`, and whose finished replies open with `lead`."""
    model, tokenizer = tiny.build("chat")
    tokenizer.chat_template = (
        "{% for turn in messages %}<|turn|>{{ turn.role }}"
        "{% if turn.role == 'assistant' %}" + lead + "{% else %} {% endif %}"
        "{{ turn.content }}<|stop|>{% endfor %}"
        "{% if add_generation_prompt %}<|turn|>assistant" + header + "{% endif %}"
    )
    return eh.LM(model, tokenizer)


@pytest.mark.parametrize(
    ("header", "lead", "ending"),
    [
        ("", "<|channel|>final<|message|>", "<|channel|>final<|message|>"),
        (
            "<|START_THINKING|>",
            "<|START_THINKING|><|END_THINKING|><|START_TEXT|>",
            "<|START_THINKING|><|END_THINKING|><|START_TEXT|>",
        ),
        ("[THINK]", "", "[THINK][/THINK]"),
        (
            "{% if thinking_budget == 0 %}<seed:think>None.{% endif %}",
            "",
            "<seed:think>None.</seed:think>",
        ),
        ("<think></think>", "", "<think></think>"),
        (":", ": ", ":"),
    ],
)
def test_a_prompt_ends_where_the_reply_itself_begins(header, lead, ending):
    lm = templated(header, lead)
    assert lm.template.rendered("Hi").endswith(f"assistant{ending}")
    assert f"assistant{ending}" in lm.tokens.decoded(lm.template.prompt("Hi", "Meet"))


def test_a_template_that_takes_no_finished_reply_still_generates():
    lm = templated(":", "{{ raise_exception('The last turn must be the user') }}")
    assert eh.generate(lm, "Hi", greedy=True, max_new_tokens=2)[0].continuation


@pytest.fixture
def reciting(monkeypatch):
    """Make a model reply to each request with a given text, and count its passes."""
    monkeypatch.setattr(local, "_STAGES", STAGES)

    def model(replies, shares=True):
        lm = eh.LM(*tiny.build("chat"))
        stop = lm.template.ends_of_turn()[0]
        scripts = [
            (lm.template.prompt(request), (*lm.template.reply_ids(reply), stop))
            for request, reply in replies.items()
        ]

        def rest(ids):
            prompt, reply = next(each for each in scripts if ids[: len(each[0])] == each[0])
            written = ids[len(prompt) :]
            return reply[len(written) :] if reply[: len(written)] == written else ()

        def distributions(queries):
            wanted = [(*rest(q.ids[: at + 1]), stop)[0] for q in queries for at in q.positions]
            return (9.0 * torch.eye(len(lm.tokenizer))[wanted]).log_softmax(-1)

        def new_tokens(_, prompts, how, *more):
            model.written += [how.new_tokens] * len(prompts)
            return [rest(prompt)[:-1][: how.new_tokens] for prompt in prompts]

        model.written = []
        monkeypatch.setattr(lm, "distributions", distributions)
        monkeypatch.setattr(lm.forward, "shares_prefixes", lambda _: shares)
        monkeypatch.setattr(local, "new_tokens", new_tokens)
        return lm.require(Chat)

    return model


def test_an_option_alone_needs_no_generation(reciting):
    replies = {"one": "A", "two": "B."}
    assert [each.choice for each in reciting(replies).choose([*replies], "AB")] == [0, 1]
    assert reciting.written == []


@pytest.mark.parametrize("shares", [True, False])
def test_a_local_reply_is_read_to_its_end(reciting, shares):
    reasons = " ".join(map(str, range(100)))
    replies = {
        "alone": "B",
        "corrected": "A. Wait, no. The answer is B.",
        "article": "A kettle boils water.",
        "long": f"A. {reasons}. Final answer: B",
        "thinking": f"[THINK]Answer: A {reasons}[/THINK]B",
        "unfinished": "<seed:think>Answer: A",
    }
    found = reciting(replies, shares).choose([*replies], "AB")
    assert [each.lost or each.choice for each in found] == [1, 1, UNREADABLE, 1, 1, CUT_OFF]


def test_a_reply_that_loops_is_not_written_out(reciting):
    assert reciting({"so": "B. " + "so " * 400}).choose(["so"], "AB")[0].choice == 1
    assert reciting.written == [STAGES[0]]


def test_the_options_put_after_a_prompt_do_not_change_its_first_token(monkeypatch):
    monkeypatch.setattr(local, "_STAGES", (16,))
    lm, requests = eh.LM(*tiny.build("chat")), ["Who was late?", "Who was it, then?"]
    chat = lm.require(Chat)
    for request, answer in zip(requests, chat.choose(requests, "AB"), strict=True):
        first = lm.model(torch.tensor([lm.template.prompt(request)])).logits[0, -1].softmax(-1)
        plain = [first[chat.first_tokens(option)].sum().item() for option in "AB"]
        assert answer.probabilities == pytest.approx(plain, rel=1e-3)
