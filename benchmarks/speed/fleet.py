"""Many thin series over a month, where the fixed cost of an evaluation decides: a replay's time and a store's size."""

import contextlib
import sqlite3
import sys
from functools import partial

from benchmarks.speed import workloads as w
from benchmarks.speed.commands import parquet, timed
from benchmarks.speed.harness import ROOT, saved

DAYS, INTERVALS_A_DAY = 30, 288


def _month(series, events):
    """Return simulated pairs with a mean of so many events in each interval of each series."""
    traffic = {"experiments": series, "minutes": DAYS * 24 * 60}
    return w.Backlog(f"month-{series}", series * DAYS * INTERVALS_A_DAY * events, traffic=traffic)


def _checkouts(bench):
    return {"this checkout": ROOT} | ({bench.older.name: bench.older} if bench.older else {})


def fleet_replay(bench, _):
    series = round(100 * bench.size)
    path = parquet(bench, f"fleet-{series}", _month(series, 10).frames())
    command = sys.executable, "-P", "-m", "streamwatch", "replay", path, "--format", "json"
    return {
        name: partial(timed, "env", f"PYTHONPATH={checkout}", *command)
        for name, checkout in _checkouts(bench).items()
    }


def fleet_store(bench, _):
    """A store grows in step with its series, but for the remembered ids, which have a limit. So a few series do."""
    series = 2

    def size(checkout, events):
        topic = bench.backlog(_month(series, events))
        with bench.daemon(topic, checkout=checkout) as daemon:
            last = series * (DAYS * INTERVALS_A_DAY - 1)
            daemon.wait_for(lambda: saved(daemon) == topic.records, 600)
            daemon.wait_for(
                lambda: (daemon.metric("streamwatch_evaluations_total") or 0) >= 0.999 * last, 600
            )
            daemon.stop()
            with contextlib.closing(sqlite3.connect(daemon.folder / "state.db")) as db:
                tables = dict(db.execute("SELECT name, sum(pgsize) FROM dbstat GROUP BY name"))
        ids = tables.pop("sw_sightings")
        return {
            "MB a series": sum(tables.values()) / series / 1e6,
            "of them history": sum(size for name, size in tables.items() if "evaluation" in name)
            / series
            / 1e6,
            "bytes a remembered id": ids / topic.records,
        }

    return {
        f"{events} events an interval, {name}": partial(size, checkout, events)
        for events in (10, 100)
        for name, checkout in _checkouts(bench).items()
    }
