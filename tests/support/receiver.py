"""A receiver of webhooks on loopback, which checks signatures as the manual says to."""

import json
import re
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.machine import REPO, wait_until


def is_genuine(secret, headers, body):
    """The manual's own function, run as written."""
    text = (REPO / "docs/monitoring.md").read_text()
    exec(re.search(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)[1], names := {})
    return names["is_genuine"](secret, headers, body)


@dataclass(frozen=True)
class Post:
    path: str
    headers: Message
    body: bytes

    @property
    def payload(self):
        return json.loads(self.body)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.posts.append(Post(self.path, self.headers, body))
        answer = self.server.answers.pop(0) if self.server.answers else 204
        if callable(answer):
            answer(self)
            return
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_POST  # as a redirect that was followed would come

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """It holds its port from the start, but refuses connections until `start`.

    `answers` are used up in turn: a status, a status with headers, or a function of the handler.
    """

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.socket.bind(self.server_address)
        self.port = self.socket.getsockname()[1]
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.port}/hook"
        self.posts, self.answers, self.is_up = [], [], False

    def start(self):
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        self.is_up = True
        return self

    def __exit__(self, *_):
        if self.is_up:
            self.shutdown()
        self.server_close()

    def wait_for(self, event):
        """The posts of an event, once there is one."""
        return wait_until(lambda: [p for p in self.posts if p.payload["type"] == event], event)
