"""`make kafka`, which runs `python -m services.kafka`."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from services import kafka
from services.process import free_port
from tests.conftest import require


@contextlib.contextmanager
def started(port, scratch):
    require(kafka.available(), "Java and Maven")
    with subprocess.Popen(
        [sys.executable, "-m", "services.kafka", str(port)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_what_holds_the_port_is_not_taken_for_the_new_broker(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as other,
        started(other.getsockname()[1], tmp_path) as process,
    ):
        error = process.communicate(timeout=30)[1]
        assert process.returncode == 1 and "in use" in error and "Traceback" not in error


def test_sigterm_stops_and_deletes_the_broker(tmp_path):
    port = free_port()
    with started(port, tmp_path) as process:
        assert "paired-events" in process.stdout.readline()
        process.terminate()
        process.wait(60)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))
        assert list(tmp_path.iterdir()) == []
