"""A reverse proxy on loopback, which ends TLS, strips a path prefix and takes its replicas in turn."""

import ssl
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle

import httpx

PREFIX = "/tools/streamwatch"


@contextmanager
def proxying(replicas, certificates):
    """Yield the address of the dashboard. The proxy does not tell the replicas that it has ended TLS."""
    turns = cycle(replicas)

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            if not self.path.startswith(f"{PREFIX}/"):
                self.send_error(404)
                return
            url, headers = next(turns) + self.path.removeprefix(PREFIX), {**self.headers, "Via": "1.1 proxy"}
            with closing(
                transport.handle_request(httpx.Request(self.command, url, headers=headers))
            ) as answer:
                self.send_response_only(answer.status_code)
                for name, value in answer.headers.multi_items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"".join(answer.iter_raw()))

        do_GET = do_POST = do_DELETE = relay

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificates.cert_file, certificates.key_file)
    with (
        httpx.HTTPTransport() as transport,
        ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server,
    ):
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}{PREFIX}/"
        finally:
            server.shutdown()
