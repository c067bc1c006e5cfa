"""Bounds what clients can hold: connections, time, and the memory of answers that they have not yet read.

uvicorn waits for ever for a first request and for an answer to be read, and its `limit_concurrency` refuses the
newest request, which may be a probe. Here it is the client that has kept the server waiting longest that gives way.
"""

import asyncio
import logging
import math
import resource
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 256
MAX_UNREAD_BYTES = 32 << 20
REQUEST_SECONDS = 10.0  # To send the head of a first request, and to send a body
PIECE_SECONDS = 60.0  # To read a piece of an answer
CROWDED_PIECE_SECONDS = 1.0  # The same, when another answer needs the memory
_PIECE_BYTES = 256 << 10  # An answer of one piece is always sent.
_BODY = "http.response.body"
_REMINDER_SECONDS = 60.0
_BUSY = JSONResponse({"detail": "too many large answers are being sent; try again shortly"}, 503)


@dataclass
class _Connection:
    socket: socket.socket
    since: float = math.inf  # When it became the client's turn; infinite while it is the server's
    patience: float = 0.0
    unread: int = 0  # Bytes

    def wait(self, seconds: float) -> None:
        self.since, self.patience = time.monotonic(), seconds

    def drop(self) -> None:
        """End the connection. The event loop notices that, and closes the socket."""
        self.unread = 0
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


class Listener(socket.socket):
    """A listening socket that keeps track of its connections, so that it counts those in a TLS handshake too.

    Only the event loop's thread may use it.
    """

    def __init__(self, bound: socket.socket) -> None:
        super().__init__(fileno=bound.detach())
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        # The store, Kafka and the receivers need files too.
        self._limit = MAX_CONNECTIONS if files == resource.RLIM_INFINITY else min(MAX_CONNECTIONS, files // 2)
        self._connections: dict[tuple[Any, Any], _Connection] = {}  # By the addresses of client and server
        self._warned_at = -math.inf

    def accept(self) -> tuple[socket.socket, Any]:
        if len(self._connections) >= self._limit and len(connections := self._open()) >= self._limit:
            connections.sort(key=lambda one: one.since)
            self._shed(connections[: self._limit // 8 + 1], f"{self._limit} connections are open")
            raise BlockingIOError  # The event loop closes those, and then asks again.
        accepted, address = super().accept()
        connection = self._connections[address[:2], accepted.getsockname()[:2]] = _Connection(accepted)
        connection.wait(REQUEST_SECONDS)
        return accepted, address

    def expire(self, now: float) -> None:
        """Drop the clients that have run out of time. `now` is by the monotonic clock."""
        for connection in self._open():
            if now - connection.since > connection.patience:
                connection.drop()

    def guard(self, app: ASGIApp) -> ASGIApp:
        """Wrap the application, to learn whose turn it is on each connection."""

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            connection = self._connections.get((scope["client"], scope["server"]))
            if connection is None:  # The client has already gone.
                await app(scope, receive, send)
                return
            start, body = await _answer(app, scope, receive, connection)
            connection.wait(PIECE_SECONDS)
            if len(body) > _PIECE_BYTES and not self._make_room(len(body)):
                await _BUSY(scope, receive, send)
                return
            connection.unread = len(body)
            await send(start)
            for at in range(0, len(body), _PIECE_BYTES):
                if at:
                    await asyncio.sleep(0)  # Other requests get their turn.
                # This waits until the client has read most of the piece before.
                await send({"type": _BODY, "body": body[at : at + _PIECE_BYTES], "more_body": True})
                connection.wait(PIECE_SECONDS)
            await send({"type": _BODY})
            connection.unread = 0

        return guarded

    def _make_room(self, size: int) -> bool:
        """Tell whether an answer fits, after dropping slow readers if need be. One alone always does."""
        readers = [one for one in self._open() if one.unread]
        if sum(one.unread for one in readers) + size > MAX_UNREAD_BYTES:
            slow = (one for one in readers if time.monotonic() - one.since > CROWDED_PIECE_SECONDS)
            self._shed(slow, f"{MAX_UNREAD_BYTES >> 20} MB of answers are unread")
        unread = sum(one.unread for one in readers)
        return not unread or unread + size <= MAX_UNREAD_BYTES

    def _open(self) -> list[_Connection]:
        self._connections = {key: one for key, one in self._connections.items() if one.socket.fileno() >= 0}
        return list(self._connections.values())

    def _shed(self, connections: Iterable[_Connection], why: str) -> None:
        for connection in connections:
            connection.drop()
        if time.monotonic() - self._warned_at > _REMINDER_SECONDS:
            self._warned_at = time.monotonic()
            log.warning("Dropping the slowest HTTP clients, because %s", why)


async def _answer(
    app: ASGIApp, scope: Scope, receive: Receive, connection: _Connection
) -> tuple[Message, bytes]:
    """Run the application, and return the start and the body of its answer."""
    messages: list[Message] = []
    began = time.monotonic()

    async def receive_in_time() -> Message:
        connection.since, connection.patience = began, REQUEST_SECONDS
        try:
            return await receive()
        finally:
            connection.since = math.inf

    async def keep(message: Message) -> None:
        messages.append(message)

    connection.since = math.inf
    await app(scope, receive_in_time, keep)
    return messages[0], b"".join(message.get("body", b"") for message in messages)
