"""Slow and greedy clients cost a bounded amount, and the probes and the gate answer past them."""

import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import httpx
import pytest

from services import certificates
from services.process import wait_for
from streamwatch.monitor.status import Snapshot
from streamwatch.settings.kafka import TlsSettings
from streamwatch.sources.kafka.options import tls_context
from streamwatch.web import connections
from tests.conftest import require
from tests.web.fleet import serving

SCRAPE = b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"
URGENT = "/healthz", "/metrics", "/api/v1/gate?experiment=x"


class Clients(contextlib.ExitStack):
    def __init__(self, service, tls):
        super().__init__()
        self.service, self._tls = service, tls
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        self.http = httpx.Client(
            base_url=service.url, verify=tls or False, limits=limits, timeout=30, trust_env=False
        )

    def connect(self, request=b""):
        """Open a connection that sends this much and reads nothing."""
        client = self.enter_context(socket.socket())
        client.settimeout(30)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.connect(("127.0.0.1", self.http.base_url.port))
        if request and self._tls:
            client = self.enter_context(self._tls.wrap_socket(client, server_hostname="127.0.0.1"))
        client.sendall(request)
        return client


@pytest.fixture(params=["http", "https"])
def clients(request, tmp_path):
    http, tls = {}, None
    if request.param == "https":
        require(certificates.available(), "OpenSSL")
        files = certificates.issue(tmp_path)
        http = {"cert_file": files.cert_file, "key_file": files.key_file}
        tls = tls_context(TlsSettings(ca_file=files.ca_file))
    with serving(tmp_path, http=http) as service, Clients(service, tls) as opened:
        yield opened


def is_ended(client):
    client.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        return not client.recv(1)
    return False


def bytes_until_the_end(client):
    count = 0
    with contextlib.suppress(ConnectionError):
        while piece := client.recv(1 << 20):
            count += len(piece)
    return count


def test_idle_connections_give_way_oldest_first_and_are_logged_once(clients, caplog, monkeypatch):
    monkeypatch.setattr(connections, "REQUEST_SECONDS", 600)
    idle = [clients.connect() for _ in range(connections.MAX_CONNECTIONS + 150)]
    assert [clients.http.get(path).status_code for path in URGENT] == [200] * 3
    ended = list(map(is_ended, idle))
    assert ended == sorted(ended, reverse=True)
    assert 200 < ended.count(False) <= connections.MAX_CONNECTIONS
    assert caplog.messages == ["Dropping the slowest HTTP clients, because 256 connections are open"]


def test_a_request_that_never_ends_is_dropped_and_a_slow_answer_is_not(clients, caplog, monkeypatch):
    monkeypatch.setattr(connections, "REQUEST_SECONDS", 1)
    finish = threading.Event()
    clients.callback(finish.set)
    clients.service.metrics = lambda: finish.wait() and b"late"
    patient = clients.connect(SCRAPE)
    post = b"POST /api/v1/gate/flagger/rollout HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{"
    for client in [clients.connect(request) for request in (b"", SCRAPE[:-2], post)]:
        assert bytes_until_the_end(client) == 0
    finish.set()
    assert patient.recv(12) == b"HTTP/1.1 200"
    assert not caplog.messages


def test_stalled_scrapes_hold_bounded_memory_and_give_way(clients, monkeypatch):
    size = connections.MAX_UNREAD_BYTES // 2  # Far more than the kernel buffers
    clients.service.metrics = lambda: bytes(size)
    monkeypatch.setattr(connections, "CROWDED_PIECE_SECONDS", 600)
    stalled = [clients.connect(SCRAPE) for _ in range(6)]
    answers = {client: client.recv(12)[-3:] for client in stalled}
    assert sorted(answers.values()) == [b"200"] * 2 + [b"503"] * 4
    assert clients.http.get("/api/v1/gate").status_code == 200

    monkeypatch.setattr(connections, "CROWDED_PIECE_SECONDS", 0)
    assert len(clients.http.get("/metrics", headers={"Accept-Encoding": "identity"}).content) == size
    assert all(bytes_until_the_end(client) < size for client in stalled if answers[client] == b"200")


@pytest.mark.parametrize("clients", ["http"], indirect=True)
def test_the_probes_and_the_gate_do_not_queue_behind_results(clients, monkeypatch):
    finish, entered = threading.Event(), []
    clients.service.metrics = lambda: b""
    monkeypatch.setattr(Snapshot, "results", lambda *_: entered.append(1) or (finish.wait() and []))
    with ThreadPoolExecutor(130) as threads:
        try:
            asked = [threads.submit(clients.http.get, "/api/v1/results") for _ in range(130)]
            done = as_completed(asked)
            assert [next(done).result().status_code for _ in range(2)] == [503, 503]
            wait_for(lambda: entered)
            assert [clients.http.get(path).status_code for path in URGENT] == [200] * 3
            assert len(entered) == 1
        finally:
            finish.set()
    assert sum(one.result().is_success for one in asked) == 128
