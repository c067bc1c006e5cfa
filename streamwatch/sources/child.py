"""Hosts an object in a child process, which gives it a core of its own. The child ends when its parent does."""

import gc
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, Protocol

from streamwatch.allocator import keep_freed_memory
from streamwatch.errors import StreamwatchError
from streamwatch.logs import configure_logging

_HUNG_UP = EOFError, ConnectionError, pickle.UnpicklingError  # The last if a message is cut off
_PARENTS_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


class Hosted(Protocol):
    def work_ahead(self) -> bool:
        """Do some background work. The host repeats this while no call waits, for as long as it returns true."""

    def close(self) -> None: ...


class _Pipe:
    """This pipe sends pickles straight through a socket. Those of `multiprocessing` copy each three times more."""

    def __init__(self, end: socket.socket) -> None:
        with end:  # The file keeps it open.
            self._file = end.makefile("rwb")
            self._arrivals = select.poll()
            self._arrivals.register(end, select.POLLIN)

    def send(self, message: object) -> None:
        pickle.dump(message, self._file, pickle.HIGHEST_PROTOCOL)
        self._file.flush()

    def recv(self) -> Any:
        return pickle.load(self._file)

    def poll(self) -> bool:
        return bool(self._arrivals.poll(0))

    def close(self) -> None:
        with suppress(ConnectionError):
            self._file.close()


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
