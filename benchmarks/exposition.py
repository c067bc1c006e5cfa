"""Time to write /metrics while another thread runs Python without pause, as ingestion may.

python -m benchmarks.exposition [SERIES]
"""

import sys
import threading
import time

import numpy as np

from streamwatch.metrics import Exporter
from tests.metrics.snapshots import NOW, RECEIVERS, snapshot, view

SCRAPES = 100


def spin(done):
    while not done.is_set():
        sum(range(100))


def main(series=1000):
    def evaluated():
        return snapshot(*(view(f"experiment-{number}") for number in range(series)))

    exporter, state = Exporter(), evaluated()
    print(f"{series:,} series with every metric: {len(exporter.exposition(state, NOW)) / 1e6:.1f} MB")
    for title, next_state in {"no series changed": lambda: state, "every series changed": evaluated}.items():
        wall, cpu = [], []
        for _ in range(SCRAPES):
            current, done = next_state(), threading.Event()
            rival = threading.Thread(target=spin, args=[done])
            rival.start()
            started, used = time.perf_counter(), time.thread_time()
            exporter.exposition(current, NOW, RECEIVERS)
            wall.append(time.perf_counter() - started)
            cpu.append(time.thread_time() - used)
            done.set()
            rival.join()
        median, p99 = np.percentile(wall, [50, 99]) * 1000
        print(f"{title}: median {median:.0f} ms, p99 {p99:.0f} ms, median CPU {np.median(cpu) * 1000:.0f} ms")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
