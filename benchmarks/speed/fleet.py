"""Many thin series over a month, where the fixed cost of an evaluation decides: a replay's time and a store's size."""

import contextlib
import sqlite3
import sys
import time
from functools import partial

from benchmarks.speed import workloads as w
from benchmarks.speed.commands import parquet, timed
from benchmarks.speed.harness import saved
from streamwatch.store.sqlite import spare_bytes

FLEET, DAYS, INTERVALS_A_DAY = 100, 30, 288
_MOST_IDS = 3_000_000  # The default of `duplicates.remember`, and one save's more


def _month(series, events):
    """Return simulated pairs with a mean of so many events in each interval of each series."""
    traffic = {"experiments": series, "minutes": DAYS * 24 * 60}
    return w.Backlog(f"month-{series}", series * DAYS * INTERVALS_A_DAY * events, traffic=traffic)


def fleet_replay(bench, _):
    series = round(FLEET * bench.size)
    path = parquet(bench, f"fleet-{series}", _month(series, 10).frames())
    command = sys.executable, "-P", "-m", "streamwatch", "replay", path, "--format", "json"
    return {
        name: partial(timed, "env", f"PYTHONPATH={checkout}", *command)
        for name, checkout in bench.checkouts().items()
    }


def _wait_until_steady(file):
    """Give the daemon time for the upkeep that it does every 5 seconds once it has caught up."""
    size = None
    while size != (size := file.stat().st_size):
        time.sleep(8)


def fleet_store(bench, _):
    """A store grows in step with its series, but for its remembered ids and its free pages. So a few series do.

    `--size 50` measures the file of 100 series, which is else worked out.
    """
    series = max(2, round(2 * bench.size))

    def size(checkout, events):
        topic = bench.backlog(_month(series, events))
        with bench.daemon(topic, checkout=checkout) as daemon:
            last, file = series * (DAYS * INTERVALS_A_DAY - 1), daemon.folder / "state.db"
            daemon.wait_for(lambda: saved(daemon) == topic.records, 300 * series)
            daemon.wait_for(
                lambda: (daemon.metric("streamwatch_evaluations_total") or 0) >= 0.999 * last, 300 * series
            )
            _wait_until_steady(file)
            daemon.stop()
            with contextlib.closing(sqlite3.connect(file)) as db:
                tables = dict(db.execute("SELECT name, sum(pgsize) FROM dbstat GROUP BY name"))
                [(remembered,)] = db.execute("SELECT sum(height) FROM sw_sightings")
                [(shrinks,)] = db.execute("PRAGMA auto_vacuum")
            whole = file.stat().st_size
        free = whole - sum(tables.values())
        an_id = tables.pop("sw_sightings") / remembered
        used = sum(tables.values()) / series * FLEET + an_id * _MOST_IDS
        return {
            "MB a series": sum(tables.values()) / series / 1e6,
            "of them history": sum(size for name, size in tables.items() if "evaluation" in name)
            / series
            / 1e6,
            "bytes a remembered id": an_id,
            f"MB in this file of {series} series": whole / 1e6,
            "of them free": free / 1e6,
            # A file that never shrinks keeps what its backlog needed, which for more series is more than this.
            f"MB for {FLEET} series": (used + max(free, spare_bytes(used) if shrinks else 0)) / 1e6,
        }

    return {
        f"{events} events an interval, {name}": partial(size, checkout, events)
        for events in (10, 100)
        for name, checkout in bench.checkouts().items()
    }
