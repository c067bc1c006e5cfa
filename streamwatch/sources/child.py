"""Hosts an object in a child process, which gives it a core of its own. The child ends when its parent does."""

import gc
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
from array import array
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, Protocol

from streamwatch.allocator import keep_freed_memory
from streamwatch.errors import StreamwatchError
from streamwatch.logs import configure_logging

_HUNG_UP = EOFError, ConnectionError
_PARENTS_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


class Hosted(Protocol):
    def work_ahead(self) -> bool:
        """Do some background work. The host repeats this while no call waits, for as long as it returns true."""

    def close(self) -> None: ...


class _Pipe:
    """This pipe sends pickles through a socket, and bytes in a `PickleBuffer` beside them without a copy.

    Each part is received by one call, so a thread that receives need not win the GIL back again and again.
    """

    def __init__(self, end: socket.socket) -> None:
        self._socket = end
        self._arrivals = select.poll()
        self._arrivals.register(end, select.POLLIN)

    def send(self, message: object) -> None:
        parts: list[bytes] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            """Arrays do, since they would arrive as read-only bytes."""
            if not isinstance(held := memoryview(buffer).obj, bytes):
                return True
            parts.append(held)
            return False

        parts.append(pickle.dumps(message, pickle.HIGHEST_PROTOCOL, buffer_callback=stays_inside))
        self._socket.sendall(array("Q", [len(parts), *map(len, parts)]))
        for part in parts:
            self._socket.sendall(part)

    def recv(self) -> Any:
        (count,) = array("Q", self._exactly(8))
        *buffers, pickled = map(self._exactly, array("Q", self._exactly(8 * count)))
        return pickle.loads(pickled, buffers=buffers)

    def _exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:  # A signal can end a call early.
            if not (more := self._socket.recv(size - len(data), socket.MSG_WAITALL)):
                raise EOFError
            data += more
        return data

    def poll(self) -> bool:
        return bool(self._arrivals.poll(0))

    def close(self) -> None:
        self._socket.close()


class Child:
    def __init__(self, build: Callable[[], Hosted]) -> None:
        ours, theirs = socket.socketpair()
        self._pipe = _Pipe(ours)
        # A terminal or an init system signals the whole group. The child inherits the mask, and stays to the end.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PARENTS_SIGNALS)
        try:
            with theirs:
                command = sys.executable, "-P", "-m", __name__
                self._process = subprocess.Popen(command, stdin=theirs.fileno())
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._pipe.send(build)

    def call(self, method: Callable[..., Any], *arguments: object) -> Any:
        try:
            self._pipe.send((method, arguments))
            result, error = self._pipe.recv()
        except _HUNG_UP:
            code = self._process.wait()
            raise StreamwatchError(
                f"a child process of streamwatch ended with status {code}"
                + (", perhaps for lack of memory" if code == -signal.SIGKILL else "")
                + ". Nothing is lost; start again."
            ) from None
        if error:
            raise error
        return result

    def close(self) -> None:
        self._pipe.close()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:  # It is waiting for a broker that is away.
            self._process.kill()
            self._process.wait()


def _serve(pipe: _Pipe, hosted: Hosted) -> None:
    while True:
        while not pipe.poll() and hosted.work_ahead():
            continue
        method, arguments = pipe.recv()
        try:
            pipe.send((method(hosted, *arguments), None))
        except StreamwatchError as error:
            pipe.send((None, error))


if __name__ == "__main__":
    configure_logging()
    keep_freed_memory()
    parent = _Pipe(socket.socket(fileno=os.dup(sys.stdin.fileno())))
    with suppress(*_HUNG_UP), closing(parent.recv()()) as built:
        # Records are short-lived objects by the million, and none is in a cycle.
        gc.freeze()
        gc.set_threshold(200_000)
        _serve(parent, built)
