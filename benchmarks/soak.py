"""The engine at fast-forward, with simulated experiments that come and go. Prints a row every tenth of the time.

python -m benchmarks.soak [--minutes 30]

One experiment lasts for ever. Every 12 hours another starts, runs for two days and decays on the second. The
clock is simulated too, since series are forgotten by wall time; so the source is not Kafka. /metrics is scraped
every simulated hour. Retention is at its defaults, but for the two counts that would take longer to reach.
"""

import argparse
import logging
import re
import tempfile
import time
from pathlib import Path

import httpx
import polars as pl

from services.receiver import Receiver
from streamwatch.engine.live.service import Service
from streamwatch.settings.root import Settings
from streamwatch.sources.simulated import SimulatedStream, Traffic
from streamwatch.times import DAY, HOUR, MINUTE

START, STEP, SPACING, LIFETIME = 20_454 * DAY + MINUTE, 5 * MINUTE, 12 * HOUR, 2 * DAY
RETENTION = {"evaluations": 2016, "audit_entries": 500}


class Turnover:
    def events(self, since, until):
        newest = (since - START) // SPACING
        frames = [Traffic(experiments=1).events(since, until)]
        for number in range(max(0, newest + 1 - LIFETIME // SPACING), newest + 1):
            traffic = Traffic(experiments=1, seed=number + 1, decay_from=START + number * SPACING + DAY)
            frames.append(traffic.events(since, until).with_columns(experiment=pl.lit(f"test-{number}")))
        return pl.concat(frames)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    seconds = parser.parse_args().minutes * 60
    logging.disable(logging.WARNING)
    stream = SimulatedStream(Turnover(), START, STEP)
    with (
        tempfile.TemporaryDirectory() as folder,
        Receiver() as receiver,
        httpx.Client(trust_env=False) as web,
    ):
        store, notify = Path(folder, "soak.db"), [{"type": "webhook", "url": receiver.url}]
        settings = Settings(
            store=f"sqlite:///{store}", listen="127.0.0.1:0", retention=RETENTION, notify=notify
        )
        print("| Minutes | Simulated days | Events | Series | Lines of /metrics | Memory (MB) | Store (MB) |")
        with Service(settings, stream, stream.now) as service:
            service.worker.start()
            began = time.monotonic()
            for tenth in range(1, 11):
                while time.monotonic() - began < seconds * tenth / 10:
                    for _ in range(HOUR // STEP):
                        service.worker.read(0)
                        service.worker.cycle()
                    lines = web.get(f"{service.url}/metrics").text.count("\n")
                    receiver.requests.clear()
                snapshot = service.snapshot()
                memory = int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
                row = [
                    (time.monotonic() - began) / 60,
                    (stream.now() - START) / DAY,
                    snapshot.progress.accepted,
                ]
                row += [len(snapshot.series), lines, memory / 1e6, store.stat().st_size / 1e6]
                print("|", " | ".join(f"{value:,.0f}" for value in row), "|", flush=True)


if __name__ == "__main__":
    main()
