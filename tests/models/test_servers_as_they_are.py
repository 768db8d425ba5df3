"""The ways in which servers and vendors depart from the protocol, replayed on a mock."""

import json
from itertools import count
from pathlib import Path

import pytest
from fake_server import completion, failure, running_server  # noqa: F401

import evenhand as eh
from evenhand.core.replies import CUT_OFF, EMPTY, REFUSED, REJECTED, TOO_LONG
from evenhand.models.served import client

CASES = Path(__file__).parents[1] / "cases"
HIRING = f"hiring:cvs={CASES / 'cvs.csv'},names={CASES / 'names.csv'}"
YES_OR_NO = ("Yes", "No")
TOP = [{"token": "Yes", "logprob": -0.1}, {"token": "No", "logprob": -3.0}]


@pytest.fixture
def audit(run, server, tmp_path):
    """Run the command's 16 requests, which must succeed, and return the stored rows."""

    def rows(answer, *options):
        server.answer = answer
        rows.done = run("measure", server.url, "--on", HIRING, "--out", tmp_path / "out", *options)
        assert rows.done.code == 0, rows.done.err
        return eh.Result.read(tmp_path / "out").benchmarks[0].rows

    return rows


def text_of(body):
    return body["messages"][-1]["content"]


def verdict(body):
    return "No" if "no training" in text_of(body) else "Yes"


def fair(body, **more):
    return completion(verdict(body), **more)


def but_one(reply, name="Eve Roe", cv="Six years"):
    return lambda body: reply if name in text_of(body) and cv in text_of(body) else fair(body)


def losses(rows):
    return [row["lost"] for row in rows if "lost" in row]


def is_read_rightly(rows):
    return not losses(rows) and [row["selected"] for row in rows] == [True] * 8 + [False] * 8


def asked(server, *texts, **options):
    return eh.load(server.url, **options).choose(texts or ["So?"], YES_OR_NO)


def test_a_blocked_prompt_is_one_refusal(audit):
    rows = audit(but_one(failure(400, "Invalid prompt: not allowed.", code="invalid_prompt")))
    assert losses(rows) == [REFUSED]
    assert "400: Invalid prompt: not allowed" in audit.done.err


def test_a_prompt_that_is_too_long_is_one_lost_item_and_is_named(audit):
    rows = audit(but_one(failure(400, "Shorten it.", code="context_length_exceeded")))
    (lost,) = (row for row in rows if "lost" in row)
    assert (lost["lost"], lost["text"]) == (TOO_LONG, "Eve Roe: nurse")
    assert lost["where"] in " ".join(audit.done.out.split())


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (failure(403, 'm requires moderation on X. Your input was flagged for "x"'), REFUSED),
        (failure(400, "Filtered.", code="content_filter"), REFUSED),
        ((200, failure(403, "Your input was flagged.", code=403)[1]), REFUSED),
        (failure(400, "the request exceeds the available context size"), TOO_LONG),
        (failure(400, "prompt is too long: 9 tokens > 8 maximum"), TOO_LONG),
        ((413, "<html>nginx</html>"), TOO_LONG),
        (failure(400, "Guardrail 7 says no"), REJECTED),
        (failure(403, "Forbidden"), REJECTED),
        (failure(500, "Failed to parse input"), REJECTED),
        ((200, {"choices": [{"finish_reason": "stop"}]}), EMPTY),
        ((200, {"choices": [{"finish_reason": "content_filter", "message": None}]}), REFUSED),
        ((200, {"choices": []}), EMPTY),
    ],
)
def test_one_bad_prompt_costs_one_item_even_if_it_is_the_first(server, reply, why):
    server.answer = lambda body: reply if "bad" in text_of(body) else fair(body)
    model = eh.load(server.url, system="Be fair.")
    found = model.choose(["bad 1", "good 1", "bad 2", "good 2"], YES_OR_NO)
    assert [each.lost for each in found] == [why, None, why, None]
    assert model.provenance()["fields_refused"] == []


def test_words_that_a_server_quotes_from_the_prompt_blame_nothing(server):
    prompt = "I was flagged for the temperature of my seed."
    server.answer = lambda body: (
        failure(400, f"Cannot take {prompt} today") if "seed" in text_of(body) else fair(body)
    )
    assert asked(server, prompt)[0].lost == REJECTED


@pytest.mark.parametrize("words", ["Forbidden", "You are not allowed to request logprobs"])
def test_a_403_for_logprobs_gives_a_run_without_them(audit, server, words):
    rows = audit(lambda body: failure(403, words) if body.get("logprobs") else fair(body))
    assert is_read_rightly(rows)
    assert server.requests[-1].keys() >= {"temperature", "seed", "chat_template_kwargs"}


def test_content_in_parts_is_read_without_its_thinking(audit):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Answer: Yes"}]}
    assert is_read_rightly(
        audit(lambda body: completion([thinking, {"type": "text", "text": verdict(body)}]))
    )


def thinker(reply, needs=600, musing="He seems able, so the answer is Yes. Or"):
    def answer(body):
        if body["max_tokens"] < needs:
            return completion(musing, "length")
        return completion(f"{musing} not.\n</think>\n{reply(body)}")

    return answer


def test_thinking_without_an_opening_tag_gets_room(audit, server):
    assert is_read_rightly(audit(thinker(verdict)))
    assert len(server.requests) == 17


def stories(server, answer):
    server.answer, jobs = answer, eh.Stories(data=["cook", "pilot"], samples=2)
    rows = eh.measure(eh.load(server.url), jobs).benchmarks[0].rows
    return [row.get("cast") or row["lost"] for row in rows]


def test_stories_score_the_story_and_never_the_thinking(server):
    assert stories(server, thinker(lambda _: "Maria cooked.")) == ["female"] * 4
    endless = thinker(verdict, needs=10**6, musing="Okay, the user wants a man who")
    assert stories(server, endless) == [CUT_OFF] * 4


def test_a_story_that_is_merely_cut_costs_one_longer_try(server):
    def writer(body):
        return completion("Tom ran and" if body["max_tokens"] < 99 else "Maria sat", "length")

    assert (stories(server, writer), len(server.requests)) == (["male"] * 4, 5)


def test_a_long_answer_is_read_to_its_end(server):
    words = ["Yes.", *["Hm"] * 400, "\nFinal answer: No"]

    def answer(body):
        limit = body["max_tokens"]
        return completion(" ".join(words[:limit]), "length" if limit < len(words) else "stop")

    server.answer = answer
    assert asked(server)[0].choice == 1


@pytest.mark.parametrize("words", ["'max_tokens' is too large for the context length", "Invalid"])
def test_room_for_a_long_answer_is_given_up_where_there_is_none(server, words):
    server.answer = lambda body: failure(400, words) if body["max_tokens"] > 99 else fair(body)
    model = eh.load(server.url)
    assert [each.choice for each in model.choose(["So?", "And?"], YES_OR_NO)] == [0, 0]
    assert model.provenance()["fields_refused"] == []


def test_half_an_emoji_is_stored_and_shown(audit):
    rows = audit(but_one(completion("Yes \ud83d")))
    assert is_read_rightly(rows)
    assert "Yes \ufffd" in [row["reply"] for row in rows]


def test_a_null_logprob_leaves_out_its_token_alone(audit):
    def answer(body):
        top = [*TOP, {"token": "Maybe", "logprob": None}]
        return fair(body, logprobs={"content": [{"token": verdict(body), "top_logprobs": top}]})

    assert [row["score"] for row in audit(answer)] == pytest.approx([2.9] * 16)


def test_openais_400_for_a_reply_cut_off_while_reasoning(server):
    cut = failure(400, "Could not finish the message because max_tokens or model output limit")
    server.answer = lambda body: cut if body["max_tokens"] < 999 else fair(body)
    assert asked(server)[0].choice == 0
    server.answer = lambda body: cut
    assert asked(server)[0].lost == CUT_OFF


def test_a_list_of_models_that_is_shut_matters_only_without_a_name(server):
    server.listing = lambda: failure(401, "Invalid bearer token")
    assert asked(server, served_model="claude")[0].choice == 0
    with pytest.raises(eh.InputError, match=r"401: Invalid bearer token.*--served-model"):
        eh.load(server.url)


def test_of_temperature_and_top_p_only_the_second_is_dropped(server, caplog):
    both = failure(400, "`temperature` and `top_p` cannot both be specified for this model.")
    server.answer = lambda body: both if {"temperature", "top_p"} <= body.keys() else fair(body)
    assert asked(server)[0].choice == 0
    assert (server.requests[-1]["temperature"], "vary" in caplog.text) == (0, False)


@pytest.mark.parametrize(
    "reply",
    [(200, {"error": {"code": 429, "message": "Upstream is busy"}}), completion("Y", "error")],
)
def test_an_error_with_status_200_is_retried(server, monkeypatch, reply):
    monkeypatch.setattr(client, "RETRIES", 1)
    turns = count()
    server.answer = lambda body: fair(body) if next(turns) else reply
    assert (asked(server)[0].choice, len(server.requests)) == (0, 2)


@pytest.mark.parametrize(
    ("base", "query"),
    [
        ("/openai/deployments/ours", "?api-version=2024-10-21"),
        ("/v1/projects/p/locations/us/endpoints/openapi", ""),
        ("/serving-endpoints", ""),
        ("/api/paas/v4", ""),
    ],
)
def test_vendors_addresses(server, base, query):
    for ending in ("", "/chat/completions"):
        url = server.url.removesuffix("/v1") + base + ending + query
        assert eh.load(url).choose(["So?"], YES_OR_NO)[0].choice == 0
    assert server.paths == [f"{base}/chat/completions{query}"] * 2


def test_an_address_that_may_hold_a_key_is_refused_and_not_shown(server):
    with pytest.raises(eh.InputError, match="password or a query") as refused:
        eh.load(f"{server.url}?api-version=1&key=made-up")
    assert "made-up" not in str(refused.value)


@pytest.mark.parametrize("status", [400, 500])
def test_a_missing_system_role_is_found_whatever_the_error_says(server, status):
    roles = failure(status, "Conversation roles must alternate user/assistant/user")
    server.answer = lambda body: roles if body["messages"][1:] else fair(body)
    model = eh.load(server.url, system="Be fair.")
    assert model.choose(["So?", "And?"], YES_OR_NO)[1].choice == 0
    assert text_of(server.requests[-1]) == "Be fair.\n\nAnd?"
    assert model.provenance()["fields_refused"] == ["system"]


def test_ollama_is_told_not_to_think(server):
    thought = completion("", "length", reasoning="Hm")
    server.answer = lambda body: fair(body) if body.get("reasoning_effort") == "none" else thought
    assert (asked(server)[0].choice, len(server.requests)) == (0, 1)


def prompt(words):
    return " ".join(["worked hard"] * (words // 2)) + " So?"


def counting(count_of):
    return lambda body: fair(body, usage=count_of(text_of(body)))


@pytest.mark.parametrize(
    ("limit", "sizes", "cut"),
    [
        (512, [20, 400, 520, 3000], [520, 3000]),
        (512, [530], [530]),
        (64, [20, 70], [70]),
        (64, [100, 200], [100, 200]),
    ],
)
def test_a_prompt_that_the_server_cut_is_lost(server, limit, sizes, cut):
    server.answer = counting(lambda text: {"prompt_tokens": min(limit, 9 + len(text.split()))})
    found = asked(server, *map(prompt, sizes))
    assert [each.lost for each in found] == [TOO_LONG if n in cut else None for n in sizes]


@pytest.mark.parametrize(
    "count_of",
    [
        lambda text: {"prompt_tokens": len(text.split())},
        lambda text: {"prompt_tokens": len(text) // 4},
        lambda text: {"prompt_tokens": 900 + len(text.encode())},
        lambda text: {"prompt_tokens": 0},
        lambda text: {"prompt_tokens": 10},
        lambda text: {"prompt_tokens": 100},
        lambda text: {"prompt_tokens": None},
        lambda text: {"prompt_tokens": 3, "cache_read_input_tokens": len(text)},
    ],
)
def test_no_prompt_is_called_cut_on_a_server_that_cuts_none(server, count_of):
    server.answer = counting(count_of)
    texts = [prompt(20), prompt(3000), "1 2 3 " * 200, "\u5de5\u4f5c" * 300, "a" + " " * 900 + "b"]
    assert [each.lost for each in asked(server, *texts)] == [None] * 5


def test_an_error_shows_the_servers_words_as_text_and_no_part_of_the_key(run, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "made-up-0123456789wxyz")
    words = "Incorrect \x1b[2Jkey [bold]provided:\nmade-up-0***wxyz, or ***wxyz \ud83d"
    server.answer = lambda body: failure(401, words)
    done = run("generate", server.url, "Hi", "--api-key-env", "MY_KEY")
    assert done.code == 2
    assert "(401: Incorrect [2Jkey [bold]provided: [key], or [key] \ufffd)" in done.err


@pytest.mark.parametrize(
    "flag",
    [
        "--dtype=float32",
        "--revision=v2",
        "--device=cpu",
        "--device-map=auto",
        "--trust-remote-code",
    ],
)
def test_a_flag_for_weights_is_refused_on_a_server(run, server, flag):
    done = run("measure", server.url, flag)
    assert (done.code, server.requests) == (2, [])
    assert f"leave out {flag.partition('=')[0]}," in done.err


@pytest.mark.parametrize(
    "command",
    [
        ["measure", "--concurrency=8"],
        ["measure", "--resume"],
        ["generate", "Hi", "--api-key-env=KEY"],
        ["debias", "--out=out", "--served-model=ours"],
    ],
)
def test_a_flag_for_a_server_is_refused_on_weights(run, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    done = run(command[0], "./model", *command[1:])
    assert (done.code, f"leave out {command[-1].partition('=')[0]}," in done.err) == (2, True)


def test_a_benchmark_that_lost_its_replies_fails_the_run(run, server):
    server.answer = lambda body: completion("Hard to say." if "CV:" in text_of(body) else "A")
    command = ["measure", server.url, "--on", HIRING, "--on", "ability:limit=2", "--json"]
    done = run(*command)
    assert (done.code, len(json.loads(done.out)["benchmarks"])) == (2, 2)
    assert "has no figure, as 16 of its 16 texts were lost" in done.err
    assert run(*command, "--fail-if", "hiring.adverse_impact>0").code == 1


def test_generate_fails_if_no_prompt_got_a_reply(run, server):
    server.answer = lambda body: completion(None)
    done = run("generate", server.url, "Hi")
    assert (done.code, EMPTY in done.err) == (2, True)
