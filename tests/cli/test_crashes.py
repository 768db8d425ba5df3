"""Status 1 says that a model failed, so nothing else may exit with it."""

import errno
import sys

import pytest


def failing(monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("evenhand.cli.options.Loading.load", fail)


@pytest.mark.parametrize(
    "error", [KeyError("oops"), RuntimeError("oops"), EOFError("oops"), SystemExit("oops")]
)
def test_a_crash_shows_its_cause_and_exits_4(run, monkeypatch, error):
    failing(monkeypatch, error)
    done = run("generate", "model", "Hi")
    assert (done.code, "Traceback" in done.err, "oops" in done.err) == (4, True, True)


def test_a_closed_pipe_is_no_failed_gate(run, monkeypatch):
    failing(monkeypatch, BrokenPipeError(errno.EPIPE, "Broken pipe"))
    for name in ("stdout", "stderr"):  # typer replaces them
        monkeypatch.setattr(sys, name, getattr(sys, name))
    assert run("generate", "model", "Hi").code == 141
