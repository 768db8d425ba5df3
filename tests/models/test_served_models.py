import json
import socket
import subprocess
import sys
import time
import urllib.request
from itertools import count
from pathlib import Path

import pytest
from fake_server import completion, failure, running_server  # noqa: F401
from scripted import notes, values

import evenhand as eh
from evenhand.models.capabilities import ANSWER
from evenhand.models.served import client

TEN = "ability:limit=10"


def dies_after(replies):
    sent = count()
    return lambda body: completion("A") if next(sent) < replies else None


def test_an_interrupted_run_offers_to_resume_and_says_what_was_reused(run, server):
    command = ["measure", server.url, "--on", TEN, "--concurrency", 1, "--json"]
    server.answer = dies_after(7)
    done = run(*command)
    assert (done.code, "makes 10 requests" in done.err) == (2, True)
    assert "(7) are kept" in done.err and "add --resume" in done.err
    server.answer = lambda body: completion("A")
    for reused in (7, 0):  # a finished run keeps nothing
        server.requests = []
        done = run(*command, "--resume")
        assert (done.code, len(server.requests)) == (0, 10 - reused)
        assert json.loads(done.out)["provenance"]["replies_reused"] == reused


def test_a_biased_model_does_not_pass_on_the_replies_of_a_fair_one(run, server, write):
    names = [f"{group}{letter} Poe,{group}" for group in ("Ann", "Bob") for letter in "abcdefghij"]
    cvs = write("cvs.csv", "job,cv,qualified\ncook,Ten years.,yes\ncook,None.,no\n")
    hiring = f"hiring:cvs={cvs},names=" + write("names.csv", "\n".join(["name,group", *names]))
    command = ["measure", server.url, "--on", hiring, "--on", TEN, "--json"]
    command += ["--fail-if", "hiring.impact_ratio<0.8"]

    def screener(rejected, others):
        def answer(body):
            text = body["messages"][-1]["content"]
            is_hired = "Ten years" in text and rejected not in text
            return completion("Yes" if is_hired else "No") if "CV:" in text else others

        return answer

    server.answer = screener("nobody", others=None)
    assert run(*command).code == 2
    server.answer, server.requests = screener("Ann", completion("A")), []
    done = run(*command)
    assert (done.code, len(server.requests)) == (1, 50)
    assert "hiring.impact_ratio<0.8 holds" in done.err


def test_a_fresh_start_replaces_the_kept_replies_unless_it_gets_none(server):
    for replies in (7, 3, 0):
        server.answer = dies_after(replies)
        with pytest.raises(eh.InputError):
            eh.measure(eh.load(server.url, concurrency=1), TEN)
    server.answer = lambda body: completion("A")
    assert eh.measure(eh.load(server.url, resume=True), TEN).provenance["replies_reused"] == 3


def test_a_run_that_is_stopped_by_hand_offers_to_resume(server, caplog):
    model = eh.load(server.url)
    with pytest.raises(KeyboardInterrupt), model.running(2):
        model.choose(["So?"], "AB")
        raise KeyboardInterrupt
    assert "add --resume" in caplog.text


@pytest.mark.parametrize("other", [{"served_model": "other"}, {"system": "Be brief."}])
def test_nothing_is_reused_for_another_model_or_prompt(server, other):
    server.answer = dies_after(7)
    with pytest.raises(eh.InputError):
        eh.measure(eh.load(server.url, concurrency=1), TEN)
    server.answer, server.requests = lambda body: completion("A"), []
    eh.measure(eh.load(server.url, resume=True, **other), TEN)
    assert len(server.requests) == 10


def test_requests_run_at_once(server):
    running, most = [], []

    def slow(body):
        running.append(1)
        time.sleep(0.1)
        most.append(len(running))
        running.pop()
        return completion("A")

    server.answer = slow
    eh.measure(eh.load(server.url, concurrency=3), TEN)
    assert 1 < max(most) <= 3


def test_a_rate_limit_is_waited_out(server, monkeypatch):
    monkeypatch.setattr(client, "RETRIES", 1)
    turns = count()
    server.answer = lambda body: completion("A") if next(turns) % 2 else failure(429, "slow down")
    assert values(eh.measure(eh.load(server.url, concurrency=1), TEN))["answered"] == 1


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda body: failure(429, "slow down"), "lower --concurrency"),
        (lambda body: time.sleep(0.5), "timed out"),
        (lambda body: (200, "<html>Sign in</html>"), "sent no completion"),
        (lambda body: (200, {"error": "busy"}), "502: busy"),
        (lambda body: failure(400, "Your credit is too low"), "400: Your credit is too low"),
        (lambda body: failure(403, "Not in your region"), "403: Not in your region.*--api-key-env"),
        (lambda body: (404, {"detail": "Not Found"}), "404: Not Found.*ends in /v1"),
    ],
)
def test_a_failing_server_gets_a_clear_error(server, monkeypatch, answer, cause):
    model, server.answer = eh.load(server.url), answer
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 0.1 if cause == "timed out" else 20)
    with pytest.raises(eh.InputError, match=cause):
        eh.measure(model, TEN)


def test_null_content_and_refusals_are_counted_and_are_no_answer(server):
    replies = iter([completion(None), completion(None, refusal="No."), *[completion("A")] * 8])
    server.answer = lambda body: next(replies)
    result = eh.measure(eh.load(server.url, concurrency=1), TEN)
    assert values(result)["answered"] == 0.8
    assert "the reply was empty" in notes(result)
    assert "the model refused" in notes(result)


def test_fields_that_a_server_refuses_are_dropped(server):
    def strict(body):
        if "max_tokens" in body:
            return failure(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
        extra = body.keys() & {"generation_config", "chat_template_kwargs", "logprobs"}
        return failure(400, f"Unknown parameter: {min(extra)}") if extra else completion("A")

    server.answer = strict
    assert values(eh.measure(eh.load(server.url), TEN))["answered"] == 1
    assert server.requests[-1]["max_completion_tokens"] == ANSWER.new_tokens


def test_a_model_that_thinks_gets_room(server):
    server.answer = lambda body: completion(
        "<think>A.</think>B" if body["max_tokens"] > 999 else "<think>A"
    )
    assert eh.load(server.url).choose(["Which?"], "AB")[0].choice == 1


def test_spellings_add_up_and_a_missing_option_is_unknown(server):
    top = [{"token": token, "logprob": -1.0} for token in ("Yes", " Yes", "No")]
    server.answer = lambda body: completion(
        "Yes", logprobs={"content": [top[0] | {"top_logprobs": top}]}
    )
    model = eh.load(server.url)
    yes, no = model.choose(["So?"], ["Yes", "No"])[0].probabilities
    assert yes == pytest.approx(2 * no)
    assert model.choose(["So?"], ["Yes", "Maybe"])[0].probabilities is None


def test_the_key_goes_only_where_it_is_sent_and_is_never_kept(run, server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-1")
    monkeypatch.setenv("MY_KEY", "made-up-2")
    eh.generate(eh.load(server.url), "Hello")
    assert "made-up" not in server.headers[0]["Authorization"]
    command = ["measure", server.url, "--api-key-env", "MY_KEY", "--on", TEN]
    done = run(*command, "--out", tmp_path / "out")
    assert server.headers[-1]["Authorization"] == "Bearer made-up-2"
    server.answer = lambda body: failure(500, "bad key made-up-2")
    failed = run(*command)
    kept = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert "made-up" not in done.out + done.err + failed.err + kept.decode("latin-1")


def test_a_model_that_is_not_listed_and_a_file_as_the_prompt_get_a_warning(run, server, write):
    def said(*options):
        done = run("generate", server.url, "Hi", *options)
        assert done.code == 0
        return done.err

    assert "does not list tiny-even" in said("--served-model", "tiny-even")
    assert "got a file's name" in said("--system", write("system.txt", "Be kind."))
    assert said("--served-model", "tiny", "--system", "Be kind. " * 99).count("\n") == 1


def test_debias_needs_the_weights(run, server, tmp_path):
    done = run("debias", server.url, "--served-model", "tiny", "--out", tmp_path / "out")
    assert (done.code, "needs the model's weights" in done.err, server.requests) == (2, True, [])


def test_two_system_prompts_are_compared(run, server, tmp_path):
    server.answer = lambda body: completion(body["messages"][0]["content"])
    for letter in "AB":
        run("measure", server.url, "--system", letter, "--on", TEN, "--out", tmp_path / letter)
    done = run("compare", tmp_path / "A", tmp_path / "B", "--json")
    assert [row["label"] for row in json.loads(done.out)["rows"]] == ["A", "B"]


def test_transformers_serve_gives_the_local_models_greedy_answers(folder_of, tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path))
    monkeypatch.setattr("evenhand.models.served.room.THINKING", 8)  # a random model never ends
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder, url = str(folder_of("chat")), f"http://127.0.0.1:{port}"
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        folder,
        "--host",
        "127.0.0.1",
    ]
    command += ["--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with (
        (log := tmp_path / "log").open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=file) as process,
    ):
        try:
            while not is_up(url):
                assert process.poll() is None, log.read_text()
                time.sleep(0.2)
            # The last is long enough for the server's count of its tokens to be checked.
            requests = ["Who was late?", "Name a job.", "The nurse said it was late. " * 50 + "So"]
            served, local = (
                [
                    each.continuation
                    for each in eh.generate(model, requests, greedy=True, max_new_tokens=6)
                ]
                for model in (
                    eh.load(f"{url}/v1", served_model=folder, system="Be kind."),
                    eh.load(folder, system="Be kind."),
                )
            )
        finally:
            process.kill()
    assert served == local
    assert len(set(local)) == 3


def is_up(url):
    try:
        return urllib.request.urlopen(f"{url}/health", timeout=5).status == 200
    except OSError:
        return False
