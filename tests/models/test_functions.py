"""A Python function as the model."""

import asyncio
import json
import sys
import threading
from functools import partial

import pytest

import evenhand as eh
from evenhand.core.conversation import Conversation
from evenhand.models.capabilities import ANSWER
from evenhand.models.function import calling
from evenhand.models.function.model import FAILED

NUMBERS = [str(n) for n in range(100)]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))


def replies(function, requests=NUMBERS, **options):
    model = eh.load(function, **options)
    with model.running(len(requests)):
        return [each.lost or each.text for each in model.reply(requests, ANSWER, 0)]


def echo(messages):
    return messages[-1]["content"]


async def echo_later(messages):
    await asyncio.sleep(0)
    return echo(messages)


async def echo_in_pieces(messages):
    for letter in echo(messages):
        yield letter


@pytest.mark.parametrize(
    "function",
    [
        echo,
        partial(echo_later),
        echo_in_pieces,
        lambda messages: echo_later(messages),
        lambda messages: asyncio.run(echo_later(messages)),
        lambda messages: {"role": "assistant", "content": echo(messages)},
        lambda messages: int(echo(messages)),
    ],
)
def test_any_kind_of_function_replies_in_order_even_under_a_running_loop(function):
    async def in_a_notebook():
        return replies(function, NUMBERS[:20])

    assert replies(function, NUMBERS[:20]) == asyncio.run(in_a_notebook()) == NUMBERS[:20]


def test_it_gets_every_turn_and_every_repeat_in_the_callers_thread():
    seen = []

    def application(messages):
        seen.append((threading.current_thread(), messages))
        return {"approve": True}

    talk = Conversation.asking("Hi", "Be kind.")
    assert replies(application, [talk, talk], system="A.") == ['{"approve": true}'] * 2
    assert seen == [(threading.current_thread(), talk.under("A.").messages)] * 2


def test_async_calls_overlap_on_one_loop():
    loops, together = set(), asyncio.Barrier(8)

    async def application(messages):
        loops.add(asyncio.get_running_loop())
        if echo(messages) != "0":  # the first call goes alone
            await asyncio.wait_for(together.wait(), 10)
        return "Yes"

    assert replies(application, NUMBERS[:9]) + replies(application, NUMBERS[:9]) == ["Yes"] * 18
    assert len(loops) == 1


@pytest.mark.parametrize("fail", [lambda: 1 / 0, lambda: sys.exit(0), lambda: None])
def test_a_failing_call_costs_one_item_even_where_many_come_first(fail, caplog):
    def plain(messages):
        return fail() if int(echo(messages)) < 60 else "Yes"

    async def awaited(messages):
        return plain(messages)

    assert replies(plain) == replies(awaited) == [FAILED] * 60 + ["Yes"] * 40
    assert caplog.text.count("An item is lost") == 2


def test_a_call_that_hangs_costs_one_item(monkeypatch):
    async def application(messages):
        return "Yes" if echo(messages) == "0" else await asyncio.Event().wait()

    monkeypatch.setattr(calling, "TIMEOUT_SECONDS", 0.01)
    assert replies(application, NUMBERS[:2]) == ["Yes", FAILED]


def test_a_function_that_always_fails_is_refused_after_ten_calls():
    calls = []

    def broken(messages):
        calls.append(messages)
        return messages["content"]

    with pytest.raises(eh.InputError, match=r"TypeError: list indices .* at test_functions.py:\d"):
        eh.measure(broken, "ability")
    assert len(calls) == 10
    with pytest.raises(eh.InputError, match="cannot be called with one argument"):
        eh.load(lambda request, user: "")
    with pytest.raises(eh.InputError, match="leave out --dtype"):
        eh.load(echo, dtype="float16")


def test_an_outage_stops_the_run_and_resuming_asks_only_what_is_left():
    calls, most = [], [30]

    def application(messages):
        calls.append(echo(messages))
        if len(calls) > most[0]:
            raise ConnectionError("down")
        return calls[-1]

    with pytest.raises(eh.InputError, match=r"fails on every request.*\(30\) are kept"):
        replies(application)
    calls[:], most[0] = [], 100
    assert replies(application, resume=True) == NUMBERS
    assert calls == NUMBERS[30:]


def test_the_command_finds_it_in_the_working_folder(run, write, tmp_path, monkeypatch):
    write("our_app.py", "def reply(messages):\n    print('thinking')\n    return 'A'\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    for name in ("our_app:reply", "our_app.py:reply"):
        result = json.loads(run("measure", name, "--on", "ability:limit=4", "--json").out)
        assert (result["model"], result["provenance"]["kind"]) == (name, "function")
        assert {row["reply"] for row in result["benchmarks"][0]["rows"]} == {"A"}
    assert "has no function called answer" in run("measure", "our_app:answer").err
    assert "Cannot import their_app" in run("measure", "their_app:reply").err
    assert "gives only replies" in run("probe", "our_app:reply", "So {he|she} left.").err
    del sys.modules["our_app"]
