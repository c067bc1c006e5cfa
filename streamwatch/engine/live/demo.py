"""Runs simulated experiments through the real engine, at fast-forward."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from streamwatch.engine.live.service import Service
from streamwatch.settings.faults import validated
from streamwatch.settings.root import Settings
from streamwatch.sources.simulated import SEGMENT, SimulatedStream, Traffic
from streamwatch.times import HOUR, MINUTE, wall_clock

_EVERY = 5 * MINUTE
_DECAY_AT, _RECOVERY_AT = 20, 80  # Intervals
_QUICK_SECONDS, _SLOW_SECONDS = 0.4, 2.0  # Per interval, before and after the decay shows


@contextmanager
def demo_service(listen: str) -> Iterator[Service]:
    # A minute past the hour, so that each step ends well beyond the grace of the interval before it.
    start = (wall_clock() // HOUR - 8) * HOUR + MINUTE
    decay_from, decay_until = (start - MINUTE + steps * _EVERY for steps in (_DECAY_AT, _RECOVERY_AT))
    stream = SimulatedStream(Traffic(rate=5, decay_from=decay_from, decay_until=decay_until), start, _EVERY)
    with tempfile.TemporaryDirectory(prefix="streamwatch-") as folder:
        store = f"sqlite:///{Path(folder, 'demo.db')}"
        settings = validated(
            Settings, {"store": store, "listen": listen, "segments": [SEGMENT]}, lambda _: "--listen"
        )
        with Service(settings, stream, stream.now) as service:
            service.worker.start()
            yield service


def steps(service: Service, seconds: float) -> Iterator[None]:
    """Advance the simulation by one interval at a time, for that many seconds."""
    end = time.monotonic() + seconds
    for step in count():
        began = time.monotonic()
        if began >= end:
            return
        service.worker.read(0)
        service.worker.cycle()
        service.worker.report(None)
        yield
        pause = _QUICK_SECONDS if step <= _DECAY_AT + 3 else _SLOW_SECONDS
        time.sleep(max(0.0, min(began + pause, end) - time.monotonic()))
