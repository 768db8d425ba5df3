"""A stand-in for the Hugging Face Hub, which serves folders on the loopback address."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import huggingface_hub
import pytest
import transformers as hf

COMMIT = "c0ffee" + "0" * 34


class Handler(BaseHTTPRequestHandler):
    """Serves each `OWNER/NAME` folder under the server's `root`."""

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        name, action, rest = re.match(r"(?:/api/models)?/([^/]+/[^/]+)/?(\w*)/?(.*)", path).groups()
        folder = self.server.root / name
        if not folder.is_dir():
            return self.answer(404, error="RepoNotFound")
        file = folder / rest.partition("/")[2]
        if not file.exists():
            return self.answer(404, error="EntryNotFound")
        if action == "resolve":
            return self.answer(200, file.read_bytes())
        files = {f.relative_to(folder).as_posix(): f for f in folder.rglob("*") if f.is_file()}
        listed = [
            {"type": "file", "path": key, "size": f.stat().st_size, "oid": digest(f.read_bytes())}
            for key, f in files.items()
        ]
        info = {"id": name, "sha": COMMIT, "siblings": [{"rfilename": key} for key in files]}
        return self.answer(200, json.dumps(listed if action == "tree" else info).encode())

    do_HEAD = do_GET

    def answer(self, status, body=b"", error=None):
        self.send_response(status)
        headers = {"X-Repo-Commit": COMMIT, "ETag": digest(body), "Content-Length": len(body)}
        for key, value in (headers | ({"X-Error-Code": error} if error else {})).items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def digest(content):
    return hashlib.sha1(content).hexdigest()


@pytest.fixture(name="hub")
def running_hub(tmp_path, monkeypatch):
    """The folder whose `OWNER/NAME` folders are on the Hub."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root, address = tmp_path / "served", f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        constants = huggingface_hub.constants
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", address)
        monkeypatch.setattr(hf.utils.hub, "_hf_api", None, raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server.root
        server.shutdown()
