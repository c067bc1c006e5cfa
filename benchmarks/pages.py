"""How long each page and endpoint takes, on the real engine with simulated traffic.

python -m benchmarks.pages [SERIES...]
"""

import sys
import tempfile
import time
from datetime import timedelta

import httpx
import numpy as np

from streamwatch.engine.live.service import Service
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.simulated import SEGMENT, SimulatedStream, Traffic
from streamwatch.store import history
from streamwatch.times import MINUTE, parse_instant

INTERVALS = 14
WEEK = 2016  # Evaluations
RUNS = 15
KEY = SeriesKey("search-ranker", "ndcg", "v7")
ONE = f"experiment={KEY.experiment}"
PATHS = [
    "/",
    "/?q=ranker",
    f"/series?{ONE}",
    f"/series-history?{ONE}",
    f"/series-history?{ONE}&last={WEEK}",
    f"/series-analysis?{ONE}",
    "/incidents",
    "/daemon",
    "/metrics",
    "/api/v1/results",
    f"/api/v1/results?{ONE}",
    f"/api/v1/gate?{ONE}",
    f"/api/v1/history?{ONE}",
    f"/api/v1/analysis?{ONE}",
    f"/api/v1/report?{ONE}&format=html",
]


def fill(service: Service) -> None:
    for _ in range(INTERVALS):
        service.worker.read(0)
        service.worker.cycle()
    while (
        service.worker.is_due()
        and len({view.standing.evaluation.time for view in service.snapshot().series}) > 1
    ):
        service.worker.cycle()
    service.worker.report(None)
    # A week of history for one series, by repeating its last evaluation before its first.
    first, *_, last = service.store.history(KEY)
    times = (first.time - timedelta(minutes=5 * step) for step in range(1, WEEK))
    with service.store.transaction(write=True) as db:
        history.append(db, {KEY.id: [last.model_copy(update={"time": moment}) for moment in times]})


def measure(count: int) -> dict[str, float]:
    """The median milliseconds of each path, with gzip, as a browser would ask."""
    stream = SimulatedStream(Traffic(count, rate=0.6), parse_instant("2026-03-01T00:01Z"), 5 * MINUTE)
    with tempfile.TemporaryDirectory() as folder:
        given = {"store": f"sqlite:///{folder}/state.db", "listen": "127.0.0.1:0", "segments": [SEGMENT]}
        with (
            Service(Settings.model_validate(given), stream, stream.now) as service,
            httpx.Client(base_url=service.url, timeout=60, trust_env=False) as client,
        ):
            service.worker.start()
            fill(service)

            def once(path: str) -> float:
                began = time.perf_counter()
                client.get(path).raise_for_status()
                return 1000 * (time.perf_counter() - began)

            return {path: np.median([once(path) for _ in range(RUNS)]) for path in PATHS}


if __name__ == "__main__":
    columns = {count: measure(count) for count in map(int, sys.argv[1:] or (50, 1000))}
    print(f"{'ms, with this many series':55}", *(f"{count:>7,}" for count in columns))
    for path in PATHS:
        print(f"{path:55}", *(f"{column[path]:7.0f}" for column in columns.values()))
