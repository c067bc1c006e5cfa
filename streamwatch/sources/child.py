"""Hosts an object in a child process, which gives it a core of its own. The child ends when its parent does."""

import gc
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any, Protocol

from streamwatch.allocator import keep_freed_memory
from streamwatch.errors import StreamwatchError
from streamwatch.logs import configure_logging
from streamwatch.sources import shared_memory
from streamwatch.sources.shared_memory import Place, SharedMemory

_LARGE_BYTES = 32 << 10
_HUNG_UP = EOFError, ConnectionError
_PARENTS_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


class Hosted(Protocol):
    def work_ahead(self) -> bool:
        """Do some background work. The host repeats this while no call waits, for as long as it returns true."""

    def close(self) -> None: ...


class _Pipe:
    """This pipe sends pickles through a socket, and their large buffers through the shared memory, if it can.

    A buffer that lies there already is lent until the other end says that it has let go of it. The others are
    packed into one, and the other end takes copies, since it may keep them for long.
    """

    def __init__(self, end: socket.socket, shared: SharedMemory) -> None:
        self._socket, self._shared = end, shared
        self._arrivals = select.poll()
        self._arrivals.register(end, select.POLLIN)
        self._lent: list[tuple[Place, memoryview]] = []
        self._released: deque[Place] = deque()  # Any thread may add to it.

    def send(self, message: object) -> None:
        parts: list[memoryview] = []
        places: list[Place | int] = []  # Of each buffer, or its size if it is packed

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if len(view := buffer.raw()) < _LARGE_BYTES:
                return True
            if not (place := self._lend(view)):
                parts.append(view)
            places.append(place or len(view))
            return False

        pickled = pickle.dumps(message, pickle.HIGHEST_PROTOCOL, buffer_callback=stays_inside)
        packed = shared_memory.packed(parts)
        packed_at = self._lend(packed)
        released = [self._released.popleft() for _ in range(len(self._released))]
        head = pickle.dumps((pickled, places, packed_at or len(packed), released))
        self._socket.sendall(len(head).to_bytes(8) + head)
        if not packed_at:
            self._socket.sendall(packed)

    def _lend(self, view: memoryview) -> Place | None:
        if place := self._shared.place_of(view):
            self._lent.append((place, view))
        return place

    def recv(self) -> Any:
        pickled, places, packed_at, released = pickle.loads(self._exactly(int.from_bytes(self._exactly(8))))
        for place in released:
            del self._lent[[lent for lent, _ in self._lent].index(place)]
        packed = (
            memoryview(self._exactly(packed_at)) if isinstance(packed_at, int) else self._borrow(packed_at)
        )
        buffers: list[bytearray | memoryview] = []
        for place in places:
            if isinstance(place, int):
                buffers.append(bytearray(packed[:place]))
                packed = packed[place:]
            else:
                buffers.append(self._borrow(place))
        return pickle.loads(pickled, buffers=buffers)

    def _borrow(self, place: Place) -> memoryview:
        return self._shared.view(place, partial(self._released.append, place))

    def _exactly(self, size: int) -> bytes:
        """Receive by one call if possible, so that this thread need not win the GIL back again and again."""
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
        # A terminal or an init system signals the whole group. The child inherits the mask, and stays to the end.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PARENTS_SIGNALS)
        try:
            with theirs, shared_memory.new_file() as file:
                self._pipe = _Pipe(ours, SharedMemory(file.fileno()))
                command = sys.executable, "-P", "-m", __name__, str(file.fileno())
                self._process = subprocess.Popen(command, stdin=theirs.fileno(), pass_fds=[file.fileno()])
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
    memory = SharedMemory(int(sys.argv[1]))
    shared_memory.allocate = memory.allocate
    parent = _Pipe(socket.socket(fileno=os.dup(sys.stdin.fileno())), memory)
    with suppress(*_HUNG_UP), closing(parent.recv()()) as built:
        # Records are short-lived objects by the million, and none is in a cycle.
        gc.freeze()
        gc.set_threshold(200_000)
        _serve(parent, built)
