"""An HTTP endpoint that records what it is sent, and can be told to hang or to fail."""

import contextlib
import json
import ssl
import threading
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from services.process import wait_for

HANG = "hang"  # never answer
DRIP = "drip"  # keep sending an answer that never ends, so that no single read times out


class Answer(NamedTuple):
    status: int
    headers: dict | None = None
    body: bytes = b""


class Request(NamedTuple):
    path: str
    headers: Message
    body: bytes
    status: int | None = None  # of the answer; None where it got none

    def json(self):
        return json.loads(self.body)


class Receiver:
    """A context manager. `answer` can be changed at any time.

    It is a status, an `Answer`, `HANG`, `DRIP`, or a function from the `Request` to one of those.
    With `certificates`, it speaks HTTPS.
    """

    def __init__(self, answer=200, certificates=None):
        self.answer = answer
        self.requests = []
        self.closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.receiver = self
        self.url = f"{'https' if certificates else 'http'}://127.0.0.1:{self._server.server_port}"
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates.cert_file, certificates.key_file)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    def accepted(self):
        """The JSON bodies of the requests that were answered with 2xx."""
        return [request.json() for request in self.requests if request.status in range(200, 300)]

    def wait_for(self, count=1, timeout=60):
        """The accepted bodies, once there are `count` of them."""
        wait_for(lambda: len(self.accepted()) >= count, timeout, lambda: f"{count}: {self.requests}", 0.02)
        return self.accepted()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server.receiver
        request = Request(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        answer = receiver.answer
        answer = answer(request) if callable(answer) else answer
        with contextlib.suppress(ConnectionError):
            if answer in (HANG, DRIP):
                receiver.requests.append(request)
                self._stall(b"." if answer == DRIP else b"")
            else:
                answer = Answer(answer) if isinstance(answer, int) else answer
                receiver.requests.append(request._replace(status=answer.status))
                self._reply(answer)

    def _stall(self, drop):
        if drop:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
        while not self.server.receiver.closing.wait(0.05):
            self.wfile.write(drop)

    def _reply(self, answer):
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(answer.body), **(answer.headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, *_):
        pass
