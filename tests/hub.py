"""A stand-in for the Hugging Face Hub, which serves folders on the loopback address."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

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
