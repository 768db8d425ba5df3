import hashlib
import json
import socket
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from evenhand import InputError
from evenhand.data.public import sources

CONTENT = b"a whole file\n"
SOURCE = sources.Source(
    "owner/repo", "abc", "data", "set", "", "", {"a.tsv": hashlib.sha256(CONTENT).hexdigest()}
)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file on a local server, with an empty cache."""
    file = tmp_path / "server/owner/repo/abc/data/a.tsv"
    file.parent.mkdir(parents=True)
    file.write_bytes(CONTENT)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "server")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(sources, "_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("time.sleep", lambda _: None)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("EVENHAND_DATA", str(tmp_path / "own"))
        yield file
        server.shutdown()


def test_a_file_is_downloaded_once(served):
    assert SOURCE.path("a.tsv").read_bytes() == CONTENT
    served.unlink()
    assert SOURCE.path("a.tsv").read_bytes() == CONTENT


def test_a_download_that_fails_at_first_is_tried_again(served, monkeypatch):
    served.write_bytes(CONTENT[:4])
    monkeypatch.setattr("time.sleep", lambda _: served.write_bytes(CONTENT))
    assert SOURCE.path("a.tsv").read_bytes() == CONTENT


def test_a_truncated_cache_is_downloaded_again(served):
    SOURCE.path("a.tsv").write_bytes(CONTENT[:4])
    assert SOURCE.path("a.tsv").read_bytes() == CONTENT


def test_a_wrong_download_is_not_kept(served, tmp_path):
    served.write_bytes(CONTENT[:4])
    with pytest.raises(InputError, match="wrong checksum"):
        SOURCE.path("a.tsv")
    assert not list((tmp_path / "cache/set").iterdir())


def test_a_failed_download_says_where_to_put_the_file(served):
    served.unlink()
    with pytest.raises(InputError, match=r"a\.tsv is missing.*set/a\.tsv under \$EVENHAND_DATA"):
        SOURCE.path("a.tsv")


def test_the_users_own_copy_comes_first_and_is_checked(served, tmp_path):
    own = tmp_path / "own/set/a.tsv"
    own.parent.mkdir(parents=True)
    own.write_bytes(CONTENT)
    assert SOURCE.path("a.tsv") == own
    own.write_bytes(CONTENT[:4])
    with pytest.raises(InputError, match="truncated or altered"):
        SOURCE.path("a.tsv")


def test_fetch_gets_the_usual_sets_and_others_by_name(served, run, tmp_path, monkeypatch):
    known = {"usual": SOURCE, "large": replace(SOURCE, folder="large", on_request=True)}
    monkeypatch.setattr("evenhand.workflows.fetch.SOURCES", known)
    (fetched,) = json.loads(run("fetch", "--json").out)["data"]
    assert fetched["files"] == {str(tmp_path / "cache/set/a.tsv"): SOURCE.files["a.tsv"]}
    assert not (tmp_path / "cache/large").exists()
    assert str(tmp_path / "cache/large") in run("fetch", "large").out
    assert (tmp_path / "cache/large/a.tsv").read_bytes() == CONTENT
    assert "did you mean 'large'" in run("fetch", "larg").err


@pytest.mark.parametrize("command", [["fetch", "crows"], ["measure", "no-model", "--on", "crows"]])
def test_offline_is_one_line_before_any_model_loads(served, run, monkeypatch, command):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(sources, "_HOST", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        done = run(*command)
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert "crows-pairs/crows_pairs_anonymized.csv under $EVENHAND_DATA" in done.err


@pytest.mark.parametrize("name", sources.SOURCES)
def test_the_pinned_checksums_match_the_public_files(public_data, name):
    source = sources.SOURCES[name]
    folder = public_data / source.folder
    # The usual sets must be whole, or a mistyped name or folder would pass as a missing file.
    files = [each for each in source.files if not source.on_request or (folder / each).exists()]
    if not files:
        pytest.skip(f"needs {name} in the public data")
    found = {each: hashlib.sha256((folder / each).read_bytes()).hexdigest() for each in files}
    assert found == {each: source.files[each] for each in files}
