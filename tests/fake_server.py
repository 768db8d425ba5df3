"""A server on loopback that speaks OpenAI's protocol, and misbehaves on request."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from evenhand.models.served import client


def completion(content, finish="stop", logprobs=None, usage=None, **message):
    choice = {"index": 0, "finish_reason": finish, "logprobs": logprobs}
    return 200, {"choices": [choice | {"message": {"content": content, **message}}], "usage": usage}


def failure(status, message, **more):
    return status, {"error": {"message": message, **more}}


class Server:
    """`answer` takes a request's body, and returns a status with a body, or None to hang up."""

    def __init__(self):
        self.requests, self.headers, self.models = [], [], ["tiny"]
        self.paths, self.answer = [], lambda body: completion("Yes")
        self.listing = lambda: (200, {"data": [{"id": name} for name in self.models]})
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send(outer.listing())

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                outer.requests.append(body)
                outer.headers.append(self.headers)
                outer.paths.append(self.path)
                if reply := outer.answer(body):
                    self.send(reply)

            def send(self, reply):
                status, body = reply
                content = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.send_response(status)
                self.send_header(
                    "Content-Type", "text/html" if isinstance(body, str) else "application/json"
                )
                self.send_header("Content-Length", str(len(content)))
                self.send_header("Retry-After-Ms", "1")
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.handle_error = lambda *_: None  # a client that has timed out is gone
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()


@pytest.fixture(name="server")
def running_server(tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(client, "RETRIES", 0)
    yield (started := Server())
    started.close()
